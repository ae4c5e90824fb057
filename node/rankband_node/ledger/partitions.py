"""The partitions that this node holds, kept in line with the map."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rankband.errors import Busy, Error, Moved
from rankband.waiting import Signal
from rankband_coordinator import records
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.report import PartitionReport
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import StoreUnavailable, Transaction
from rankband_node.ledger.primary import Clock, Primary
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.offload import offload
from rankband_node.storage.disk import Damaged
from rankband_node.storage.position import epoch_of, index_of
from rankband_node.storage.shelf import Storage
from rankband_node.storage.wal import Wal

_RETRY_SECONDS = 0.2


class Partitions:
    def __init__(
        self, node_id: str, storage: Storage, folder: Path, mirror: Mirror, clock: Clock
    ) -> None:
        self._node_id = node_id
        self._storage = storage
        self._folder = folder
        self._mirror = mirror
        self._clock = clock
        self._assigned: set[int] = set()
        self._replicas: dict[int, LedgerReplica] = {}
        self.primaries: dict[int, Primary] = {}
        self.news = Signal()  # A primary has started, or committed a record.

    def primary(self, number: int) -> Primary:
        if primary := self.primaries.get(number):
            primary.learn(self._mirror.state.catalog)
            return primary
        if number in self._assigned:
            raise Busy(f"partition {number} is starting")
        raise Moved(f"this node is not the primary of partition {number}")

    @property
    def all_serving(self) -> bool:
        partitions = self._mirror.state.partitions.values()
        return all(p.number in self.primaries for p in partitions if p.primary == self._node_id)

    def follow(self, state: ClusterState, tasks: asyncio.TaskGroup) -> None:
        for number, partition in state.partitions.items():
            if partition.primary == self._node_id and number not in self._assigned:
                self._assigned.add(number)
                tasks.create_task(self._serve(number, is_new=partition.epoch == 0))
        for primary in self.primaries.values():
            primary.learn(state.catalog)

    async def _serve(self, number: int, is_new: bool) -> None:
        folder = self._folder / str(number)
        if not is_new and not Wal.exists(self._storage.disk, folder):
            raise Damaged(f"the log of partition {number} is missing from {folder}")
        replica = self._replicas[number] = await offload(
            lambda: LedgerReplica(self._storage, folder)
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(replica.run())
            await replica.replay()
            epoch = await self._take_epoch(number, epoch_of(replica.wal.last))
            primary = Primary(replica, epoch, self._storage.settings, self._clock, self.news)
            await primary.open_epoch()
            primary.learn(self._mirror.state.catalog)
            self.primaries[number] = primary
            self.news.notify()
            await primary.run()

    async def _take_epoch(self, number: int, logged_epoch: int) -> int:
        key = f"{records.PARTITIONS}{number}"

        def next_epoch(state: ClusterState) -> Transaction:
            partition = state.partitions[number]
            if partition.epoch < logged_epoch:
                raise Error(
                    f"the map has epoch {partition.epoch} for partition {number}, but its log has "
                    f"reached epoch {logged_epoch}: the map was restored from an older copy"
                )
            taken = replace(partition, epoch=partition.epoch + 1)
            return Transaction(state.revisions(key), {key: records.encode(taken)})

        while True:
            try:
                return (await self._mirror.change(key, next_epoch)).partitions[number].epoch
            except StoreUnavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    def reports(self) -> tuple[PartitionReport, ...]:
        return tuple(
            PartitionReport(number, index_of(replica.ledger.position), number in self.primaries)
            for number, replica in self._replicas.items()
        )

    def problems(self) -> Iterator[str]:
        yield from (primary.trouble for primary in self.primaries.values())
        yield from (replica.shelf.trouble for replica in self._replicas.values())

    async def save(self) -> None:
        """Makes a stop lose nothing, whatever `--fsync` says. The log itself is quick to replay."""
        for replica in self._replicas.values():
            await offload(replica.wal.sync)

    def close(self) -> None:
        for replica in self._replicas.values():
            replica.close()
