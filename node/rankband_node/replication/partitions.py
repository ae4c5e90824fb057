"""The partitions that this node holds, kept in line with the map."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn

from google.protobuf.empty_pb2 import Empty

from rankband.errors import Busy, Moved
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.failover import can_commit
from rankband_coordinator.report import PartitionReport
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.replication.isolation import Isolation
from rankband_node.replication.partition import DAMAGED, INCOMING, LocalPartition
from rankband_node.rpc.routes import rpc
from rankband_node.storage.disk import DISCARDED, discard
from rankband_protos.internal import methods
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.health_pb2 import EpochsReply


class Partitions:
    def __init__(self, host: Host, folder: Path) -> None:
        self._host = host
        self._folder = folder
        self._running: dict[int, asyncio.Task[NoReturn]] = {}
        self._dropping: set[int] = set()
        self._on_disk = {int(n) for n in host.storage.disk.names(folder) if n.isdecimal()}
        self.local: dict[int, LocalPartition] = {}
        self.news = host.news
        self.isolation = Isolation(host)
        self._checking: asyncio.Task[NoReturn] | None = None

    def serving(self, number: int) -> Primary | None:
        primary = self.local[number].primary if number in self.local else None
        return primary if primary and primary.serving else None

    def check_current(self, number: int) -> None:
        """Sends the caller to fetch the map, if the partition may have gone on elsewhere."""
        if self.isolation.is_leased():
            return
        partition = self._host.metadata.state.partitions.get(number)
        if partition and self.isolation.suspects(partition):
            raise Moved(
                "the node is cut off from etcd, and cannot tell from its peers that "
                f"partition {number} has no other primary"
            )

    @rpc(methods.EPOCHS, "node")
    async def epochs(self, _: Empty) -> EpochsReply:
        """For a peer that has lost etcd. A new primary may have called before the map shows it."""
        state = self._host.metadata.state
        promised = {n: local.replica.promised for n, local in self.local.items() if local.replica}
        epochs = [max(p.epoch, promised.get(n, 0)) for n, p in state.partitions.items()]
        return EpochsReply(node=self._host.node_id, epochs=epochs, catalog=state.catalog.revision)

    def primary(self, number: int) -> Primary:
        self.check_current(number)
        if primary := self.serving(number):
            primary.learn(self._host.metadata.state.catalog)
            return primary
        if (local := self.local.get(number)) and local.is_named_primary:
            raise Moved(next(filter(None, local.problems()), f"partition {number} is starting"))
        state = self._host.metadata.state
        if (partition := state.partitions.get(number)) and partition.primary not in state.live:
            raise Moved(f"partition {number} has no primary that is up")
        raise Moved(f"this node is not the primary of partition {number}")

    def replica(self, number: int) -> LedgerReplica:
        if replica := self._local(number).replica:
            return replica
        raise Busy(f"partition {number} is being opened")

    @rpc(methods.APPEND, "node", eager=True)
    async def append(self, request: pb.AppendRequest) -> pb.AppendReply:
        return await self._local(request.partition).call(request)

    @rpc(methods.INSTALL, "node")
    async def install(self, request: pb.InstallRequest) -> Empty:
        await self._local(request.partition).call(request)
        return Empty()

    def _local(self, number: int) -> LocalPartition:
        if local := self.local.get(number):
            return local
        raise Busy(f"this node does not hold partition {number}")

    def follow(self, state: ClusterState, tasks: asyncio.TaskGroup) -> None:
        self._checking = self._checking or tasks.create_task(self.isolation.run())
        for number, partition in state.partitions.items():
            if number in self._dropping:
                continue
            if partition.is_on(self._host.node_id):
                if number not in self.local:
                    self.local[number] = LocalPartition(
                        self._host, number, self._folder / str(number)
                    )
                    self._running[number] = tasks.create_task(self.local[number].run())
                    self._on_disk.add(number)
            # A copy that is not wanted here is kept until the partition is whole without it.
            elif number in self._on_disk and set(partition.replicas) == set(partition.in_sync):
                self._dropping.add(number)
                tasks.create_task(self._drop(number, tasks))
        for local in self.local.values():
            if local.primary:
                local.primary.learn(state.catalog)
            local.changed.notify()
        self.news.notify()

    async def _drop(self, number: int, tasks: asyncio.TaskGroup) -> None:
        if local := self.local.pop(number, None):
            running = self._running.pop(number)
            running.cancel()
            await asyncio.wait([running])
            if local.replica:
                local.replica.close()
        await offload(lambda: self._discard(self._folder / str(number)))
        self._on_disk.remove(number)
        self._dropping.remove(number)
        self.follow(self._host.metadata.state, tasks)

    def _discard(self, folder: Path) -> None:
        for suffix in (INCOMING, DAMAGED, ""):
            discard(self._host.storage.disk, folder.with_suffix(suffix))

    def is_on_disk(self, number: int) -> bool:
        return number in self._on_disk

    async def discard_damaged(self) -> None:
        """Removes the replicas that were set aside, or whose removal a crash cut short."""
        disk = self._host.storage.disk
        for name in await offload(lambda: disk.names(self._folder)):
            if name.endswith((DAMAGED, DISCARDED)):
                await offload(partial(disk.remove, self._folder / name))

    def _mine(self) -> list[LocalPartition | None]:
        partitions = self._host.metadata.state.partitions.values()
        return [self.local.get(p.number) for p in partitions if p.is_on(self._host.node_id)]

    @property
    def is_empty(self) -> bool:
        return not self._on_disk

    @property
    def all_open(self) -> bool:
        return all(local and local.replica for local in self._mine())

    @property
    def all_settled(self) -> bool:
        return all(local and local.is_settled for local in self._mine())

    @property
    def all_handed_over(self) -> bool:
        """No partition that could go on without this node still counts on it."""
        state, me = self._host.metadata.state, self._host.node_id
        counting = (p for p in state.partitions.values() if me in p.in_sync or p.primary == me)
        return not any(can_commit(state, partition, without=[me]) for partition in counting)

    def reports(self) -> tuple[PartitionReport, ...]:
        return tuple(local.report() for local in self.local.values())

    def problems(self) -> Iterator[str]:
        return (problem for local in self.local.values() for problem in local.problems())

    async def save(self) -> None:
        for local in self.local.values():
            if local.replica:
                await local.replica.settle()

    def close(self) -> None:
        for local in self.local.values():
            if local.replica:
                local.replica.close()
