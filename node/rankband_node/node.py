"""A rank node, with its disk, store, network and clock handed in."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path

from rankband import aio, limits
from rankband.model.map import Node
from rankband.session import Session
from rankband_coordinator.membership import Membership
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.store import Store
from rankband_coordinator.placement.failover import can_commit
from rankband_coordinator.placement.jobs import PlacementJobs
from rankband_coordinator.placement.placement_policy import holds_anything
from rankband_coordinator.reconciler import Lane, Reconciler
from rankband_coordinator.report import Problem, ProblemKind, Report
from rankband_coordinator.timing import CATCH_UP_SECONDS, HAND_OVER_SECONDS
from rankband_node import identity as names
from rankband_node.api.admin.cluster import ClusterService
from rankband_node.api.admin.leaderboards import LeaderboardService
from rankband_node.api.admin.placement import PlacementService
from rankband_node.api.admin.tokens import TokenService
from rankband_node.api.admin.usage import UsageService
from rankband_node.api.admin.verify import VerifyService
from rankband_node.api.internal.archives import ArchiveService
from rankband_node.api.internal.data import DataService
from rankband_node.api.internal.metadata import MetadataService
from rankband_node.api.internal.reads import HistogramService, ReadService
from rankband_node.archives.archivist import Archivist
from rankband_node.archives.probe import Probe
from rankband_node.archives.source import ExportSource
from rankband_node.archives.store import ArchiveStore
from rankband_node.audit.service import AuditService
from rankband_node.backups.service import BackupService, RestoreService
from rankband_node.bands.bands import Bands
from rankband_node.bands.copy import CopySource
from rankband_node.bands.publisher import Publisher
from rankband_node.capacity import Capacity
from rankband_node.clock.rules import SECOND_US, span_text
from rankband_node.clock.service import Clocks, TimeService
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.identity import Identity
from rankband_node.leagues.seating import Seating
from rankband_node.leagues.service import LeagueService, settling_jobs
from rankband_node.ledger.primary import Clock
from rankband_node.moderation.erasure.job import Eraser
from rankband_node.moderation.erasure.service import ErasureService
from rankband_node.moderation.merge.service import MergeService, merge_jobs
from rankband_node.moderation.moderator import Moderator, ReadArchive
from rankband_node.moderation.rollback.job import rollback_jobs
from rankband_node.moderation.rollback.service import RollbackService
from rankband_node.moderation.service import ModerationService
from rankband_node.peers.peers import Connect, NodeNetwork, Peers
from rankband_node.period_job import period_lane
from rankband_node.players.moves import MoveService
from rankband_node.players.profiles import ProfileService
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.attempts import AttemptService
from rankband_node.rpc.dispatch import Dispatcher
from rankband_node.rpc.usage import Usage
from rankband_node.storage.run_store import Storage
from rankband_node.teams.feeds import Feeds
from rankband_node.teams.recount import recount_jobs
from rankband_node.teams.service import TeamService
from rankband_node.upkeep import Upkeep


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
        self.metadata = metadata = MetadataCache(store)
        self.dispatcher = Dispatcher(metadata)
        self._network = NodeNetwork(address, self.dispatcher, connect, metadata)
        settings = storage.settings
        self._membership = Membership(
            metadata, Node(self.id, address, settings.zone, settings.labels, peer_address)
        )
        self.peers = peers = Peers(self.id, metadata, self._network)
        self.time = self.dispatcher.time = TimeService(
            _clocks_of(clock), metadata, peers, storage.disk, folder, identity.standalone
        )
        self.dispatcher.calls.usage = Usage(self.time.clock, settings.slow_call_seconds)
        capacity = Capacity(
            self.id, metadata, self._membership, self._memory_bytes, storage.reserve
        )
        session = Session([address], self._network, self.id)
        host = Host(self.id, storage, metadata, peers, session, self.time.clock, capacity)
        self._host = host
        self.partitions = Partitions(host, folder / names.PARTITIONS)
        self.bands = Bands(host, folder / names.BANDS)
        self._publisher = Publisher(host, self.partitions, self.bands.subscriber.take)
        self._network.before_count = self._publisher.push_to
        self.bands.before_read = partial(self._publisher.push_to, self.id)
        self._cluster = ClusterService(host, self.report)

        archive = ArchiveStore(settings.archive) if settings.archive else None
        self._archive = archive.location if archive else ""
        self._probe = Probe(self.id, metadata, archive) if archive else None
        archives = ArchiveService(host, archive, self.dispatcher.calls)
        moderator = Moderator(host, archives.entries_of)
        feeds = Feeds(host, self.partitions)
        self.dispatcher.add(archives, *self._services(archive, moderator, feeds))
        self._chores = upkeep = Upkeep(host, self.partitions, moderator)
        self._upkeep = Reconciler(metadata, [*upkeep.lanes(), *feeds.lanes()])
        self._coordinator = Reconciler(
            metadata,
            self._lanes(archive, archives.entries_of),
            lambda: self._membership.is_coordinator,
            self.time.known,
        )

    def _services(
        self, archive: ArchiveStore | None, moderator: Moderator, feeds: Feeds
    ) -> list[object]:
        """Everything that has handlers of calls."""
        host, partitions, bands = self._host, self.partitions, self.bands
        seating = Seating(host)
        data = DataService(host, partitions, bands, self.dispatcher.calls, seating, feeds)
        moderation = ModerationService(host, partitions, moderator)
        return [
            *(data, moderation, partitions, bands.subscriber),
            *(self.time, self._publisher, self._cluster),
            AttemptService(self.dispatcher, host.metadata, host.session.router),
            MetadataService(host),
            ReadService(host, partitions, bands, data),
            HistogramService(host.metadata, host.session),
            LeaderboardService(host),
            TokenService(host),
            UsageService(host, self.dispatcher.calls.usage),
            PlacementService(host),
            VerifyService(host, partitions, bands),
            RollbackService(host, moderation),
            ErasureService(host, partitions, bands),
            MergeService(host, partitions, moderator, seating),
            ProfileService(host, partitions),
            MoveService(host, partitions),
            LeagueService(host, partitions, seating.promotion),
            TeamService(host, partitions, feeds),
            AuditService(host, partitions),
            BackupService(host, partitions, archive),
            RestoreService(host, partitions, archive),
            ExportSource(partitions, host.storage.settings),
            CopySource(partitions, host.storage.settings),
        ]

    def _lanes(self, archive: ArchiveStore | None, read_archive: ReadArchive) -> list[Lane]:
        """All the work of the elected coordinator."""
        host = self._host
        placement = PlacementJobs(
            self.id,
            host.metadata,
            self._membership,
            host.peers.reports,
            self.time.best_guess_us,
            host.storage.settings.rebuild_after_seconds,
        )
        archivist = Archivist(host, archive, self._folder / names.SCRATCH) if archive else None
        eraser = Eraser(host, archivist, read_archive)
        return [
            *placement.lanes(),
            period_lane(host),
            *(
                Lane(partial(jobs, host))
                for jobs in (rollback_jobs, merge_jobs, settling_jobs, recount_jobs)
            ),
            Lane(eraser.hiding_jobs),
            Lane(eraser.scrubbing_jobs),
            *([Lane(archivist.jobs)] if archivist else []),
        ]

    def client(self) -> aio.Client:
        """A client that reaches this node without the network. It needs no closing."""
        return aio.Client([self._address], self._network, self.id)

    async def run(self) -> None:
        """Runs until it is cancelled. Any error that escapes a task ends the whole node."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.metadata.run())
            await self.metadata.changed.until(lambda: self.metadata.loaded)
            self._check_cluster()
            await self._membership.check_release()
            await self._membership.check_unique()
            tasks.create_task(self.time.run())
            tasks.create_task(self._membership.run())
            tasks.create_task(self.bands.subscriber.run())
            tasks.create_task(self._publisher.run())
            tasks.create_task(self._upkeep.run())
            tasks.create_task(self._host.capacity.run(self._used_bytes))
            with contextlib.suppress(OSError):
                await offload(lambda: self._disk.remove(self._folder / names.SCRATCH))
            tasks.create_task(self._coordinator.run())
            if self._probe:
                tasks.create_task(self._probe.run())
            if self._identity.standalone:
                await self.joined()
                await self._cluster.create(partitions=1, replicas=1, wait_for=1)
            while True:
                state = self.metadata.state
                self._check_cluster()
                if state.map:  # A handler that fails on an old map makes only its caller fetch one.
                    self._host.session.router.adopt(state.map)
                self.partitions.follow(state, tasks)
                self.bands.follow(state, tasks)
                await self.metadata.next_state(state)

    def _check_cluster(self) -> None:
        self._identity = self._identity.joined(
            self._disk, self._folder, self.metadata.state.cluster
        )

    async def joined(self) -> None:
        await self.metadata.changed.until(lambda: self._membership.has_joined)

    async def recovered(self) -> None:
        """Returns when the node has opened its files, and has caught up if it can do so soon.

        So a rolling restart can go on to the next node as soon as this one says it is ready.
        """
        await self.joined()
        await self.partitions.news.until(lambda: self.partitions.all_open)
        state = self.metadata.state
        if state.map and all(can_commit(state, partition) for partition in state.map.partitions):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.serving(), CATCH_UP_SECONDS)

    async def serving(self) -> None:
        """Returns when the cluster exists, and all that this node holds of it answers."""
        await self.metadata.changed.until(lambda: self.metadata.state.map)
        await self.joined()
        await self.partitions.news.until(lambda: self.partitions.all_settled)
        await self.bands.changed.until(lambda: self.bands.all_serving)

    def report(self, partition: int | None = None) -> Report:
        if partition is not None:
            local = self.partitions.local.get(partition)
            return Report((local.report(),) if local else (), (), ())
        found: dict[ProblemKind, Iterable[str]] = {
            "store": self.metadata.problems(),
            "partition": self.partitions.problems(),
            "band": self.bands.problems(),
            "disk": [self._host.capacity.disk_problem],
            "memory": [self._host.capacity.memory_problem],
            "upkeep": self._upkeep.problems(),
            "job": self._coordinator.problems(),
            "archive": [self._probe.trouble] if self._probe else [],
            "clock" if self.time.known() else "time": [self.time.trouble() or self._time_ahead()],
        }
        return Report(
            self.partitions.reports(),
            self.bands.reports(),
            tuple(Problem(kind, text) for kind, texts in found.items() for text in texts if text),
            self._memory_bytes,
            self._host.clock(),
            self._archive,
            self._coordinator.progress(),
            tuple(islice(self._chores.untidy(), limits.LISTED)),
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
        metadata = self.metadata
        await metadata.changed.until(
            lambda: (
                metadata.state.is_removed(self.id) and not holds_anything(metadata.state, self.id)
            )
        )
        await self.partitions.news.until(lambda: self.partitions.is_empty)
        await self.bands.changed.until(lambda: self.bands.is_empty)

    async def hand_over(self) -> None:
        """Before a clean stop: waits briefly for other nodes to take over what they can."""
        if self.partitions.all_handed_over:
            return
        if await self._membership.begin_leaving():
            await self.partitions.news.until(
                lambda: self.partitions.all_handed_over, HAND_OVER_SECONDS
            )

    async def save(self) -> None:
        """For a clean stop, after `run` has ended."""
        await self.partitions.save()
        await self.bands.save()
        await self._membership.leave()

    async def close(self) -> None:
        self.partitions.close()
        await self._network.close()
        await self.metadata.store.close()
