"""A primary's end of replication: it logs a record, and returns once the record has committed."""

import asyncio
import logging
from dataclasses import replace
from typing import NoReturn

from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import StoreUnavailable, Transaction
from rankband_coordinator.placement.decision import rewrite
from rankband_node.concurrency.timers import Watchdog
from rankband_node.replication.machine.in_sync import Member
from rankband_node.replication.machine.leadership import Deposed
from rankband_node.replication.sender import Sender, Term

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1
_NOTICE_SECONDS = 0.1  # How long news of a commit waits for a record to travel with.


class Replicator:
    def __init__(self, term: Term, me: Member) -> None:
        self._term = term
        self._me = me
        self._senders: dict[str, asyncio.Task[NoReturn]] = {}
        self._notice = Watchdog(_NOTICE_SECONDS, self._announce)

    async def log(self, position: int, payload: bytes) -> None:
        """Raises `OSError` if this node's disk refuses the record. Then no follower has seen it."""
        term = self._term
        is_shared = bool(self._senders)  # The followers sync their copies while this one is synced.
        await term.replica.append(position, payload, term.to_send.notify if is_shared else None)
        if self._senders and not is_shared:  # The first has begun meanwhile.
            term.to_send.notify()
        term.in_sync.stored(self._me, position)
        term.review()

    async def committed(self, position: int, seconds: float) -> bool:
        term = self._term
        if not await term.committed.until(lambda: term.in_sync.committed >= position, seconds):
            return False
        if self._senders:
            self._notice.start()
        return True

    def _announce(self) -> None:
        """News of a commit travels with the next record, or by itself if none comes soon."""
        self._term.announced = self._term.in_sync.committed
        self._term.to_send.notify()

    def why_waiting(self, position: int) -> str:
        term = self._term
        names = [term.host.metadata.state.name_of(node) for node in term.in_sync.holdouts(position)]
        cause = f"it waits for {' and '.join(names)}" if names else "too few replicas are in sync"
        return f"partition {term.number} cannot commit: {cause}"

    async def run(self) -> NoReturn:
        term = self._term
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_proposing())
            while True:
                state = term.host.metadata.state
                self._follow(state, tasks)
                await term.host.metadata.next_state(state)

    def _follow(self, state: ClusterState, tasks: asyncio.TaskGroup) -> None:
        term = self._term
        partition = state.partitions[term.number]
        leaving = set(state.live) - set(state.staying)
        self._follow_count(state)
        term.in_sync.place([node for node in partition.replicas if node not in leaving])
        followers = {*partition.replicas, *(m.node for m in term.in_sync.awaited)} - {self._me.node}
        for node in sorted(self._senders.keys() - followers):
            self._senders.pop(node).cancel()
        for node in sorted(followers - self._senders.keys()):
            self._senders[node] = tasks.create_task(Sender(term, node).run())
        term.to_send.notify()
        term.review()

    def _follow_count(self, state: ClusterState) -> None:
        if state.cluster:
            self._term.in_sync.require(state.cluster.least_in_sync)

    async def _keep_proposing(self) -> NoReturn:
        term = self._term
        while True:
            await term.to_propose.until(term.in_sync.next_set)
            try:
                await self._propose()
            except StoreUnavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _propose(self) -> None:
        term = self._term
        in_sync = None

        def decide(state: ClusterState) -> Transaction | None:
            nonlocal in_sync
            partition = state.partitions[term.number]
            if partition.epoch != term.epoch:
                raise Deposed
            self._follow_count(state)
            if not (in_sync := term.in_sync.next_set()):
                return None
            term.in_sync.proposing(in_sync)
            # A set of one must not land after the cluster has been raised to two replicas.
            same_count = Transaction(state.revisions(records.CLUSTER))
            changed = replace(partition, in_sync=dict(sorted(in_sync)))
            return rewrite(state, changed).joined(same_count)

        state = await term.host.metadata.change(f"{records.PARTITIONS}{term.number}", decide)
        if in_sync:
            if in_sync != term.in_sync.confirmed and len(term.in_sync.confirmed) > 0:
                names = ", ".join(state.name_of(member.node) for member in sorted(in_sync))
                log.info("partition %d is in sync on %s", term.number, names)
            term.in_sync.accepted(in_sync)
        term.review()
