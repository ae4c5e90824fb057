"""A primary's line to one backup: records as they come, and catching up by log or by copy."""

import json
import logging
import secrets
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from rankband.errors import Error
from rankband.keys import END_OF_KEYS
from rankband_node.ledger.rows import Table
from rankband_node.peers.methods import APPEND, INSTALL
from rankband_node.replication.rules import Member
from rankband_node.replication.term import Deposed, RecordsMissing, Term
from rankband_node.settings import Settings
from rankband_node.sorted_set import Level, Run, View
from rankband_node.watchdog import Watchdog
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.record_pb2 import TableEdit

log = logging.getLogger(__name__)

_SLOW_SECONDS = 1.0  # A backup that takes longer is dropped from the in-sync set.
_FIRST_RETRY_SECONDS = 0.02
_LONGEST_RETRY_SECONDS = 1.0


class Sender:
    def __init__(self, term: Term, node: str) -> None:
        self._term = term
        self._node = node
        self._wal = term.replica.wal
        self._previous = self._wal.last  # Where the backup's log is thought to match this one.
        self._slow = Watchdog(_SLOW_SECONDS, self._falter)
        self._told = 0  # The commit that it knows of.
        # The map at its last prompt reply. A node that restarts or is lost changes the map, so
        # asking again after each change does the work of a heartbeat.
        self._checked: object = None

    async def run(self) -> NoReturn:
        term, pause = self._term, _FIRST_RETRY_SECONDS
        while True:
            await term.to_send.until(self._has_work)
            state = term.mirror.state
            try:
                await self._send()
                pause = _FIRST_RETRY_SECONDS
            except Error as error:
                log.debug("partition %d: %s", term.number, error)
                self._checked = None
                self._falter()
                await term.mirror.next_state(state, pause)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _has_work(self) -> bool:
        term = self._term
        is_behind = self._previous != self._wal.last or self._told < term.announced
        return is_behind or self._checked is not term.mirror.state

    def _falter(self) -> None:
        self._term.rules.faltered(self._node)
        self._term.review()

    async def _send(self) -> None:
        term, state, newest = self._term, self._term.mirror.state, self._wal.last
        records = await term.replica.records_after(self._previous)
        previous = newest if records is None else self._previous
        request = pb.AppendRequest(
            partition=term.number,
            epoch=term.epoch,
            previous=previous,
            committed=term.rules.committed,
        )
        for position, payload in records or ():
            request.records.add(position=position, payload=payload)
        reply, prompt = await self._append(request)
        member = Member(self._node, reply.log)
        if reply.result == pb.AppendReply.RESULT_FENCED:
            raise Deposed
        self._checked = None
        if reply.result == pb.AppendReply.RESULT_MATCHES:
            self._previous, self._told = reply.position, request.committed
            term.rules.stored(member, reply.position)
            if prompt and reply.position >= newest:
                self._checked = state
                term.rules.kept_up(member)
            term.review()
            return
        term.rules.identified(member)
        term.review()
        if reply.result == pb.AppendReply.RESULT_DIVERGED and member in term.rules.confirmed:
            raise RecordsMissing
        earlier = self._wal.latest_within(reply.position)
        by_log = reply.result == pb.AppendReply.RESULT_DIFFERS and earlier != self._previous
        if by_log and earlier is not None and earlier < previous:
            self._previous = earlier
        else:
            self._falter()
            self._previous = await self._install(member)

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
            term.mirror.state.name_of(self._node),
        )
        state, views = term.replica.state(), {table: ledger.view(table) for table in Table}
        request = pb.InstallRequest(
            partition=term.number, epoch=term.epoch, log=member.log, transfer=secrets.token_hex(8)
        )
        for table, view in views.items():
            for rows in _pieces(view, term.settings):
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
