"""A partition's primary: the queue of writes, and the loop that commits one record at a time."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NoReturn, TypeVar

from rankband.definition import Definition
from rankband.errors import Busy, Error, Outdated, Unavailable, Unreachable, quoted
from rankband.waiting import Signal
from rankband.wire.submits import Row, Verdicts
from rankband_coordinator.state import Catalog
from rankband_node.ledger.forget import forget_some, pass_number
from rankband_node.ledger.judge import judge_removal, judge_submits
from rankband_node.ledger.recent import Committed, Recent
from rankband_node.ledger.record import CatalogEdit, Record
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.settings import Settings
from rankband_node.storage.position import index_of, position_of

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Clock = Callable[[], int]  # Microseconds since 1970.

_HOUSEKEEPING_SECONDS = 1.0


@dataclass(slots=True)
class _Write:
    """Either submits, which share a record with others, or a decision that gets its own."""

    definition: Definition
    result: asyncio.Future[Any]
    submits: list[Row]
    decide: Callable[[], tuple[Record | None, Any]] | None = None

    @property
    def rows(self) -> int:
        return len(self.submits) or 1


class Primary:
    def __init__(
        self, replica: LedgerReplica, epoch: int, settings: Settings, clock: Clock, news: Signal
    ) -> None:
        """`news` is notified of every commit."""
        self.replica = replica
        self.ledger = replica.ledger
        self.epoch = epoch
        self.recent = Recent(self.ledger.position)
        self.trouble = ""  # Why the last write failed, until one succeeds.
        self._settings = settings
        self._clock = clock
        self._news = news
        self._catalog = self.ledger.catalog
        self._queue: deque[_Write] = deque()
        self._in_flight: list[_Write] = []
        self._queued_rows = 0
        self._stopped = False
        self._changed = Signal()

    def learn(self, catalog: Catalog) -> None:
        """The catalog goes into the log before the next write is judged."""
        if catalog.revision > self._catalog.revision:
            self._catalog = catalog
            self._changed.notify()

    async def submit(self, definition: Definition, submits: list[Row]) -> Verdicts:
        verdicts: Verdicts = await self._enqueue(definition, submits)
        return verdicts

    async def remove(self, definition: Definition, player: bytes, request_id: bytes) -> bool:
        return await self._decide(
            definition,
            lambda: judge_removal(self.ledger, definition, player, request_id, self._clock()),
        )

    async def _decide(
        self, definition: Definition, decide: Callable[[], tuple[Record | None, Result]]
    ) -> Result:
        result: Result = await self._enqueue(definition, [], decide)
        return result

    def _enqueue(
        self,
        definition: Definition,
        submits: list[Row],
        decide: Callable[[], tuple[Record | None, Any]] | None = None,
    ) -> asyncio.Future[Any]:
        if self._stopped:
            raise Busy("the node is stopping")
        if self._queued_rows >= self._settings.queue_rows:
            raise Busy(f"the node is overloaded: {self._queued_rows:,} submits are waiting")
        write = _Write(definition, asyncio.get_running_loop().create_future(), submits, decide)
        self._queue.append(write)
        self._queued_rows += write.rows
        self._changed.notify()
        return write.result

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_committing())
                tasks.create_task(self._keep_forgetting())
                tasks.create_task(self._keep_trimming())
        finally:
            self._stopped = True
            _fail(self._in_flight, Unreachable("the node stopped during the write"))
            _fail(list(self._queue), Busy("the node is stopping"))

    async def _keep_committing(self) -> NoReturn:
        while True:
            await self._changed.until(
                lambda: self._queue or (self._catalog_is_new() and not self.trouble)
            )
            self._in_flight = writes = self._take()
            try:
                if not await self.replica.shelf.has_room():
                    raise _Refused(self.replica.shelf.trouble)
                if self._catalog_is_new():
                    edit = CatalogEdit.between(self.ledger.catalog, self._catalog)
                    await self._commit(Record(self.ledger.time_us, catalog=edit))
                await self._carry_out([write for write in writes if self._is_current(write)])
            except _Refused as refusal:
                self._note(str(refusal))
                _fail(writes, Unavailable(self.trouble))

    def _catalog_is_new(self) -> bool:
        return self._catalog.revision > self.ledger.catalog.revision

    def _take(self) -> list[_Write]:
        writes: list[_Write] = []
        room = self._settings.batch_rows
        while self._queue:
            write = self._queue[0]
            if writes and (write.decide or writes[0].decide or write.rows > room):
                break
            writes.append(self._queue.popleft())
            room -= write.rows
            self._queued_rows -= write.rows
        return writes

    def _is_current(self, write: _Write) -> bool:
        if self.ledger.catalog.by_id.get(write.definition.id) != write.definition:
            _fail([write], Outdated(f"leaderboard {quoted(write.definition.name)} has changed"))
        return not write.result.done()

    async def _carry_out(self, writes: list[_Write]) -> None:
        if not writes:
            return
        try:
            record, results = self._judge(writes)
        except Error as error:
            _fail(writes, error)
            return
        if record:
            await self._commit(record)
        for write, result in results:
            if not write.result.done():
                write.result.set_result(result)

    def _judge(self, writes: list[_Write]) -> tuple[Record | None, list[tuple[_Write, Any]]]:
        if decide := writes[0].decide:
            record, result = decide()
            return record, [(writes[0], result)]
        groups: dict[int, list[_Write]] = {}
        for write in writes:
            groups.setdefault(write.definition.id, []).append(write)
        batches = [(g[0].definition, list(chain(*(w.submits for w in g)))) for g in groups.values()]
        record, verdicts = judge_submits(self.ledger, batches, self._clock())
        results = []
        for group, judged in zip(groups.values(), verdicts, strict=True):
            start = 0
            for write in group:
                results.append((write, judged.part(start, write.rows)))
                start += write.rows
        return record, results

    async def _commit(self, record: Record) -> None:
        position = position_of(self.epoch, index_of(self.ledger.position) + 1)
        payload = record.encode()
        try:
            await self.replica.append(position, payload)
        except OSError as error:
            raise _Refused(
                f"cannot write to {self.replica.wal.newest_file}: {error.strerror}"
            ) from None
        self.trouble = ""
        self.replica.apply(position, record, len(payload))
        self.recent.add(Committed.of(position, record, asyncio.get_running_loop().time()))
        self._news.notify()

    async def open_epoch(self) -> None:
        """Writes an empty record, which puts the partition past every earlier epoch."""
        try:
            await self._commit(Record(self.ledger.time_us))
        except _Refused as refusal:
            self._note(str(refusal))

    def _note(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.error("%s; refusing writes until that changes", trouble)
        self.trouble = trouble

    async def _keep_trimming(self) -> NoReturn:
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            self.recent.trim(asyncio.get_running_loop().time() - self._settings.undo_seconds)

    async def _keep_forgetting(self) -> NoReturn:
        passes: dict[int, int] = {}
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            definitions, last_passes = self.ledger.catalog.by_id, passes
            passes = {id_: pass_number(definitions[id_], self._clock()) for id_ in definitions}
            for id_, number in passes.items():
                if last_passes.get(id_, number) != number:
                    with contextlib.suppress(Unavailable):  # The next pass does what this one left.
                        await self.forget(definitions[id_])

    async def forget(self, definition: Definition) -> None:
        """One pass over a leaderboard's history, in steps that take turns with submits."""
        cursor: bytes | None = b""

        def step() -> tuple[Record | None, bytes | None]:
            most_rows = self._settings.forget_rows
            return forget_some(self.ledger, definition, cursor or b"", most_rows, self._clock())

        while cursor is not None:
            cursor = await self._decide(definition, step)


class _Refused(Exception):
    """The disk did not take a record."""


def _fail(writes: list[_Write], error: Error) -> None:
    for write in writes:
        if not write.result.done():
            write.result.set_exception(error)
