"""An operator who keeps rebalancing, whatever else is going on."""

import asyncio
import collections
import contextlib

import rankband

_SECONDS = 20


class Operator:
    def __init__(self, cluster, pick):
        client = cluster.client()
        self._board, self._cluster = client.leaderboard("arena").board(), client.cluster()
        self._addresses, self._pick = cluster.addresses, pick
        self.done = collections.Counter()

    async def split(self):
        await self._board.split(into=self._pick.randint(2, 4), timeout=_SECONDS)

    async def merge(self):
        await self._board.merge(timeout=_SECONDS)

    async def release(self):
        """After this the planner merges."""
        await self._cluster.release("arena", timeout=_SECONDS)

    async def move(self):
        band = self._pick.choice(await self._board.bands())
        spare = [address for address in self._addresses if address not in band.nodes]
        await self._cluster.move_band(band.id, self._pick.choice(spare), timeout=_SECONDS)

    async def drain(self):
        """After the undrain the planner gives the node its share again."""
        address = self._pick.choice(self._addresses)
        try:
            await self._cluster.drain(address, timeout=_SECONDS)
        finally:
            await self._cluster.undrain(address, timeout=60)

    async def run(self):
        await self._cluster.settings(period_seconds=2, timeout=60)
        changes = [self.split, self.split, self.merge, self.release, self.move, self.drain]
        while True:
            for change in self._pick.sample(changes, len(changes)):
                await asyncio.sleep(self._pick.uniform(0, 4))
                with contextlib.suppress(
                    rankband.Conflict, rankband.NotFound, rankband.Unavailable
                ):
                    await change()
                    self.done[change.__name__] += 1

    def summary(self):
        return ", ".join(f"{count} {name}s" for name, count in sorted(self.done.items()))
