"""A partition's primary: the queue of writes, and the loop that commits one record at a time."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NoReturn, Protocol, TypeVar

from rankband.concurrency.waiting import Signal
from rankband.errors import (
    Error,
    InvalidArgument,
    Moved,
    Outdated,
    Unavailable,
    Unreachable,
    quoted,
)
from rankband.model.definition import Definition
from rankband.writes.submits import SubmitRow, Verdicts
from rankband_coordinator.metadata.state import Catalog
from rankband_coordinator.timing import STALL_SECONDS
from rankband_node.concurrency.timers import Pace, Watchdog
from rankband_node.ledger.evaluate import evaluate_submits
from rankband_node.ledger.recent import Committed, Recent
from rankband_node.ledger.record import MOST_BYTES, CatalogEdit, Record, most_rows
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.ledger.submit_checks import Evidence
from rankband_node.ledger.work import Step, Turn, Work
from rankband_node.ledger.write_admission import DECISION_ENTRIES, WriteAdmission, entries_in
from rankband_node.settings import Settings
from rankband_node.storage.position import index_of, position_of

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Clock = Callable[[], int]  # Microseconds since 1970.

_HOUSEKEEPING_SECONDS = 1.0
_HUNG_SECONDS = 5.0
_CATALOG_BURST, _CATALOG_SECONDS = 20, 0.5
_SLOW_QUEUE_SECONDS = 0.25
_FRESH_SHARE = 10  # Under overload, new batches may fill a tenth of the queues.
_FEW_ROWS = 4
_GAVE_WAY = "the node is no longer the partition's primary"


class Replication(Protocol):
    async def log(self, position: int, payload: bytes) -> None: ...
    async def committed(self, position: int, seconds: float) -> bool: ...
    def why_waiting(self, position: int) -> str: ...


@dataclass(slots=True)
class _Write:
    """Either submits, which share a record with others, or a decision that gets its own."""

    definition: Definition | None  # None for a decision about no one leaderboard.
    result: asyncio.Future[Any]
    submits: list[SubmitRow]
    evidence: Evidence
    decide: Callable[[], tuple[Record | None, Any]] | None
    queued_at: float

    @property
    def rows(self) -> int:
        return len(self.submits) or 1

    @property
    def entries(self) -> int:
        return entries_in(self.definition, self.rows)


class Primary:
    def __init__(
        self,
        replica: LedgerReplica,
        replication: Replication,
        epoch: int,
        settings: Settings,
        clock: Clock,
        news: Signal,
        write_admission: WriteAdmission,
        committed: Callable[[int], None],
    ) -> None:
        """`committed` is given the position of every commit."""
        self._committed = committed
        self.replica = replica
        self.ledger = replica.ledger
        self.epoch = epoch
        self.recent = Recent(self.ledger.position)
        self.serving = False  # Its whole log is committed and applied.
        self.refusal = ""  # Why the disk refused the last write, until it takes one.
        self.stall = ""  # Why the record in flight is not committing.
        self._replication = replication
        self._opening = 0
        self._alone: Callable[[], bool] = lambda: True
        self._settings = settings
        self._clock = clock
        self._news = news
        self._catalog = self.ledger.catalog
        self._queue: deque[_Write] = deque()
        self._in_flight: list[_Write] = []
        self._taken_entries = 0
        self._hung = Watchdog(_HUNG_SECONDS, self._disk_hangs)
        self._write_admission = write_admission
        self._changed = Signal()
        self._awaited_revision = 0  # Of the catalog, by a barrier.
        self._loop = asyncio.get_running_loop()
        # Unless a write or a barrier waits, a flood of changes shares records, and their fsyncs.
        self._catalog_pace = Pace(_CATALOG_BURST, _CATALOG_SECONDS, self._changed.notify)

    @property
    def trouble(self) -> str:
        return self.refusal or self.stall

    def learn(self, catalog: Catalog) -> None:
        """The catalog goes into the log before the next write is evaluated."""
        if catalog.revision > self._catalog.revision:
            self._catalog = catalog
            self._changed.notify()

    async def submit(
        self, definition: Definition, submits: list[SubmitRow], evidence: Evidence
    ) -> Verdicts:
        """Takes more than one record if the rows might not fit in one."""
        self.check_room()
        if len(submits) <= (step := most_rows(definition)):
            whole: Verdicts = await self._enqueue(definition, submits, evidence)
            return whole
        verdicts = Verdicts()
        for start in range(0, len(submits), step):
            try:
                verdicts.extend(
                    await self._enqueue(definition, submits[start : start + step], evidence)
                )
            except Error as error:
                raise Unreachable(f"only a part was applied: {error}") if start else error from None
        return verdicts

    async def barrier(self, revision: int) -> None:
        """Returns once the catalog of this revision, or a later one, has been committed."""
        self._awaited_revision = max(self._awaited_revision, revision)
        self._changed.notify()
        await self._news.until(
            lambda: self.ledger.catalog.revision >= revision or not self.serving, STALL_SECONDS
        )
        if self.ledger.catalog.revision < revision:
            raise Moved(self.trouble or "the partition has not logged the definition yet")

    async def decide(
        self, definition: Definition | None, decide: Callable[[], tuple[Record | None, Result]]
    ) -> Result:
        """Calls `decide` in its turn among the submits, and commits the record that it returns."""
        self.check_room()
        result: Result = await self._enqueue(definition, [], Evidence(), decide)
        return result

    async def perform(self, work: Work[Result]) -> Result:
        """Overload never refuses it: just then history must be forgotten, and bots banned."""
        answer = None
        try:
            while self.serving:
                async with self._write_admission.slice():
                    try:
                        step = work.send(answer)
                    except StopIteration as end:
                        result: Result = end.value
                        return result
                answer = step and await self._enqueue(
                    None, [], Evidence(), partial(self._in_turn, step)
                )
            raise Unreachable(_GAVE_WAY)
        finally:
            work.close()

    def _in_turn(self, step: Step) -> tuple[Record | None, Any]:
        answer = step(turn := Turn(self.ledger, self._clock()))
        return turn.record(), answer

    def check_room(self) -> None:
        """A partition with no queue takes a write anyway, so that others cannot starve it."""
        if self._queue and self._write_admission.queued_entries >= self._settings.queue_entries:
            raise self._write_admission.refusal()

    def check_room_to_begin(self, rows: int) -> None:
        """For a batch that no partition has taken a part of. Under overload it is refused early.

        Otherwise every batch would get some of its parts in, and none all.
        """
        write_admission, queue = self._write_admission, self._queue
        if (
            write_admission.queued_entries + write_admission.taken_entries
        ) * _FRESH_SHARE >= self._settings.queue_entries:
            is_slow = queue and self._loop.time() - queue[0].queued_at > _SLOW_QUEUE_SECONDS
            if is_slow or (write_admission.is_overloaded and (queue or rows > _FEW_ROWS)):
                raise write_admission.refusal()

    def _enqueue(
        self,
        definition: Definition | None,
        submits: list[SubmitRow],
        evidence: Evidence,
        decide: Callable[[], tuple[Record | None, Any]] | None = None,
    ) -> asyncio.Future[Any]:
        if self.stall or not self.serving:
            raise Moved(self.stall or _GAVE_WAY)
        write = _Write(
            definition, self._loop.create_future(), submits, evidence, decide, self._loop.time()
        )
        self._queue.append(write)
        self._write_admission.queued_entries += write.entries
        self._changed.notify()
        return write.result

    async def run(self) -> None:
        """Comes after `log_opening`."""
        if self._opening:
            await self._wait_for_commit(self._opening)
        self.replica.commit(self.replica.wal.last)
        await self.replica.caught_up()
        self.recent, self.serving = Recent(self.ledger.position), True
        self._committed(self.ledger.position)
        self._news.notify()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_committing())
                tasks.create_task(self._keep_trimming())
        finally:
            self.serving = False
            self._turn_away(_GAVE_WAY)

    async def _keep_committing(self) -> NoReturn:
        while True:
            # Only a write shows that a full disk has room, so a new catalog is tried now and then.
            await self._changed.until(
                lambda: self._queue or (self._catalog_is_due() and not self.refusal),
                _HOUSEKEEPING_SECONDS if self.refusal else None,
            )
            self._in_flight = writes = self._take()
            try:
                if self.replica.run_store.is_behind and not await self.replica.run_store.has_room():
                    raise _Refused(self.replica.run_store.trouble)
                if self._catalog_is_new():
                    await self._log_catalog()
                await self._carry_out([write for write in writes if self._is_current(write)])
            except _Refused as refusal:
                self._note(str(refusal))
                # With peers this node will give way, so the callers should keep trying.
                _fail(writes, (Unavailable if self._alone() else Moved)(self.refusal))
            except _TooLarge:
                _fail(writes, InvalidArgument(f"the change would take over {MOST_BYTES:,} bytes"))
            finally:
                self._count_out()

    def _count_out(self) -> None:
        """The writes in flight are no longer part of the node's load."""
        self._write_admission.taken_entries -= self._taken_entries
        self._taken_entries = 0

    def _catalog_is_new(self) -> bool:
        """The last primary may have logged pieces of a catalog that this node has yet to see."""
        logged = self.ledger.catalog
        return self._catalog.revision >= max(logged.revision + 1, logged.toward)

    def _catalog_is_due(self) -> bool:
        is_awaited = self._awaited_revision > self.ledger.catalog.revision
        return self._catalog_is_new() and (is_awaited or self._catalog_pace.allows)

    async def _log_catalog(self) -> None:
        catalog = self._catalog
        self._catalog_pace.spend()
        while self.ledger.catalog.revision < catalog.revision:
            edit = CatalogEdit.between(self.ledger.catalog, catalog)
            times_us = (definition.timeline.as_of_us for definition in edit.defined)
            await self._commit(Record(max([self.ledger.time_us, *times_us]), catalog=edit))

    def _take(self) -> list[_Write]:
        writes: list[_Write] = []
        room = 1.0
        while self._queue:
            write = self._queue[0]
            fitting = most_rows(write.definition) if write.definition else 1
            share = write.rows / min(self._settings.batch_rows, fitting)
            if writes and (write.decide or writes[0].decide or share > room + 1e-9):
                break
            writes.append(self._queue.popleft())
            room -= share
            self._taken_entries += write.entries
        self._write_admission.queued_entries -= self._taken_entries
        self._write_admission.taken_entries += self._taken_entries
        return writes

    def _is_current(self, write: _Write) -> bool:
        if (
            write.definition
            and (logged := self.ledger.catalog.by_id.get(write.definition.id))
            is not write.definition
            and logged != write.definition
        ):
            _fail([write], Outdated(f"leaderboard {quoted(write.definition.name)} has changed"))
        return not write.result.done()

    async def _carry_out(self, writes: list[_Write]) -> None:
        if not writes:
            return
        entries = DECISION_ENTRIES if writes[0].decide else sum(write.entries for write in writes)
        try:
            if turn := self._write_admission.turn(entries):
                async with turn:
                    record, results = self._evaluate(writes)
            else:
                record, results = self._evaluate(writes)
        except Error as error:
            _fail(writes, error)
            return
        except Exception:  # Nothing has changed, and the next primary would fail in the same way.
            log.exception("a write could not be evaluated")
            _fail(writes, Error("the node could not handle the request; its log says why"))
            return
        if record:
            await self._commit(record)
        for write, result in results:
            if not write.result.done():
                write.result.set_result(result)

    def _evaluate(self, writes: list[_Write]) -> tuple[Record | None, list[tuple[_Write, Any]]]:
        if decide := writes[0].decide:
            record, result = decide()
            return record, [(writes[0], result)]
        if len(writes) == 1 and (definition := (write := writes[0]).definition):
            batch = definition, write.submits, write.evidence
            record, verdicts = evaluate_submits(self.ledger, [batch], self._clock())
            return record, [(write, verdicts[0])]
        groups: dict[Definition, list[_Write]] = {}
        for write in writes:
            if write.definition:
                groups.setdefault(write.definition, []).append(write)
        batches = [
            (d, list(chain(*(w.submits for w in g))), Evidence.joined([w.evidence for w in g]))
            for d, g in groups.items()
        ]
        record, verdicts = evaluate_submits(self.ledger, batches, self._clock())
        results = []
        for group, evaluated in zip(groups.values(), verdicts, strict=True):
            start = 0
            for write in group:
                results.append((write, evaluated.part(start, write.rows)))
                start += write.rows
        return record, results

    async def _commit(self, record: Record) -> None:
        position, size = await self._log(record)
        await self._wait_for_commit(position)
        self.replica.apply(position, record, size)
        self.recent.add(Committed.of(position, record, self._loop.time()))
        self._committed(position)
        if record.catalog:
            self._news.notify()

    async def _log(self, record: Record) -> tuple[int, int]:
        wal, payload = self.replica.wal, record.encode(self._clock())
        position = position_of(self.epoch, index_of(wal.last) + 1)
        if len(payload) > MOST_BYTES:
            raise _TooLarge
        self._hung.start()
        try:
            await self._replication.log(position, payload)
        except OSError as error:
            raise _Refused(f"cannot write to {wal.newest_file}: {error.strerror}") from None
        finally:
            self._hung.stop()
            self.stall = ""
        self.refusal = ""
        return position, len(payload)

    def _disk_hangs(self) -> None:
        self.stall = f"a write to {self.replica.wal.newest_file} has hung for {_HUNG_SECONDS:g} s"
        self._note(self.stall)
        self._turn_away(self.stall)

    async def _wait_for_commit(self, position: int) -> None:
        """A record that is in the log cannot be taken back, but its callers need not wait."""
        while not await self._replication.committed(position, STALL_SECONDS):
            self.stall = self._replication.why_waiting(position)
            self._news.notify()
            self._turn_away(self.stall)
        self.stall = ""

    def _turn_away(self, why: str) -> None:
        _fail(self._in_flight, Unreachable(why))
        self._count_out()
        _fail(list(self._queue), Moved(why))
        self._write_admission.queued_entries -= sum(write.entries for write in self._queue)
        self._queue.clear()

    async def log_opening(self, *, alone: Callable[[], bool]) -> None:
        """Starts the epoch with an empty record. When that commits, so has the whole log.

        A replica that is `alone` has nothing to agree on, so a full disk does not stop its reads.
        """
        self._alone = alone
        while True:
            try:
                self._opening, _ = await self._log(Record(0))
            except _Refused as refusal:
                self._note(str(refusal))
            if self._opening or alone():
                return
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)

    def _note(self, refusal: str) -> None:
        if refusal != self.refusal:
            log.error("%s; refusing writes until that changes", refusal)
        self.refusal = refusal
        self._news.notify()

    async def _keep_trimming(self) -> NoReturn:
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            self.recent.trim(asyncio.get_running_loop().time() - self._settings.undo_seconds)


class _TooLarge(Exception):
    """No follower could be sent this record."""


class _Refused(Exception):
    """The disk did not take a record."""


def _fail(writes: list[_Write], error: Error) -> None:
    for write in writes:
        if not write.result.done():
            write.result.set_exception(error)
