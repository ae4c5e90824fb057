"""The bands that this node holds, kept in line with the map."""

import asyncio
import contextlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rankband.errors import InvalidArgument, Moved
from rankband.waiting import Signal
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.report import BandReport
from rankband_coordinator.state import ClusterState
from rankband_node.bands.follower import Follower
from rankband_node.bands.replica import Answerable, BandReplica
from rankband_node.offload import offload
from rankband_node.peer_methods import Peers
from rankband_node.storage.shelf import Storage


class Bands:
    def __init__(
        self, node_id: str, storage: Storage, folder: Path, mirror: Mirror, peers: Peers
    ) -> None:
        self._node_id = node_id
        self._storage = storage
        self._folder = folder
        self._mirror = mirror
        self._peers = peers
        self._running: dict[int, asyncio.Task[None]] = {}
        self._on_disk = {int(name) for name in storage.disk.names(folder) if name.isdecimal()}
        self._retiring: set[int] = set()
        self.replicas: dict[int, BandReplica] = {}
        self.changed = Signal()
        self.follower = Follower(self.replicas, mirror, peers, self.changed)

    def follow(self, state: ClusterState, tasks: asyncio.TaskGroup) -> None:
        if not state.map:
            return
        wanted = {band.id: band for band in state.all_bands if self._node_id in band.nodes}
        for band_id in sorted(self._on_disk - wanted.keys() - self._retiring):
            self._retiring.add(band_id)
            tasks.create_task(self._retire(band_id, tasks))
        for band_id, band in wanted.items():
            if band_id not in self.replicas and band_id not in self._retiring:
                self._on_disk.add(band_id)
                folder = self._folder / str(band_id)
                replica = BandReplica(
                    band, self._storage, folder, self._mirror, self._peers, self.changed
                )
                self.replicas[band_id] = replica
                self._running[band_id] = tasks.create_task(replica.run())
        self.changed.notify()

    async def _retire(self, band_id: int, tasks: asyncio.TaskGroup) -> None:
        if replica := self.replicas.pop(band_id, None):
            replica.stop()
            running = self._running.pop(band_id)
            running.cancel()
            await asyncio.wait([running])
        with contextlib.suppress(OSError):  # It is tried again at the next start.
            await offload(lambda: self._storage.disk.remove(self._folder / str(band_id)))
        self._on_disk.remove(band_id)
        self._retiring.remove(band_id)
        self.follow(self._mirror.state, tasks)  # The map may have given the band back meanwhile.

    async def at(self, band_id: int, cut: Sequence[int], fixed: Collection[int]) -> Answerable:
        replica = self.replicas.get(band_id)
        if replica is None:
            raise Moved(f"this node does not hold band {band_id}")
        if len(cut) != len(self._mirror.state.partitions):
            raise InvalidArgument("the cut does not have a position for each partition")
        if lacking := replica.lacks(cut):
            self.follower.hurry(lacking)
        return await replica.at(cut, fixed)

    @property
    def is_empty(self) -> bool:
        return not self._on_disk

    @property
    def is_settled(self) -> bool:
        return self._on_disk == self.replicas.keys() and self.all_serving

    @property
    def all_serving(self) -> bool:
        mine = (band.id for band in self._mirror.state.bands if self._node_id in band.nodes)
        return all(id_ in self.replicas and self.replicas[id_].serving for id_ in mine)

    def reports(self) -> tuple[BandReport, ...]:
        return tuple(replica.report() for replica in self.replicas.values())

    def problems(self) -> Iterator[str]:
        for replica in self.replicas.values():
            yield replica.trouble or (replica.shelf.trouble if replica.shelf else "")

    async def save(self) -> None:
        for replica in self.replicas.values():
            await replica.save()
