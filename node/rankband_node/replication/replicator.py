"""A primary's end of replication: it logs a record, and returns once the record has committed."""

import asyncio
import logging
from dataclasses import replace
from typing import NoReturn

from rankband_coordinator import records
from rankband_coordinator.decision import rewrite
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import StoreUnavailable, Transaction
from rankband_node.replication.rules import Member
from rankband_node.replication.sender import Sender
from rankband_node.replication.term import Deposed, Term
from rankband_node.watchdog import Watchdog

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
        """Raises `OSError` if this node's disk refuses the record. Then no backup has seen it."""
        term = self._term
        is_shared = bool(self._senders)  # The backups sync their copies while this one is synced.
        await term.replica.append(position, payload, term.to_send.notify if is_shared else None)
        if self._senders and not is_shared:  # The first has begun meanwhile.
            term.to_send.notify()
        term.rules.stored(self._me, position)
        term.review()

    async def committed(self, position: int, seconds: float) -> bool:
        term = self._term
        if not await term.committed.until(lambda: term.rules.committed >= position, seconds):
            return False
        if self._senders:
            self._notice.start()
        return True

    def _announce(self) -> None:
        """News of a commit travels with the next record, or by itself if none comes soon."""
        self._term.announced = self._term.rules.committed
        self._term.to_send.notify()

    def why_waiting(self, position: int) -> str:
        term = self._term
        names = [term.mirror.state.name_of(node) for node in term.rules.holdouts(position)]
        cause = f"it waits for {' and '.join(names)}" if names else "too few replicas are in sync"
        return f"partition {term.number} cannot commit: {cause}"

    async def run(self) -> NoReturn:
        term = self._term
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_proposing())
            while True:
                state = term.mirror.state
                self._follow(state, tasks)
                await term.mirror.next_state(state)

    def _follow(self, state: ClusterState, tasks: asyncio.TaskGroup) -> None:
        term = self._term
        partition = state.partitions[term.number]
        leaving = set(state.live) - set(state.staying)
        self._follow_count(state)
        term.rules.place([node for node in partition.replicas if node not in leaving])
        backups = {*partition.replicas, *(m.node for m in term.rules.awaited)} - {self._me.node}
        for node in sorted(self._senders.keys() - backups):
            self._senders.pop(node).cancel()
        for node in sorted(backups - self._senders.keys()):
            self._senders[node] = tasks.create_task(Sender(term, node).run())
        term.to_send.notify()
        term.review()

    def _follow_count(self, state: ClusterState) -> None:
        if state.cluster:
            self._term.rules.require(state.cluster.least_in_sync)

    async def _keep_proposing(self) -> NoReturn:
        term = self._term
        while True:
            await term.to_propose.until(term.rules.next_set)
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
            if not (in_sync := term.rules.next_set()):
                return None
            term.rules.proposing(in_sync)
            # A set of one must not land after the cluster has been raised to two replicas.
            same_count = Transaction(state.revisions(records.CLUSTER))
            changed = replace(partition, in_sync=dict(sorted(in_sync)))
            return rewrite(state, changed).joined(same_count)

        state = await term.mirror.change(f"{records.PARTITIONS}{term.number}", decide)
        if in_sync:
            if in_sync != term.rules.confirmed and len(term.rules.confirmed) > 0:
                names = ", ".join(state.name_of(member.node) for member in sorted(in_sync))
                log.info("partition %d is in sync on %s", term.number, names)
            term.rules.accepted(in_sync)
        term.review()
