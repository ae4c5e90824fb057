"""The bands' end of the feeds: one chain of pulls for each node that has primaries."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NoReturn

from rankband.errors import Error
from rankband.waiting import Signal
from rankband_coordinator.mirror import Mirror
from rankband_node.bands.replica import BandReplica
from rankband_node.bands.undo import Undo
from rankband_node.peer_methods import PULL, Peers
from rankband_protos.internal import peer_pb2 as pb

_RETRY_SECONDS = 0.05
# Each pair of nodes has a feed, so its pace slows as the cluster grows.
_PAUSE_SECONDS_PER_NODE = 0.002

_Following = Sequence[tuple[BandReplica, Undo]]


class Follower:
    def __init__(
        self, replicas: Mapping[int, BandReplica], mirror: Mirror, peers: Peers, changed: Signal
    ) -> None:
        """`changed` must be notified when the replicas or the map change."""
        self._replicas = replicas
        self._mirror = mirror
        self._peers = peers
        self._changed = changed
        self._awaited: set[int] = set()  # Partitions that a read has lacked since their last pull.
        self._hurried = Signal()

    def hurry(self, partitions: set[int]) -> None:
        """Pulls these at once, for a read that is waiting."""
        self._awaited |= partitions
        self._hurried.notify()

    def _wanted(self) -> tuple[_Following, dict[str, list[int]]]:
        following = [(replica, replica.undo) for replica in self._replicas.values() if replica.undo]
        sources: dict[str, list[int]] = {}
        for partition in self._mirror.state.partitions.values() if following else ():
            sources.setdefault(partition.primary, []).append(partition.number)
        return following, sources

    async def run(self) -> NoReturn:
        while True:
            await self._follow_until_change()

    async def _follow_until_change(self) -> None:
        following, sources = wanted = self._wanted()
        pause = _PAUSE_SECONDS_PER_NODE * (len(sources) - 1)
        async with asyncio.TaskGroup() as tasks:
            chains = [
                tasks.create_task(self._follow(*s, following, pause)) for s in sources.items()
            ]
            await self._changed.until(lambda: self._wanted() != wanted)
            for chain in chains:
                chain.cancel()

    async def _follow(
        self, source: str, partitions: list[int], following: _Following, pause: float
    ) -> NoReturn:
        while True:
            self._awaited.difference_update(partitions)
            if not await self._pull(source, partitions, following):
                await asyncio.sleep(_RETRY_SECONDS)
            elif pause:
                await self._hurried.until(lambda: not self._awaited.isdisjoint(partitions), pause)

    async def _pull(self, source: str, partitions: list[int], following: _Following) -> bool:
        """False if the source could not feed every partition."""
        request = pb.PullRequest()
        for replica, undo in following:
            if replica.shelf and not await replica.shelf.has_room():
                replica.feeds_broke(partitions)  # Its disk is full, and its memory must not fill.
                continue
            request.followers.add(
                band=replica.band.id,
                start=replica.band.start,
                end=replica.band.end,
                positions={number: undo.positions[number] for number in partitions},
                eager=not (replica.catching_up | replica.broken_feeds).isdisjoint(partitions),
            )
        if not request.followers:
            return False
        try:
            feeds = (await self._peers.call(source, PULL, request)).feeds
        except Error:
            for replica, _ in following:
                replica.feeds_broke(partitions)
            return False
        for replica, undo in following:
            replica.take(undo, [feed for feed in feeds if feed.band == replica.band.id])
        return all(feed.state == pb.Feed.STATE_FOLLOWING for feed in feeds)
