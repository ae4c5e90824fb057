"""A rank node, with its disk, store, network and clock handed in."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rankband import aio, limits
from rankband.calls.session import Session
from rankband.map import Node
from rankband_coordinator.coordinator import Coordinator
from rankband_coordinator.failover import can_commit
from rankband_coordinator.membership import Membership
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.report import Report
from rankband_coordinator.state import ClusterState
from rankband_coordinator.steering import holds_anything
from rankband_coordinator.store import Store
from rankband_node import identity as names
from rankband_node.archive.archivist import Archivist
from rankband_node.archive.probe import Probe
from rankband_node.archive.source import ExportSource
from rankband_node.archive.store import ArchiveStore
from rankband_node.backups.service import BackupService, RestoreService
from rankband_node.bands.bands import Bands
from rankband_node.bands.copy_source import CopySource
from rankband_node.bands.source import FeedSource
from rankband_node.capacity import Capacity
from rankband_node.clock.gate import TimedDispatcher
from rankband_node.clock.rules import SECOND_US, span_text
from rankband_node.clock.service import TimeService
from rankband_node.clock.sources import Clocks
from rankband_node.closer import closing_duty
from rankband_node.duties import Duty, Job
from rankband_node.eraser import Eraser
from rankband_node.host import Host
from rankband_node.identity import Identity
from rankband_node.ledger.primary import Clock
from rankband_node.moderation.moderator import Moderator
from rankband_node.moderation.rollback_job import rollback_jobs
from rankband_node.offload import offload
from rankband_node.peers import methods as peer_methods
from rankband_node.peers.methods import Peers
from rankband_node.peers.network import Connect, NodeNetwork, RelayNetwork
from rankband_node.replication.partitions import Partitions
from rankband_node.services.archives import ArchiveService
from rankband_node.services.control import ControlService
from rankband_node.services.data import DataService
from rankband_node.services.histograms import HistogramService
from rankband_node.services.moderation import ModerationService
from rankband_node.services.operate import OperatorService
from rankband_node.services.orders import OrderService
from rankband_node.services.reads import ReadService
from rankband_node.services.scrubbing import ScrubbingService
from rankband_node.services.tokens import TokenService
from rankband_node.services.verify import VerifyService
from rankband_node.spreads import Spreads
from rankband_node.storage.shelf import Storage
from rankband_node.upkeep import Upkeep

_CATCH_UP_SECONDS = 10.0
_HAND_OVER_SECONDS = 10.0


def system_clock() -> int:
    return time.time_ns() // 1000


def _clocks_of(clock: Clock | Clocks) -> Clocks:
    """Any single clock but the system's is a test's, and moves the steady clock with it."""
    if isinstance(clock, Clocks):
        return clock
    return Clocks.of_machine(clock) if clock is system_clock else Clocks.moved_by(clock)


class RankNode:
    def __init__(
        self,
        identity: Identity,
        address: str,
        folder: Path,
        storage: Storage,
        store: Store,
        connect: Connect,
        clock: Clock | Clocks = system_clock,
        peer_address: str = "",
    ) -> None:
        """`address` is where others reach the node; empty if it is standalone."""
        self._identity = identity
        self._address = address
        self._folder = folder
        self._disk, self._memory_bytes = storage.disk, storage.settings.memory_bytes
        self.id = identity.node
        self.mirror = mirror = Mirror(store)
        self.dispatcher = TimedDispatcher(mirror)
        self._network = NodeNetwork(address, self.dispatcher, connect, mirror)
        self._membership = Membership(
            mirror,
            Node(self.id, address, storage.settings.zone, storage.settings.labels, peer_address),
        )
        self.peers = peers = Peers(self.id, mirror, self._network)
        self.time = self.dispatcher.time = TimeService(
            _clocks_of(clock), mirror, peers, storage.disk, folder, identity.standalone
        )
        self.dispatcher.add(peer_methods.CLOCK, self.time.answer)
        capacity = Capacity(self.id, mirror, self._membership, self._memory_bytes, storage.reserve)
        host = Host(self.id, storage, mirror, peers, self.time.clock, capacity)
        self.partitions = Partitions(host, folder / names.PARTITIONS)
        self.bands = Bands(self.id, storage, folder / names.BANDS, mirror, peers)
        self._control = ControlService(host, self.report)
        self._control.register(self.dispatcher)
        TokenService(host).register(self.dispatcher)
        OperatorService(host).register(self.dispatcher)
        VerifyService(host, self.partitions, self.bands).register(self.dispatcher)
        self._coordinator = Coordinator(
            mirror,
            self._membership,
            peers.reports,
            self.time.best_guess_us,
            storage.settings.rebuild_after_seconds,
        )
        self._host, self._session = host, Session([address], self._network, self.id)
        spreads = Spreads(self._session.router)
        data = DataService(host, self.partitions, self.bands, spreads)
        data.register(self.dispatcher)
        reads = ReadService(host, self.partitions, self.bands, data, self._session.router)
        reads.register(self.dispatcher)
        OrderService(host).register(self.dispatcher)
        ScrubbingService(host, self.partitions, self.bands).register(self.dispatcher)
        HistogramService(mirror, self._session).register(self.dispatcher)
        archive = ArchiveStore(storage.settings.archive) if storage.settings.archive else None
        archives = ArchiveService(host, archive)
        archives.register(self.dispatcher)
        moderator = Moderator(host, archives.entries_of)
        ModerationService(host, self.partitions, moderator).register(self.dispatcher)
        self._upkeep = Upkeep(host, self.partitions, moderator)
        BackupService(host, self.partitions, archive).register(self.dispatcher)
        RestoreService(host, self.partitions, archive).register(self.dispatcher)
        archivist = Archivist(host, archive, folder / names.SCRATCH) if archive else None
        self._archive = archive.location if archive else ""
        self._probe = Probe(self.id, mirror, archive) if archive else None
        eraser = Eraser(host, archivist)
        jobs: list[Callable[[ClusterState], Sequence[Job]]] = [
            partial(rollback_jobs, host, self._session),
            eraser.hiding_jobs,
            eraser.scrubbing_jobs,
        ]
        self._duties = [
            Duty(mirror, self._in_charge, each)
            for each in (*jobs, *([archivist.jobs] if archivist else []))
        ]
        self._duties.append(closing_duty(host, self._session.router, self._in_charge))
        exports = ExportSource(self.partitions, storage.settings)
        self.dispatcher.add(peer_methods.EXPORT, exports.export)
        self._feeds = feeds = FeedSource(host, self.partitions, self.bands.follower.take)
        self._network.before_count = feeds.push_to
        self.bands.before_read = partial(feeds.push_to, self.id)
        self.dispatcher.add(peer_methods.PUSH, self.bands.follower.pushed)
        self.dispatcher.add(peer_methods.PULL, feeds.pull)
        self.dispatcher.add(peer_methods.COPY, CopySource(self.partitions, storage.settings).copy)
        self.dispatcher.add(peer_methods.APPEND, self.partitions.append)
        self.dispatcher.add(peer_methods.INSTALL, self.partitions.install)

    def client(self) -> aio.Client:
        """A client that reaches this node without the network. It needs no closing."""
        return aio.Client([self._address], RelayNetwork(self._network), self.id)

    async def run(self) -> None:
        """Runs until it is cancelled. Any error that escapes a task ends the whole node."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.mirror.run())
            await self.mirror.changed.until(lambda: self.mirror.loaded)
            self._check_cluster()
            await self._membership.check_release()
            await self._membership.check_unique()
            tasks.create_task(self.time.run())
            tasks.create_task(self._membership.run())
            tasks.create_task(self._coordinator.run())
            tasks.create_task(self.bands.follower.run())
            tasks.create_task(self._feeds.run())
            tasks.create_task(self._upkeep.run())
            tasks.create_task(self._host.capacity.run(self._used_bytes))
            with contextlib.suppress(OSError):
                await offload(lambda: self._disk.remove(self._folder / names.SCRATCH))
            for duty in self._duties:
                tasks.create_task(duty.run())
            if self._probe:
                tasks.create_task(self._probe.run())
            if self._identity.standalone:
                await self.joined()
                await self._control.init(partitions=1, replicas=1, wait_for=1)
            while True:
                state = self.mirror.state
                self._check_cluster()
                self.partitions.follow(state, tasks)
                self.bands.follow(state, tasks)
                await self.mirror.next_state(state)

    async def _in_charge(self) -> ClusterState:
        """Returns when this node is the coordinator, and knows the time that its jobs go by."""
        while True:
            state = await self._coordinator.elected()
            if self.time.known():
                return state
            await self.time.until_known()

    def _check_cluster(self) -> None:
        self._identity = self._identity.joined(self._disk, self._folder, self.mirror.state.cluster)

    async def joined(self) -> None:
        await self.mirror.changed.until(lambda: self._membership.has_joined)

    async def recovered(self) -> None:
        """Returns when the node has opened its files, and has caught up if it can do so soon.

        So a rolling restart can go on to the next node as soon as this one says it is ready.
        """
        await self.joined()
        await self.partitions.news.until(lambda: self.partitions.all_open)
        state = self.mirror.state
        if state.map and all(can_commit(state, partition) for partition in state.map.partitions):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.serving(), _CATCH_UP_SECONDS)

    async def serving(self) -> None:
        """Returns when the cluster exists, and all that this node holds of it answers."""
        await self.mirror.changed.until(lambda: self.mirror.state.map)
        await self.joined()
        await self.partitions.news.until(lambda: self.partitions.all_settled)
        await self.bands.changed.until(lambda: self.bands.all_serving)

    def report(self, partition: int | None = None) -> Report:
        if partition is not None:
            local = self.partitions.local.get(partition)
            return Report((local.report(),) if local else (), (), ())
        problems = [*self.mirror.problems(), *self.partitions.problems(), *self.bands.problems()]
        problems += [*self._host.capacity.problems(), *self._upkeep.problems()]
        return Report(
            self.partitions.reports(),
            self.bands.reports(),
            tuple(filter(None, problems)),
            self._memory_bytes,
            self._host.clock(),
            self._archive,
            next((duty.trouble for duty in self._duties if duty.trouble), ""),
            self._probe.trouble if self._probe else "",
            self.time.trouble() or self._time_ahead(),
        )

    def _used_bytes(self) -> int:
        in_bands = sum(replica.nbytes for replica in self.bands.replicas.values())
        return in_bands + sum(local.nbytes for local in self.partitions.local.values())

    def _time_ahead(self) -> str:
        """A partition's time never runs backwards, even if the clocks have been believed to."""
        primaries = filter(None, map(self.partitions.serving, self.partitions.local))
        ahead_us = max((p.ledger.time_us for p in primaries), default=0) - self.time.clock()
        if ahead_us <= limits.FUTURE_SECONDS * SECOND_US:
            return ""
        return (
            f"a partition has assigned times {span_text(ahead_us)} ahead of the clocks, "
            "so its time stands still until they catch up"
        )

    async def removed(self) -> None:
        """Returns when an operator has removed the node, and it holds nothing."""
        mirror = self.mirror
        await mirror.changed.until(
            lambda: mirror.state.is_removed(self.id) and not holds_anything(mirror.state, self.id)
        )
        await self.partitions.news.until(lambda: self.partitions.is_empty)
        await self.bands.changed.until(lambda: self.bands.is_empty)

    async def hand_over(self) -> None:
        """Before a clean stop: waits briefly for other nodes to take over what they can."""
        if self.partitions.all_handed_over:
            return
        if await self._membership.begin_leaving():
            await self.partitions.news.until(
                lambda: self.partitions.all_handed_over, _HAND_OVER_SECONDS
            )

    async def save(self) -> None:
        """For a clean stop, after `run` has ended."""
        await self.partitions.save()
        await self.bands.save()
        await self._membership.leave()

    async def close(self) -> None:
        self.partitions.close()
        await self._network.close()
        await self.mirror.store.close()
