"""One term as a partition's primary, from taking an epoch to giving way."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from functools import partial

from rankband.concurrency.waiting import Signal
from rankband.errors import Error
from rankband.model.map import Partition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import StoreUnavailable, Transaction
from rankband_coordinator.placement.decision import rewrite
from rankband_coordinator.report import PartitionReport, Report
from rankband_coordinator.tasks import contained
from rankband_coordinator.timing import STUCK_SECONDS
from rankband_node.host import Host
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.replication.machine import leadership
from rankband_node.replication.machine.catch_up import RecordsMissing
from rankband_node.replication.machine.in_sync import InSync, Member, members
from rankband_node.replication.machine.leadership import Deposed, Fault, WrongLog
from rankband_node.replication.machine.recovery import Comparison
from rankband_node.replication.replicator import Replicator
from rankband_node.replication.sender import Term
from rankband_node.storage.disk import Damaged
from rankband_node.storage.position import index_of, position_of

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1


async def lead(
    host: Host,
    number: int,
    replica: LedgerReplica,
    started: Callable[[Primary], None],
    replaced: Callable[[], bool],
    changed: Signal,
) -> None:
    """Returns when `replaced` holds, or when the node has to start as primary anew.

    `changed` is notified when the map changes, or another primary calls.
    """
    term = PrimaryTerm(host, number, replica, changed)

    async def watch() -> None:
        await changed.until(lambda: replaced() or term.is_over())
        raise Deposed

    async def run() -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch())
            await term.run(started)

    try:
        await contained(run())
    except* RecordsMissing:
        log.error(
            "partition %d: this log lacks a committed record, so it is no longer in sync", number
        )
        await replica.renounce()
    except* Deposed:
        # A follower may know of the next epoch before this node's map does.
        await changed.until(lambda: replaced() or term.is_over(), _RETRY_SECONDS)


class PrimaryTerm:
    def __init__(self, host: Host, number: int, replica: LedgerReplica, changed: Signal) -> None:
        self._changed = changed
        self._host = host
        self._number = number
        self._replica = replica
        self._me = Member(host.node_id, replica.log_id)
        self._epoch: int | None = None

    @property
    def _partition(self) -> Partition:
        return self._host.metadata.state.partitions[self._number]

    def is_over(self) -> bool:
        return self._epoch is not None and self._partition.epoch > self._epoch

    async def run(self, started: Callable[[Primary], None]) -> None:
        host, replica = self._host, self._replica
        try:
            successor = await self._successor()
        finally:
            replica.trouble = ""  # Also any that it had as a follower. A primary reports its own.

        def take_lead(_: ClusterState, partition: Partition) -> Partition:
            return leadership.take_lead(partition, self._me, replica.promised, successor)

        try:
            partition = await _rewrite(host, self._number, None, take_lead)
        except WrongLog:
            raise Damaged(f"{replica.wal.newest_file} is not the log that the map knows") from None
        cluster = host.metadata.state.cluster
        if not (partition and partition.primary == host.node_id and cluster):
            raise Deposed
        self._epoch = partition.epoch
        with contextlib.suppress(OSError):  # On a full disk the doubt returns at the next start.
            await replica.end_doubt()
        self._changed.notify()
        opening = position_of(partition.epoch, index_of(replica.wal.last) + 1)
        in_sync = InSync(self._me, members(partition.in_sync), cluster.least_in_sync, opening)
        term = Term(self._number, partition.epoch, replica, in_sync, host)
        replicator = Replicator(term, self._me)
        primary = Primary(
            replica,
            replicator,
            partition.epoch,
            host.storage.settings,
            host.clock,
            host.news,
            host.write_admission,
            partial(host.commits.note, self._number),
        )
        primary.learn(host.metadata.state.catalog)
        started(primary)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._give_way_if_stuck(primary, term))
            tasks.create_task(self._refuse_older_catalog(primary))
            await primary.log_opening(alone=self._is_alone)
            tasks.create_task(replicator.run())
            await primary.run()

    def _is_alone(self) -> bool:
        return leadership.commits_alone(self._host.metadata.state, self._partition, self._me.node)

    async def _refuse_older_catalog(self, primary: Primary) -> None:
        """An older catalog would give a new leaderboard the id, and entries, of one it lacks."""
        metadata = self._host.metadata
        await self._host.news.until(lambda: primary.serving)
        logged = primary.ledger.catalog.revision
        while logged > metadata.state.catalog.revision:  # The cached metadata may only be late.
            try:
                state = await metadata.current(records.CATALOG)
            except StoreUnavailable:
                await asyncio.sleep(STUCK_SECONDS)
                continue
            if logged > state.catalog.revision:
                raise Error(
                    f"the log of partition {self._number} has newer definitions than the map: "
                    "the map was restored from an older copy"
                )

    async def _successor(self) -> str:
        """An in-sync node that may have more records, or "" once this log may lead."""
        host, comparison = self._host, Comparison(self._host.node_id)
        while self._replica.in_doubt and self._me in members(self._partition.in_sync):
            before, partition = host.metadata.state, self._partition
            others = [node for node in partition.in_sync if node != host.node_id]
            reports = await host.peers.reports(others, self._number)
            reports = {**reports, host.node_id: self._own_report()}
            verdict = comparison.heard(partition, reports, before, host.metadata.state)
            if not verdict.awaited:
                return verdict.successor
            self._note_waiting(verdict.awaited)
            await asyncio.sleep(verdict.pause_seconds)
        return ""

    def _own_report(self) -> Report:
        replica = self._replica
        mine = PartitionReport(self._number, replica.log_id, replica.wal.last, torn=replica.torn)
        return Report((mine,), (), ())

    def _note_waiting(self, awaited: Sequence[str]) -> None:
        names = " or ".join(map(self._host.metadata.state.name_of, awaited))
        cause = "this node has restarted"
        if self._replica.torn:
            cause = "its log ended in a torn or damaged record"
        trouble = f"partition {self._number} waits for the log of {names}, because {cause}"
        if trouble != self._replica.trouble:
            log.log(logging.WARNING if self._replica.torn else logging.INFO, "%s", trouble)
        self._replica.trouble = trouble

    async def _give_way_if_stuck(self, primary: Primary, term: Term) -> None:
        host = self._host

        def fault() -> Fault | None:
            return Fault.DISK if primary.refusal else Fault.STALL if primary.stall else None

        def give_way(state: ClusterState, partition: Partition) -> Partition | None:
            """The fault may have passed while etcd was away."""
            return leadership.give_way(state, partition, host.node_id) if fault() else None

        while True:
            await host.news.until(fault)
            heard_at = term.heard_at
            await asyncio.sleep(leadership.patience_seconds(fault(), host.metadata.lease_seconds))
            if leadership.is_stuck(fault(), has_heard_a_follower=term.heard_at != heard_at):
                why = primary.trouble
                if await _rewrite(host, self._number, self._epoch, give_way):
                    log.warning("%s; giving way to another replica", why)
                    raise Deposed


async def step_aside(host: Host, number: int) -> None:
    """If this node is named as the primary, leaves it to the coordinator to choose another."""
    with contextlib.suppress(Deposed):
        await _rewrite(host, number, None, lambda _, p: leadership.step_aside(p))


async def _rewrite(
    host: Host,
    number: int,
    epoch: int | None,
    change: Callable[[ClusterState, Partition], Partition | None],
) -> Partition | None:
    """Changes the partition's record, if it still names this node, and returns the new one."""
    written: Partition | None = None

    def decide(state: ClusterState) -> Transaction | None:
        nonlocal written
        partition = state.partitions[number]
        if partition.primary != host.node_id or epoch not in (None, partition.epoch):
            raise Deposed
        written = change(state, partition)
        return rewrite(state, written) if written else None

    while True:
        try:
            await host.metadata.change(f"{records.PARTITIONS}{number}", decide)
        except StoreUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            return written
