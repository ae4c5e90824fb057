"""One spell as a partition's primary, from taking an epoch to giving way."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rankband.errors import Error
from rankband.map import Partition
from rankband.waiting import Signal
from rankband_coordinator import doubt, records
from rankband_coordinator.decision import rewrite
from rankband_coordinator.failover import can_commit, silent
from rankband_coordinator.report import PartitionReport, Report
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import LEASE_SECONDS, StoreUnavailable, Transaction
from rankband_node.host import Host
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.offload import contained
from rankband_node.replication import rules
from rankband_node.replication.replicator import Replicator
from rankband_node.replication.rules import InSync, Member
from rankband_node.replication.term import Deposed, RecordsMissing, Term
from rankband_node.storage.disk import Damaged
from rankband_node.storage.position import index_of, position_of

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1
_STUCK_SECONDS = 1.5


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
    spell = _Spell(host, number, replica, changed)

    async def watch() -> None:
        await changed.until(lambda: replaced() or spell.is_over())
        raise Deposed

    async def run() -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch())
            await spell.run(started)

    try:
        await contained(run())
    except* RecordsMissing:
        log.error(
            "partition %d: this log lacks a committed record, so it is no longer in sync", number
        )
        await replica.renounce()
    except* Deposed:
        # A backup may know of the next epoch before this node's map does.
        await changed.until(lambda: replaced() or spell.is_over(), _RETRY_SECONDS)


class _Spell:
    def __init__(self, host: Host, number: int, replica: LedgerReplica, changed: Signal) -> None:
        self._changed = changed
        self._host = host
        self._number = number
        self._replica = replica
        self._me = Member(host.node_id, replica.log_id)
        self._epoch: int | None = None
        self._better = ""

    @property
    def _partition(self) -> Partition:
        return self._host.mirror.state.partitions[self._number]

    def is_over(self) -> bool:
        return self._epoch is not None and self._partition.epoch > self._epoch

    async def run(self, started: Callable[[Primary], None]) -> None:
        host, replica = self._host, self._replica
        try:
            self._better = await self._longer_log()
        finally:
            replica.trouble = ""  # Also any that it had as a backup. A primary reports its own.
        partition = await _rewrite(host, self._number, None, self._take_epoch)
        cluster = host.mirror.state.cluster
        if partition.primary != host.node_id or not cluster:
            raise Deposed
        self._epoch = partition.epoch
        with contextlib.suppress(OSError):  # On a full disk the doubt returns at the next start.
            await replica.end_doubt()
        self._changed.notify()
        opening = position_of(partition.epoch, index_of(replica.wal.last) + 1)
        in_sync = InSync(self._me, rules.members(partition.in_sync), cluster.least_in_sync, opening)
        settings = host.storage.settings
        term = Term(
            self._number, partition.epoch, replica, in_sync, host.peers, host.mirror, settings
        )
        replicator = Replicator(term, self._me)
        primary = Primary(
            replica,
            replicator,
            partition.epoch,
            settings,
            host.clock,
            host.news,
            host.intake,
            partial(host.commits.note, self._number),
        )
        primary.learn(host.mirror.state.catalog)
        started(primary)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._give_way_if_stuck(primary, term))
            tasks.create_task(self._refuse_older_catalog(primary))
            await primary.log_opening(alone=self._is_alone)
            tasks.create_task(replicator.run())
            await primary.run()

    def _is_alone(self) -> bool:
        """It has no peer, or it commits by itself while its first ones are being built."""
        partition, cluster = self._partition, self._host.mirror.state.cluster
        is_enough = cluster is not None and cluster.least_in_sync == 1
        return not partition.has_peers(self._me.node) or (
            is_enough and list(partition.in_sync) == [self._me.node]
        )

    async def _refuse_older_catalog(self, primary: Primary) -> None:
        """It would give a new leaderboard the id, and so the entries, of one that it lacks."""
        mirror = self._host.mirror
        await self._host.news.until(lambda: primary.serving)
        logged = primary.ledger.catalog.revision
        while logged > mirror.state.catalog.revision:  # The mirror may only be late.
            try:
                state = await mirror.current(records.CATALOG)
            except StoreUnavailable:
                await asyncio.sleep(_STUCK_SECONDS)
                continue
            if logged > state.catalog.revision:
                raise Error(
                    f"the log of partition {self._number} has newer definitions than the map: "
                    "the map was restored from an older copy"
                )

    async def _longer_log(self) -> str:
        """An in-sync node that may have more records, or "" once this log may lead."""
        host, number, replica = self._host, self._number, self._replica
        pause = _RETRY_SECONDS
        while replica.in_doubt and self._me in rules.members(self._partition.in_sync):
            before, partition = host.mirror.state, self._partition
            others = [node for node in partition.in_sync if node != host.node_id]
            reports = {**await host.peers.reports(others, number), host.node_id: self._own_report()}
            state = host.mirror.state
            verdict = doubt.judge(state, partition, reports, host.node_id)
            if not verdict.awaited:
                return verdict.longer
            self._note_waiting(verdict.awaited)
            # Its peers may reach each other, though this node cannot reach them.
            unreached = [n for n in silent(before, verdict.awaited, reports) if n in state.staying]
            if unreached and pause == _STUCK_SECONDS:
                return _next_after(host.node_id, unreached)
            await asyncio.sleep(pause)
            pause = min(4 * pause, _STUCK_SECONDS)
        return ""

    def _own_report(self) -> Report:
        replica = self._replica
        mine = PartitionReport(self._number, replica.log_id, replica.wal.last, torn=replica.torn)
        return Report((mine,), (), ())

    def _note_waiting(self, awaited: Sequence[str]) -> None:
        names = " or ".join(map(self._host.mirror.state.name_of, awaited))
        cause = "this node has restarted"
        if self._replica.torn:
            cause = "its log ended in a torn or damaged record"
        trouble = f"partition {self._number} waits for the log of {names}, because {cause}"
        if trouble != self._replica.trouble:
            log.log(logging.WARNING if self._replica.torn else logging.INFO, "%s", trouble)
        self._replica.trouble = trouble

    def _take_epoch(self, state: ClusterState, partition: Partition) -> Partition:
        """Or steps aside, if this log is not the one that the map knows to be in sync."""
        if partition.epoch < self._replica.promised:
            raise Error(
                f"the map has epoch {partition.epoch} for partition {self._number}, but this node "
                f"has seen epoch {self._replica.promised}: the map was restored from an older copy"
            )
        if self._better:
            if self._better not in partition.in_sync:  # A late write has changed the set.
                raise Deposed
            return replace(partition, epoch=partition.epoch + 1, primary=self._better)
        if rules.may_lead(self._me, partition.in_sync):
            return replace(partition, epoch=partition.epoch + 1)
        if not partition.has_peers(self._me.node):
            raise Damaged(f"{self._replica.wal.newest_file} is not the log that the map knows")
        return replace(partition, epoch=partition.epoch + 1, primary="")

    async def _give_way_if_stuck(self, primary: Primary, term: Term) -> None:
        """The coordinator cannot see that a live node has lost its disk space or its peers."""
        while True:
            await self._host.news.until(lambda: primary.trouble)
            heard_at = term.heard_at
            # Backups that have died must have lost their leases, or it would give way to them.
            longer_lease = 0 if primary.refusal else self._host.mirror.lease_seconds - LEASE_SECONDS
            await asyncio.sleep(_STUCK_SECONDS + longer_lease)
            if primary.refusal or (primary.stall and term.heard_at == heard_at):
                why, hand_over = primary.trouble, partial(self._hand_over, primary)
                with contextlib.suppress(_NoSuccessor):
                    await _rewrite(self._host, self._number, self._epoch, hand_over)
                    log.warning("%s; giving way to another replica", why)
                    raise Deposed

    def _hand_over(self, primary: Primary, state: ClusterState, partition: Partition) -> Partition:
        """The trouble may have passed while etcd was away."""
        me = self._me.node
        others = [node for node in partition.in_sync if node != me and node in state.staying]
        if not (primary.trouble and others and can_commit(state, partition, without=[me])):
            raise _NoSuccessor
        return replace(partition, epoch=partition.epoch + 1, primary=_next_after(me, others))


def _next_after(me: str, others: Sequence[str]) -> str:
    """Going round in order gives each replica its turn."""
    return min(others, key=lambda node: (node < me, node))


async def step_aside(host: Host, number: int) -> None:
    """If this node is named as the primary, leaves it to the coordinator to choose another."""
    with contextlib.suppress(Deposed):
        await _rewrite(host, number, None, lambda _, p: replace(p, epoch=p.epoch + 1, primary=""))


async def _rewrite(
    host: Host,
    number: int,
    epoch: int | None,
    change: Callable[[ClusterState, Partition], Partition],
) -> Partition:
    """Changes the partition's record, if it still names this node, and returns the new one."""
    written: list[Partition] = []

    def decide(state: ClusterState) -> Transaction:
        partition = state.partitions[number]
        if partition.primary != host.node_id or epoch not in (None, partition.epoch):
            raise Deposed
        written.append(change(state, partition))
        return rewrite(state, written[-1])

    while True:
        try:
            await host.mirror.change(f"{records.PARTITIONS}{number}", decide)
        except StoreUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            return written[-1]


class _NoSuccessor(Exception):
    pass
