"""A primary's line to one follower: records as they come, and catching up by log or by copy."""

import asyncio
import json
import logging
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from rankband.concurrency.waiting import Signal
from rankband.errors import Error
from rankband.model.keys import END_OF_KEYS
from rankband_coordinator.timing import SLOW_FOLLOWER_SECONDS
from rankband_node.concurrency.timers import Watchdog
from rankband_node.host import Host
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.ledger.rows import Table
from rankband_node.replication.machine.catch_up import Fit, Progress
from rankband_node.replication.machine.in_sync import InSync, Member
from rankband_node.settings import Settings
from rankband_node.storage.sorted_set import Level, Run, View
from rankband_protos import Method, Reply, Request
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.methods import APPEND, INSTALL
from rankband_protos.internal.record_pb2 import TableEdit

log = logging.getLogger(__name__)
_FIRST_RETRY_SECONDS = 0.02
_LONGEST_RETRY_SECONDS = 1.0
_REFUSALS = {
    pb.AppendReply.RESULT_DIFFERS: Fit.DIFFER,
    pb.AppendReply.RESULT_DIVERGED: Fit.DIVERGE,
    pb.AppendReply.RESULT_FENCED: Fit.FENCE,
}


@dataclass
class Term:
    """What a primary shares with its senders during one epoch."""

    number: int
    epoch: int
    replica: LedgerReplica
    in_sync: InSync
    host: Host
    to_send: Signal = field(default_factory=Signal)  # The log has grown, or the map has changed.
    to_propose: Signal = field(default_factory=Signal)  # The rules want another in-sync set.
    committed: Signal = field(default_factory=Signal)
    heard_at: float = 0.0  # When any follower last answered.
    announced: int = 0  # A commit that the followers must be told of, even without a record.
    _committed_up_to: int = 0

    def review(self) -> None:
        """Comes after each event of the rules. It wakes only those who now have work."""
        if self.in_sync.committed > self._committed_up_to:
            self._committed_up_to = self.in_sync.committed
            self.committed.notify()
        if self.in_sync.next_set():
            self.to_propose.notify()

    async def call(self, node: str, method: Method[Request, Reply], request: Request) -> Reply:
        reply = await self.host.peers.call(node, method, request)
        self.heard_at = asyncio.get_running_loop().time()
        return reply


class Sender:
    def __init__(self, term: Term, node: str) -> None:
        self._term = term
        self._node = node
        self._wal = term.replica.wal
        self._progress = Progress(self._wal, term.in_sync)
        self._slow = Watchdog(SLOW_FOLLOWER_SECONDS, self._falter)
        # The map at its last prompt reply. A node that restarts or is lost changes the map, so
        # asking again after each change does the work of a heartbeat.
        self._checked: object = None

    async def run(self) -> NoReturn:
        term, pause = self._term, _FIRST_RETRY_SECONDS
        while True:
            await term.to_send.until(self._has_work)
            state = term.host.metadata.state
            try:
                await self._send()
                pause = _FIRST_RETRY_SECONDS
            except Error as error:
                log.debug("partition %d: %s", term.number, error)
                self._checked = None
                self._falter()
                await term.host.metadata.next_state(state, pause)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _has_work(self) -> bool:
        term = self._term
        return (
            self._progress.is_behind(term.announced)
            or self._checked is not term.host.metadata.state
        )

    def _falter(self) -> None:
        self._term.in_sync.faltered(self._node)
        self._term.review()

    async def _send(self) -> None:
        term, state, newest = self._term, self._term.host.metadata.state, self._wal.last
        records = await term.replica.records_after(self._progress.previous)
        previous = newest if records is None else self._progress.previous
        request = pb.AppendRequest(
            partition=term.number,
            epoch=term.epoch,
            previous=previous,
            committed=term.in_sync.committed,
        )
        for position, payload in records or ():
            request.records.add(position=position, payload=payload)
        reply, prompt = await self._append(request)
        member, progress = Member(self._node, reply.log), self._progress
        self._checked = None
        if reply.result == pb.AppendReply.RESULT_MATCHES:
            has_kept_up = prompt and reply.position >= newest
            self._checked = state if has_kept_up else None
            progress.matched(member, reply.position, request.committed, has_kept_up=has_kept_up)
            term.review()
            return
        needs_copy = progress.refused(member, _REFUSALS[reply.result], previous, reply.position)
        term.review()
        if needs_copy:
            progress.previous = await self._install(member)

    async def _append(self, request: pb.AppendRequest) -> tuple[pb.AppendReply, bool]:
        self._slow.start()
        try:
            reply = await self._term.call(self._node, APPEND, request)
        finally:
            is_prompt = self._slow.stop()
        return reply, is_prompt

    async def _install(self, member: Member) -> int:
        """Sends the ledger as it is now, and returns the position that the log goes on from."""
        term, ledger = self._term, self._term.replica.ledger
        log.info(
            "partition %d: copying the ledger to %s",
            term.number,
            term.host.metadata.state.name_of(self._node),
        )
        state, views = term.replica.state(), {table: ledger.view(table) for table in Table}
        request = pb.InstallRequest(
            partition=term.number, epoch=term.epoch, log=member.log, transfer=secrets.token_hex(8)
        )
        for table, view in views.items():
            for rows in _pieces(view, term.host.storage.settings):
                request.rows.CopyFrom(TableEdit(table=table, runs=rows.pack()))
                await term.call(self._node, INSTALL, request)
                request.piece += 1
        request.ClearField("rows")
        request.state = json.dumps(state)
        await term.call(self._node, INSTALL, request)
        return int(state["position"])


def _pieces(view: View, settings: Settings) -> Iterator[Level]:
    widest = max((run.keys.itemsize for run in view.runs), default=1)
    for rows in view.pieces(b"", END_OF_KEYS, settings.feed_bytes // widest + 1):
        yield Level([Run(rows, removed=False)]).rekeyed(np.copy)
