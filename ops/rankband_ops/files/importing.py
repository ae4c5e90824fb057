"""An import: check the whole source, then submit its rows."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from rankband import aio
from rankband.errors import Conflict, InvalidArgument, Rejected, Unavailable
from rankband.results import Submit
from rankband_ops.files.checking import check
from rankband_ops.files.lanes import send_in_lanes
from rankband_ops.files.progress import Progress
from rankband_ops.files.submits import Submits
from rankband_ops.files.table import BadRow, Source
from rankband_ops.files.windows import submit_to_each_window

_BATCH_TIMEOUT_SECONDS = 30.0


@dataclass
class Summary:
    """Each of the `rows` is applied, a duplicate or skipped."""

    rows: int
    applied: int = 0
    duplicates: int = 0
    skipped: int = 0
    missed: int = 0  # Applied rows and duplicates that some window did not take.

    @property
    def done(self) -> int:
        return self.applied + self.duplicates + self.skipped


def import_rows(
    runner: asyncio.Runner,
    address: str,
    source: Source,
    submits: Submits,
    progress: Progress,
    warn: Callable[[str], None],
    *,
    skip_bad_rows: bool,
) -> Summary:
    """With `skip_bad_rows`, each goes to `warn`. Without, the first is raised as an error.

    The check runs outside the event loop, where Ctrl-C would have to wait for it to end.
    """
    summary = Summary(check(source, submits, progress, allow_bad_rows=skip_bad_rows))
    for warning in submits.lookalikes.warnings.values():
        warn(warning)
    own_ids = source.match_ids(submits.columns) if submits.columns.match_id is None else None
    source.require_unchanged()
    first_refused: BadRow | None = None

    def skip(row: BadRow) -> None:
        nonlocal first_refused
        summary.skipped += 1
        first_refused = first_refused or row
        if skip_bad_rows:
            warn(f"skipped {source.describe(row)}")

    def good_rows() -> Iterator[tuple[Sequence[int], list[Submit]]]:
        for block in submits.checked(source.blocks(submits.wanted)):
            for row in block.bad:
                skip(row)
            yield block.numbers, submits.of(block, own_ids(block.numbers) if own_ids else None)

    async def send(leaderboard: aio.Leaderboard, numbers: list[int], batch: list[Submit]) -> None:
        receipts = await submit_to_each_window(leaderboard, batch, _BATCH_TIMEOUT_SECONDS)
        for number, receipt in zip(numbers, receipts, strict=True):
            if receipt.missed and receipt.error is None:
                summary.missed += 1
            if receipt.status == "duplicate":
                summary.duplicates += 1
            elif receipt.error is None:
                summary.applied += 1
            elif isinstance(receipt.error, Conflict) and own_ids:
                skip(BadRow(number, Conflict(source.imported_before)))
            elif isinstance(receipt.error, Conflict | InvalidArgument | Rejected):
                skip(BadRow(number, receipt.error))
            else:
                raise receipt.error
        progress("Importing", summary.done, summary.rows)

    async def send_all() -> None:
        async with aio.connect(address) as client:
            leaderboard = client.leaderboard(submits.definition.name)
            await send_in_lanes(good_rows(), summary.rows, partial(send, leaderboard))

    try:
        runner.run(send_all())
    except Unavailable as error:
        raise Unavailable(
            f"the import stopped after {summary.done:,} of {summary.rows:,} rows: {error}. "
            "Run it again to finish: no row counts twice"
        ) from None
    if first_refused and not skip_bad_rows:
        raise Rejected(
            f"{source.describe(first_refused)}. The cluster refused {summary.skipped:,} of "
            f"{summary.rows:,} rows; the others were imported"
        )
    return summary
