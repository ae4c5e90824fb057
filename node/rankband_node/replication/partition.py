"""One partition on this node: its replica, in the role that the map gives it."""

import asyncio
import contextlib
import logging
from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from rankband.concurrency.waiting import Signal
from rankband.errors import Busy, Retry
from rankband.model.map import Partition
from rankband_coordinator.report import PartitionReport
from rankband_coordinator.tasks import contained, first_cause
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.held import held_periods
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.ledger.rows import Table
from rankband_node.replication.follower import Incoming, take_records
from rankband_node.replication.lead import lead, step_aside
from rankband_node.replication.machine import catch_up, recovery
from rankband_node.storage.disk import Damaged, discard
from rankband_node.storage.position import index_of
from rankband_node.storage.wal import Wal
from rankband_protos.internal import peer_pb2 as pb

log = logging.getLogger(__name__)

INCOMING = ".incoming"
DAMAGED = ".damaged"

_RETRY_SECONDS = 1.0

Request = pb.AppendRequest | pb.InstallRequest


class _Installed(Exception):
    """A whole new replica is waiting in the incoming folder."""


@dataclass
class _Call:
    request: Request
    reply: asyncio.Future[pb.AppendReply]


class LocalPartition:
    """One task does all that touches the log, so a primary and a follower never overlap."""

    def __init__(self, host: Host, number: int, folder: Path) -> None:
        self._host = host
        self._number = number
        self._folder = folder
        self._disk = host.storage.disk
        self._calls: deque[_Call] = deque()
        self._heard_epoch = 0  # From other primaries. The map may not show it yet.
        self._incoming: tuple[Incoming, asyncio.Task[NoReturn]] | None = None
        self._opening_trouble = ""
        self.changed = Signal()  # The map has changed, or a primary has called.
        self.replica: LedgerReplica | None = None
        self.primary: Primary | None = None  # Set from when it starts to lead.

    @property
    def _record(self) -> Partition:
        return self._host.metadata.state.partitions[self._number]

    @property
    def is_named_primary(self) -> bool:
        return (
            self._record.primary == self._host.node_id and self._record.epoch >= self._heard_epoch
        )

    async def call(self, request: Request) -> pb.AppendReply:
        """Takes a request from a primary. Only an append has a reply worth reading."""
        if not self.replica:
            raise Busy(f"partition {self._number} is being opened")
        known = max(self.replica.promised, self._record.epoch if self.is_named_primary else 0)
        if catch_up.is_fenced(request.epoch, known):
            return self._fenced(request)
        call = _Call(request, asyncio.get_running_loop().create_future())
        self._calls.append(call)
        self._heard_epoch = max(self._heard_epoch, request.epoch)
        self.changed.notify()
        return await call.reply

    def _fenced(self, request: Request) -> pb.AppendReply:
        if isinstance(request, pb.InstallRequest):
            raise Busy("the partition has a later primary")
        return pb.AppendReply(result=pb.AppendReply.RESULT_FENCED)

    async def run(self) -> NoReturn:
        while True:
            has_peers = self._record.has_peers(self._host.node_id)
            try:
                await contained(self._serve(await self._open(has_peers)))
            except* _Installed:
                await offload(
                    lambda: self._replace(self._folder.with_suffix(INCOMING), self._folder)
                )
            except* Damaged as damage:
                if not self._record.has_peers(self._host.node_id):
                    raise
                aside = self._folder.with_suffix(DAMAGED)
                log.error(
                    "%s; moving the replica to %s, to rebuild it from a peer",
                    first_cause(damage),
                    aside,
                )
                await offload(
                    lambda: self._replace(self._folder, self._folder.with_suffix(DAMAGED))
                )
            finally:
                self._fail_calls()

    async def _open(self, has_peers: bool) -> LedgerReplica:
        expected = self._record.in_sync.get(self._host.node_id)
        if expected and not has_peers and not Wal.exists(self._disk, self._folder):
            raise Damaged(f"the log of partition {self._number} is missing from {self._folder}")
        await offload(lambda: self._disk.remove(self._folder.with_suffix(INCOMING)))
        while True:
            checked = has_peers and recovery.can_be_checked(self._record, self._host.node_id)
            try:
                self.replica = await offload(
                    partial(LedgerReplica, self._host.storage, self._folder, checked)
                )
            except OSError as error:
                if not has_peers:
                    raise
                self._opening_trouble = f"cannot open {self._folder}: {error.strerror}"
                await step_aside(self._host, self._number)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._opening_trouble = ""
                self._host.news.notify()
                return self.replica

    def _replace(self, source: Path, target: Path) -> None:
        """A crash in between leaves no replica, and the node then starts a new one."""
        if self.replica:
            self.replica.close()
        self.replica = None
        discard(self._disk, target)
        self._disk.rename(source, target)
        self._disk.sync(target.parent)

    async def _serve(self, replica: LedgerReplica) -> NoReturn:
        self._incoming = None
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(replica.run())
            while True:
                await self.changed.until(lambda: self._calls or self.is_named_primary)
                if self._calls:
                    await self._answer(replica, self._calls[0], tasks)
                    self._calls.popleft()
                else:
                    await self._lead(replica)

    async def _lead(self, replica: LedgerReplica) -> None:
        def started(primary: Primary) -> None:
            self.primary = primary

        try:
            await lead(
                self._host,
                self._number,
                replica,
                started,
                lambda: not self.is_named_primary,
                self.changed,
            )
        finally:
            self.primary = None
            self._host.news.notify()

    async def _answer(self, replica: LedgerReplica, call: _Call, tasks: asyncio.TaskGroup) -> None:
        request, installed, was_in_doubt = call.request, False, replica.in_doubt
        outcome: pb.AppendReply | Retry = pb.AppendReply()
        try:
            if catch_up.is_fenced(request.epoch, replica.promised):
                outcome = self._fenced(request)
            elif isinstance(request, pb.AppendRequest):
                outcome = await take_records(replica, request)
            else:
                installed = await self._install(replica, request, tasks)
            replica.trouble = ""
        except Retry as error:
            outcome = error
        except OSError as error:
            replica.trouble = f"cannot write to {self._folder}: {error.strerror}"
            outcome = Busy(replica.trouble)
        with contextlib.suppress(asyncio.InvalidStateError):  # The primary has stopped waiting.
            if isinstance(outcome, Retry):
                call.reply.set_exception(outcome)
            else:
                call.reply.set_result(outcome)
        if was_in_doubt:
            self._host.news.notify()
        if installed:
            raise _Installed

    async def _install(
        self, replica: LedgerReplica, request: pb.InstallRequest, tasks: asyncio.TaskGroup
    ) -> bool:
        await replica.promise(request.epoch)
        if request.log != replica.log_id:
            raise Busy("the log that was to be replaced is gone")
        if request.piece == 0:
            if self._incoming:
                self._incoming[1].cancel()
                await asyncio.wait([self._incoming[1]])
            self._incoming, folder = None, self._folder.with_suffix(INCOMING)
            incoming = await offload(lambda: Incoming(self._host.storage, folder, request.transfer))
            self._incoming = incoming, tasks.create_task(incoming.run_store.keep_merging())
        if not self._incoming:
            raise Busy("the node restarted while the ledger was being copied")
        return await self._incoming[0].take(request)

    def _fail_calls(self) -> None:
        while self._calls:
            if not (reply := self._calls.popleft().reply).done():
                reply.set_exception(Busy(f"partition {self._number} is being opened again"))

    @property
    def is_settled(self) -> bool:
        """The replica is in sync beyond doubt, and serves if it is the primary."""
        is_sure = self._is_in_sync and self.replica and not self.replica.in_doubt
        return bool(
            is_sure and (not self.is_named_primary or (self.primary and self.primary.serving))
        )

    @property
    def _is_in_sync(self) -> bool:
        log_id = self._record.in_sync.get(self._host.node_id)
        return self.replica is not None and self.replica.log_id == log_id

    @property
    def nbytes(self) -> int:
        """The memory that its entries take."""
        if not self.replica:
            return 0
        run_store = self._incoming[0].run_store if self._incoming else self.replica.run_store
        return sum(run_store.sets[table].nbytes for table in (Table.ENTRIES, Table.EXTRAS))

    def report(self) -> PartitionReport:
        if not self.replica:
            return PartitionReport(self._number)
        last, serving = self.replica.wal.last, bool(self.primary and self.primary.serving)
        ledger = self.replica.ledger
        return PartitionReport(
            self._number,
            self.replica.log_id,
            last,
            index_of(last),
            serving,
            ledger.position,
            self.nbytes,
            [prefix.hex() for prefix in held_periods(ledger)] if serving else (),
            self.replica.torn,
        )

    def problems(self) -> list[str]:
        troubles = [self._opening_trouble, self.primary.trouble if self.primary else ""]
        if replica := self.replica:
            troubles += [replica.trouble, replica.run_store.trouble]
            if replica.in_doubt and self._is_in_sync and not replica.trouble:
                troubles.append(f"partition {self._number} has not compared its log with a peer's")
        return troubles
