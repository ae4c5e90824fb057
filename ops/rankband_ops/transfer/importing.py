"""An import: check the whole source, ask what earlier imports counted, then submit its rows."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rankband import aio, limits
from rankband.aio.client import session_of
from rankband.errors import (
    Conflict,
    InvalidArgument,
    PermissionDenied,
    Rejected,
    Unauthenticated,
    Unavailable,
)
from rankband.results import Submit
from rankband_coordinator.catalog.imports import End, Plan, window_names, window_set
from rankband_ops.transfer import names
from rankband_ops.transfer.checking import check
from rankband_ops.transfer.earlier import Memory
from rankband_ops.transfer.progress import Progress
from rankband_ops.transfer.submits import Submits
from rankband_ops.transfer.table import BadRow, Block, Source
from rankband_ops.transfer.timing import RowTimes
from rankband_ops.transfer.windows import submit_to_each_window

_BATCH_TIMEOUT_SECONDS = 30.0
LANES = 4


@dataclass
class Summary:
    """Each of the `rows` is applied, a duplicate or skipped."""

    rows: int
    applied: int = 0
    duplicates: int = 0
    skipped: int = 0
    missed: int = 0  # Applied rows and duplicates that some window did not take.
    named: int | None = None  # With a column of names, the rows that set one.

    @property
    def done(self) -> int:
        return self.applied + self.duplicates + self.skipped


class Importer:
    """Making one checks the source. Do so outside the event loop, where Ctrl-C would wait for it.

    With `skip_bad_rows`, each goes to `warn`. Without, the first is raised as an error.
    """

    def __init__(
        self,
        source: Source,
        submits: Submits,
        progress: Progress,
        warn: Callable[[str], None],
        *,
        skip_bad_rows: bool,
    ) -> None:
        self._source = source
        self._submits = submits
        self._progress = progress
        self._warn = warn
        self._skips_bad_rows = skip_bad_rows
        self._checked = checked = check(source, submits, progress, allow_bad_rows=skip_bad_rows)
        for warning in submits.lookalikes.warnings.values():
            warn(warning)
        self._fingerprint = source.fingerprint(submits.columns)
        if checked.fingerprinter:
            self._fingerprint = checked.fingerprinter.added_to(self._fingerprint)
        source.require_unchanged()
        self._summary = Summary(checked.rows)
        self._first_refused: BadRow | None = None
        self._refused: set[int] = set()  # With a column of names, the rows that set none.

    async def run(self, client: aio.Client, *, again: bool = False) -> Summary:
        """With `again`, rows count even if an earlier import counted them."""
        summary, has_names = self._summary, self._submits.columns.name is not None
        try:
            if has_names and (player := self._checked.first_player):
                await names.require_permission(client, player, _BATCH_TIMEOUT_SECONDS)
            await self._count_rows(client, again)
            if has_names:
                summary.named = await names.set_names(
                    client, self._blocks(), self._refused, _BATCH_TIMEOUT_SECONDS
                )
        except Unavailable as error:
            raise Unavailable(
                f"the import stopped after {summary.done:,} of {summary.rows:,} rows: {error}. "
                "Run it again to finish: no row counts twice"
            ) from None
        if self._first_refused and not self._skips_bad_rows:
            raise Rejected(
                f"{self._source.describe(self._first_refused)}. The cluster refused "
                f"{summary.skipped:,} of {summary.rows:,} rows; the others were imported"
            )
        return summary

    async def _count_rows(self, client: aio.Client, again: bool) -> None:
        summary, memory = self._summary, Memory(client, self._submits.definition)
        try:
            plan = await self._plan(memory, again)
            if plan.windows:
                await self._send_rows(client, plan)
                refused = summary.skipped > self._checked.bad_rows
                void = plan.is_new and summary.skipped == summary.rows
                await memory.end(End(plan.id, plan.windows, refused, void, summary.missed > 0))
            else:
                self._pass_over_rows()
        except Unauthenticated:
            raise
        except PermissionDenied as error:
            raise PermissionDenied(f"an import skips the fair-play rules: {error}") from None

    def _blocks(self) -> Iterator[Block]:
        return self._submits.checked(self._source.blocks(self._submits.wanted))

    async def _plan(self, memory: Memory, again: bool) -> Plan:
        definition, checked = self._submits.definition, self._checked
        if checked.rows == checked.bad_rows:
            return Plan()
        windows = window_set(definition, self._submits.windows or definition.windows)
        is_sum = definition.adds_up
        if not (is_sum or again or self._submits.columns.at is None):
            return Plan(self._fingerprint.file, windows=windows)  # A repeat changes no entry.
        # Only on a sum do two files that merely overlap do harm.
        sample = checked.fingerprinter.sample if checked.fingerprinter and is_sum else []
        source = self._fingerprint if is_sum else self._fingerprint.without_sketches()
        plan = await memory.start(source, sample, windows, again=again)
        if plan.refusal:
            raise Conflict(f"{plan.refusal}. Nothing was imported: {self._source.copy_advice}")
        if plan.repeats and not self._fingerprint.has_ids:
            self._warn(f"these rows counted in {plan.repeats}; --again counts them once more")
        return plan

    def _pass_over_rows(self) -> None:
        checked = self._checked
        self._summary.duplicates = checked.rows - checked.bad_rows
        if checked.bad_rows:
            for block in self._blocks():
                for row in block.bad:
                    self._skip(row)

    async def _send_rows(self, client: aio.Client, plan: Plan) -> None:
        submits, summary = self._submits, self._summary
        name = submits.definition.name
        leaderboard = client.leaderboard(name)
        times = (
            RowTimes(session_of(client).router, name, plan.began_us)
            if submits.columns.at is None
            else None
        )

        async def send(numbers: list[int], batch: list[Submit]) -> None:
            receipts = await submit_to_each_window(
                leaderboard, submits.definition, batch, times, _BATCH_TIMEOUT_SECONDS
            )
            for number, receipt in zip(numbers, receipts, strict=True):
                if receipt.missed and receipt.error is None:
                    summary.missed += 1
                if receipt.status == "duplicate":
                    summary.duplicates += 1
                elif receipt.error is None:
                    summary.applied += 1
                elif isinstance(receipt.error, Conflict) and not self._fingerprint.has_ids:
                    self._skip(BadRow(number, Conflict(self._source.imported_before)))
                elif isinstance(receipt.error, Conflict | InvalidArgument | Rejected):
                    self._skip(BadRow(number, receipt.error))
                else:
                    raise receipt.error
            self._progress("Importing", summary.done, summary.rows)

        await send_in_lanes(self._good_rows(plan, times), summary.rows, send)

    def _good_rows(
        self, plan: Plan, times: RowTimes | None
    ) -> Iterator[tuple[Sequence[int], list[Submit]]]:
        source, submits = self._source, self._submits
        windows = window_names(submits.definition, plan.windows)
        limited = None if windows == tuple(submits.definition.windows) else windows
        for block in self._blocks():
            for row in block.bad:
                self._skip(row)
            numbers = block.numbers
            match_ids = None if self._fingerprint.has_ids else source.match_ids(plan.id, numbers)
            row_times = times.of(numbers) if times else None
            yield numbers, submits.of(block, match_ids, row_times, limited)

    def _skip(self, row: BadRow) -> None:
        self._summary.skipped += 1
        self._first_refused = self._first_refused or row
        if self._submits.columns.name is not None:
            self._refused.add(row.number)
        if self._skips_bad_rows:
            self._warn(f"skipped {self._source.describe(row)}")


async def send_in_lanes(
    blocks: Iterable[tuple[Sequence[int], list[Submit]]],
    row_count: int,
    send: Callable[[list[int], list[Submit]], Awaitable[None]],
) -> None:
    """A player keeps to one lane, and a lane sends one batch at a time: the rows stay in order.

    Blocks and batches are the rows' numbers, and their submits.
    """
    lanes = range(LANES if row_count > limits.SUBMIT_ROWS else 1)
    waiting: list[tuple[list[int], list[Submit]]] = [([], []) for _ in lanes]
    in_flight: dict[int, asyncio.Future[None]] = {}

    async def flush(lane: int) -> None:
        if lane in in_flight:
            await in_flight[lane]
        (numbers, submits), rows = waiting[lane], limits.SUBMIT_ROWS
        in_flight[lane] = asyncio.ensure_future(send(numbers[:rows], submits[:rows]))
        del numbers[:rows], submits[:rows]

    try:
        for numbers, submits in blocks:
            for number, submit in zip(numbers, submits, strict=True):
                its_numbers, its_submits = waiting[hash(submit.player) % len(lanes)]
                its_numbers.append(number)
                its_submits.append(submit)
            for lane in lanes:
                while len(waiting[lane][0]) >= limits.SUBMIT_ROWS:
                    await flush(lane)
            await asyncio.sleep(0)  # Batches and their replies move only while the reading pauses.
        for lane in lanes:
            await flush(lane)
        await asyncio.gather(*in_flight.values())
    finally:
        for sending in in_flight.values():
            sending.cancel()
        await asyncio.gather(*in_flight.values(), return_exceptions=True)
