"""Real nodes in simulated time, whose clocks can also jump."""

import asyncio
import tempfile
from datetime import timedelta
from pathlib import Path

import rankband
from tests.simulation.cluster import SimulatedCluster, now, tiny
from tests.simulation.loop import simulate

DAY = timedelta(days=1)


class Scene:
    """It begins at midnight UTC on Tuesday 2030-01-01, and jumps to noon.

    A jump is time that has really passed. For a wrong clock, see `Machine.wall_error_seconds`.
    """

    def __init__(self, cluster, archive, at_noon=True):
        self.cluster, self.archive = cluster, archive
        self.client = cluster.client()
        self.operator = self.client.cluster()
        if at_noon:
            self.jump(hours=12)

    @property
    def now(self):
        return now() + timedelta(seconds=self.cluster.machines[0].skew_seconds)

    def jump(self, **duration):
        for machine in self.cluster.machines:
            machine.skew_seconds += timedelta(**duration).total_seconds()

    async def until(self, holds, pause=0.1):
        async with asyncio.timeout(120):
            while not await holds():  # noqa: ASYNC110
                await asyncio.sleep(pause)

    async def settled(self):
        async def nothing_is_due():
            return not (await self.operator.status())["periods"]

        await self.until(nothing_is_due)

    async def advance(self, **duration):
        self.jump(**duration)
        await self.settled()

    def folders(self):
        """Those in the archive that are whole, below the leaderboard's."""
        found = (path.parent.relative_to(self.archive) for path in self.archive.rglob("*.json"))
        return sorted("/".join(folder.parts[2:]) for folder in found)


def scene(nodes=2, partitions=2, replicas=1, archive=True, seed=0, **settings):
    def make_test(scenario):
        async def run(folder):
            chosen = tiny(archive=folder if archive else "", row_group_keys=4, **settings)
            async with SimulatedCluster(nodes, partitions, replicas, chosen) as cluster:
                await scenario(Scene(cluster, Path(folder)))

        def test():
            with tempfile.TemporaryDirectory() as folder:
                simulate(lambda: run(folder), seed)

        return test

    return make_test


async def rows(board):
    return [(entry.player, entry.score) for entry in await board.top(1000)]


async def events(leaderboard, **options):
    return [event.id async for event in leaderboard.finals(follow=False, **options)]


async def fill(leaderboard, count, **options):
    submits = [rankband.Submit(f"p{number}", number, **options) for number in range(count)]
    assert {receipt.status for receipt in await leaderboard.submit_many(submits)} == {"applied"}
