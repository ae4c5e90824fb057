"""The bands' end of the feeds: taking what is pushed, and pulling what that has not brought."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import NoReturn

from google.protobuf.empty_pb2 import Empty

from rankband.concurrency.waiting import Signal
from rankband.errors import Error
from rankband.timing import PULL_SECONDS
from rankband_node.bands.feed import FOLLOWING, MOVED, Feed, Stretch
from rankband_node.bands.replica import BandReplica
from rankband_node.bands.undo import Undo
from rankband_node.host import Host
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.methods import PULL

_RETRY_SECONDS = 0.05

_Following = Sequence[tuple[BandReplica, Undo]]


class Subscriber:
    def __init__(self, host: Host, replicas: Mapping[int, BandReplica], changed: Signal) -> None:
        """`changed` must be notified when the replicas or the map change."""
        self._replicas = replicas
        self._host = host
        self._changed = changed
        self._lacking: set[int] = set()  # Partitions to pull at once.
        self._alarms: dict[int, Signal] = {}  # For each partition, that of its source's chain.

    def take(self, feed: Feed) -> None:
        """For a push."""
        now = asyncio.get_running_loop().time()
        for band_id in feed.bands:
            if (replica := self._replicas.get(band_id)) and (gaps := replica.take(feed, now)):
                self.hurry(gaps)

    @rpc(methods.PUSH, "node", eager=True)
    async def pushed(self, message: pb.Feed) -> Empty:
        self.take(Feed.unpack(message))
        return Empty()

    def hurry(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            self._lacking.add(partition)
            if alarm := self._alarms.get(partition):
                alarm.notify()

    def _wanted(self) -> tuple[_Following, dict[str, list[int]]]:
        following = [(replica, replica.undo) for replica in self._replicas.values() if replica.undo]
        sources: dict[str, list[int]] = {}
        for partition in self._host.metadata.state.partitions.values() if following else ():
            sources.setdefault(partition.primary, []).append(partition.number)
        return following, sources

    async def run(self) -> NoReturn:
        while True:
            await self._follow_until_change()

    async def _follow_until_change(self) -> None:
        following, sources = wanted = self._wanted()
        async with asyncio.TaskGroup() as tasks:
            chains = [tasks.create_task(self._follow(*s, following)) for s in sources.items()]
            await self._changed.until(lambda: self._wanted() != wanted)
            for chain in chains:
                chain.cancel()

    async def _follow(self, source: str, partitions: list[int], following: _Following) -> NoReturn:
        self._alarms.update(dict.fromkeys(partitions, alarm := Signal()))
        while True:
            self._lacking.difference_update(partitions)
            if await self._pull_all(source, partitions, following):
                await alarm.until(lambda: not self._lacking.isdisjoint(partitions), PULL_SECONDS)
            else:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _pull_all(self, source: str, partitions: list[int], following: _Following) -> bool:
        """False if the source could not feed every band from every partition."""
        alike: dict[tuple[int, ...], list[tuple[BandReplica, Undo]]] = {}
        is_well = True
        for replica, undo in following:
            if replica.run_store and not await replica.run_store.has_room():
                replica.feeds_broke(partitions)  # Its disk is full, and its memory must not fill.
                is_well = False
            else:
                positions = tuple(map(undo.positions.__getitem__, partitions))
                alike.setdefault(positions, []).append((replica, undo))
        # The newest first, so that a band that is catching up delays no other.
        for positions, group in sorted(alike.items(), key=lambda item: item[0], reverse=True):
            is_well &= await self._pull(
                source, dict(zip(partitions, positions, strict=True)), group
            )
        return is_well

    async def _pull(self, source: str, positions: dict[int, int], following: _Following) -> bool:
        ids = [replica.band.id for replica, _ in following]
        request = pb.PullRequest(bands=ids, partitions=positions, positions=positions.values())
        try:
            feed = Feed.unpack(await self._host.peers.call(source, PULL, request))
        except Error:
            for replica, _ in following:
                replica.feeds_broke(positions)
            return False
        told = {stretch.partition: stretch for stretch in feed.stretches}
        fed = [told.get(n) or Stretch(n, at, at, at, {}) for n, at in positions.items()]
        known, now = set(feed.bands), asyncio.get_running_loop().time()
        for replica, undo in following:
            if replica.undo is undo:  # A band that was built again is at other positions.
                is_known = replica.band.id in known
                stretches = fed if is_known else [s._replace(state=MOVED) for s in fed]
                self.hurry(replica.take(Feed(ids, stretches), now))
        return len(known) == len(ids) and all(each.state == FOLLOWING for each in told.values())
