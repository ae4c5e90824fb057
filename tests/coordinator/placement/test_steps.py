"""The coordinator, a source and a target are each killed at every point of every kind of step."""

import asyncio
import contextlib
import itertools

import pytest

import rankband
from rankband import Submit
from rankband_coordinator.metadata import records
from rankband_protos.internal import methods
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate

PLAYERS = [f"p{number}" for number in range(40)]


async def split(operator, board, state):
    await board.split(into=4)


async def merge(operator, board, state):
    await board.merge()


async def move(operator, board, state):
    band = state.bands[0]
    await operator.move_band(band.id, next(node for node in state.live if node not in band.nodes))


async def drain(operator, board, state):
    await operator.drain(state.partitions[0].primary)


class Points:
    """The moments of a step: when it is recorded, is copying, is following, and has switched."""

    def __init__(self, cluster):
        self._cluster, self._copies = cluster, 0
        cluster.wires.watch = self._count

    def _count(self, address, method, request):
        self._copies += method in (methods.COPY, methods.INSTALL)

    async def _until(self, condition):
        async with asyncio.timeout(20):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.0005)

    async def reach(self, point):
        etcd = self._cluster.etcd

        def stepping():
            return any(key.startswith(records.STEPS) for key in etcd.items)

        await etcd.changed.until(stepping)
        step = self._cluster.state().steps[0]
        if point == "copying":
            await self._until(lambda: self._copies > 2)
        elif point == "following":
            await asyncio.sleep(1.5)
        elif point == "switched":
            await etcd.changed.until(lambda: f"{records.STEPS}{step.id}" not in etcd.items)
        return step


def victim_of(role, step, state):
    sources = [node for band in state.bands if band.id in step.old for node in band.nodes]
    targets = [node for node in step.nodes if node not in sources] or step.nodes
    return {"coordinator": state.coordinator.node, "source": sources[-1], "target": targets[0]}[
        role
    ]


def check_nothing_is_left(cluster):
    state = cluster.state()
    assert not state.steps
    assert [band.start for band in state.bands[1:]] == [band.end for band in state.bands[:-1]]
    assert all(len(band.nodes) == 2 for band in state.bands)
    assert all(
        sorted(p.replicas) == sorted(p.in_sync) and len(p.replicas) == 2
        for p in state.partitions.values()
    )
    for machine in (machine for machine in cluster.machines if machine.up):
        node = machine.node
        bands = {band.id for band in state.bands if node.id in band.nodes}
        partitions = {number for number, p in state.partitions.items() if p.is_on(node.id)}
        assert (set(node.bands.replicas), set(node.partitions.local)) == (bands, partitions)
        folders = {path.parts[2:4] for path in machine.disk.files() if len(path.parts) > 4}
        assert folders <= {("bands", str(b)) for b in bands} | {
            ("partitions", str(p)) for p in partitions
        }


@pytest.mark.parametrize(
    ("change", "point", "role"),
    list(
        itertools.product(
            [split, merge, move, drain],
            ["recorded", "copying", "following", "switched"],
            ["coordinator", "source", "target"],
        )
    ),
)
@pytest.mark.parametrize("returns", [True, False], ids=["restarted", "gone for good"])
def test_a_step_is_finished_or_undone(change, point, role, returns):
    async def scenario():
        settings = tiny(rebuild_after_seconds=6, kept_log_bytes=1_000, chunk_keys=16)
        async with SimulatedCluster(4, 2, 2, settings) as cluster:
            client = cluster.client()
            operator, arena = client.cluster(), await client.create("arena", keep="sum")
            await operator.settings(paused=True)
            await arena.submit_many([Submit(player, n) for n, player in enumerate(PLAYERS)])
            await arena.board().split(into=2)
            before, points = cluster.state(), Points(cluster)
            changing = asyncio.create_task(change(operator, arena.board(), before))
            victim = victim_of(role, await points.reach(point), before)
            machine = next(machine for machine in cluster.machines if machine.node.id == victim)
            machine.lose_power()
            if returns:
                asyncio.get_running_loop().call_later(2.5, machine.start)
            await arena.submit_many([Submit(player, 100) for player in PLAYERS], timeout=60)
            with contextlib.suppress(*() if returns else (rankband.Conflict, rankband.NotFound)):
                await changing
            await operator.init(timeout=120)
            await asyncio.sleep(5)

            check_nothing_is_left(cluster)
            found = await operator.verify()
            assert (found["differences"], found["unchecked"]) == ([], [])
            page = await arena.board().top(100)
            assert ([entry.score for entry in page], page.exact) == (list(range(139, 99, -1)), True)

    simulate(scenario)
