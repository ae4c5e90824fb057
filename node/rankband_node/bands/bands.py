"""The bands that this node holds, kept in line with the map."""

import asyncio
import contextlib
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rankband.concurrency.waiting import Signal
from rankband.errors import CutTooOld, InvalidArgument, Moved
from rankband.model.map import Band
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.report import BandReport
from rankband_node.bands.replica import BandReplica
from rankband_node.bands.subscriber import Subscriber
from rankband_node.bands.undo import Undo
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.storage.sorted_set import View
from rankband_protos.internal.client_pb2 import CountRequest


class Answerable(NamedTuple):
    """Some bands' keys at one cut."""

    views: Sequence[View]
    replicas: Sequence[BandReplica]
    cut: Sequence[int]
    settled: Sequence[int]
    exact: bool
    cut_off: bool  # Some feed is broken.

    def note_read(self, index: int, keys: list[bytes]) -> None:
        self.replicas[index].meter.read(keys)


class Bands:
    def __init__(self, host: Host, folder: Path) -> None:
        self._host = host
        self._folder = folder
        self._running: dict[int, asyncio.Task[None]] = {}
        self._on_disk = {int(name) for name in host.storage.disk.names(folder) if name.isdecimal()}
        self._retiring: set[int] = set()
        self.replicas: dict[int, BandReplica] = {}
        self.changed = Signal()
        self.subscriber = Subscriber(host, self.replicas, self.changed)
        self.before_read: Callable[[], None] = lambda: None  # Feeds them this node's own commits.

    def follow(self, state: ClusterState, tasks: asyncio.TaskGroup) -> None:
        if not state.map:
            return
        wanted = {band.id: band for band in state.all_bands if self._host.node_id in band.nodes}
        for band_id in sorted(self._on_disk - wanted.keys() - self._retiring):
            self._retiring.add(band_id)
            tasks.create_task(self._retire(band_id, tasks))
        for band_id, band in wanted.items():
            if band_id not in self.replicas and band_id not in self._retiring:
                self._on_disk.add(band_id)
                replica = BandReplica(self._host, band, self._folder / str(band_id), self.changed)
                self.replicas[band_id] = replica
                self._running[band_id] = tasks.create_task(replica.run())
        self.changed.notify()

    async def _retire(self, band_id: int, tasks: asyncio.TaskGroup) -> None:
        if replica := self.replicas.pop(band_id, None):
            replica.stop()
            running = self._running.pop(band_id)
            running.cancel()
            await asyncio.wait([running])
        with contextlib.suppress(OSError):  # The removal is tried again at the next start.
            await offload(lambda: self._host.storage.disk.remove(self._folder / str(band_id)))
        self._on_disk.remove(band_id)
        self._retiring.remove(band_id)
        self.follow(
            self._host.metadata.state, tasks
        )  # The map may have given the band back meanwhile.

    def at_once(
        self, bands: Sequence[Band], cut: Sequence[int], fixed: Collection[int] | None
    ) -> Answerable | None:
        """Like `at`, if the node has all these bands, and they are well and need not wait.

        With `fixed`, the other partitions are at the newest positions. Without, as in `cut`.
        """
        self.before_read()
        replicas, views, undos, positions = [], [], [], None
        for band in bands:
            if not ((replica := self.replicas.get(band.id)) and (now := replica.if_well())):
                return None
            if (positions := positions or now[1].positions) != now[1].positions:
                return None
            replicas.append(replica)
            views.append(now[0])
            undos.append(now[1])
        at = list(cut)
        if positions and positions != at:
            if any(map(operator.lt, positions, at)):
                return None
            if fixed is not None:
                at = positions.copy()
                for partition in fixed:
                    at[partition] = cut[partition]
            if positions != at:
                views = [undo.rewind(view, at) for view, undo in zip(views, undos, strict=True)]
        if fixed is not None and _completed(at, undos) != at:
            return None
        return Answerable(views, replicas, at, (), exact=True, cut_off=False)

    async def at(
        self, ids: Sequence[int], cut: list[int], fixed: Collection[int], rest: int
    ) -> Answerable:
        """These bands at one cut, no older than `cut`. The arguments are as in `CountRequest`."""
        if len(cut) != len(self._host.metadata.state.partitions):
            raise InvalidArgument("the cut does not have a position for each partition")
        if len(set(ids)) < len(ids):
            raise InvalidArgument("the request names a band twice")
        try:
            replicas = [self.replicas[band_id] for band_id in ids]
        except KeyError as error:
            raise Moved(f"this node does not hold band {error}") from None
        self.before_read()
        for replica in replicas:
            if lacking := replica.lacks(cut):
                await self._wait_for(replicas, cut, lacking)
                break
        views, undos = zip(*[replica.now() for replica in replicas], strict=True)
        settled = _least([undo.settled for undo in undos])
        at = cut
        if is_open := rest in (CountRequest.REST_NEWEST, CountRequest.REST_SETTLED):
            is_newest = rest == CountRequest.REST_NEWEST
            supplied = _least([undo.positions for undo in undos]) if is_newest else settled
            if supplied != cut:
                at = _supply(cut, fixed, supplied, undos)
        while rest != CountRequest.REST_FIXED and (raised := _completed(at, undos)) != at:
            if not is_open or any(raised[n] > at[n] for n in fixed if n < len(at)):
                raise CutTooOld("the read began before players were merged")
            await self._wait_for(replicas, at := raised, set())
            views, undos = zip(*[replica.now() for replica in replicas], strict=True)
        views = tuple([undo.rewind(view, at) for view, undo in zip(views, undos, strict=True)])
        exact = not any(r.lacks(at) for r in replicas) if lacking or at is not cut else True
        reached = at if exact else _least([at, *(undo.positions for undo in undos)])
        cut_off = any(replica.broken_feeds for replica in replicas)
        return Answerable(views, replicas, reached, settled, exact, cut_off)

    async def _wait_for(
        self, replicas: Sequence[BandReplica], cut: list[int], lacking: set[int]
    ) -> None:
        """The bands follow the same feeds, so when one has given up, the others wait no longer."""
        self.subscriber.hurry(lacking.union(*(replica.lacks(cut) for replica in replicas)))
        for replica in replicas:
            await replica.reach(cut)
            if replica.lacks(cut):
                return

    @property
    def is_empty(self) -> bool:
        return not self._on_disk

    @property
    def is_settled(self) -> bool:
        return self._on_disk == self.replicas.keys() and self.all_serving

    @property
    def all_serving(self) -> bool:
        mine = (
            band.id for band in self._host.metadata.state.bands if self._host.node_id in band.nodes
        )
        return all(id_ in self.replicas and self.replicas[id_].serving for id_ in mine)

    def reports(self) -> tuple[BandReport, ...]:
        return tuple(replica.report() for replica in self.replicas.values())

    def problems(self) -> Iterator[str]:
        for replica in self.replicas.values():
            yield replica.trouble or (replica.run_store.trouble if replica.run_store else "")

    async def save(self) -> None:
        for replica in self.replicas.values():
            await replica.save()


def _least(cuts: list[list[int]]) -> list[int]:
    """A copy. A node's bands are nearly always at the same positions."""
    return cuts[0].copy() if cuts.count(cuts[0]) == len(cuts) else list(map(min, *cuts))


def _completed(cut: list[int], undos: Sequence[Undo]) -> list[int]:
    for undo in undos:
        if undo.prerequisites:
            cut = undo.completed(cut)
    return cut


def _supply(
    cut: list[int], fixed: Collection[int], supplied: list[int], undos: Sequence[Undo]
) -> list[int]:
    """`cut`, with the partitions that are not fixed raised to what the bands supply."""
    at = list(map(max, cut, supplied))
    # A band that is far behind the others must not take them back past their undo periods.
    for undo in undos if any(undo.positions != undos[0].positions for undo in undos) else ():
        at = list(map(max, at, undo.floors))
    for partition in fixed:
        if partition < len(cut):
            at[partition] = cut[partition]
    return at
