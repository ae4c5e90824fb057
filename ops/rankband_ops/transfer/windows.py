"""Counts a row once in each window, whichever windows earlier imports of it named.

A match id counts once for all windows together. So a window that the row's first submit left out
gets a submit of its own, under a match id that is made from the row's and the window's name.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from rankband import aio, limits
from rankband.errors import Rejected
from rankband.model.definition import Definition
from rankband.results import Receipt, Submit
from rankband_ops.transfer.timing import RowTimes


async def submit_to_each_window(
    leaderboard: aio.Leaderboard,
    definition: Definition,
    submits: Sequence[Submit],
    times: RowTimes | None,
    timeout: float,
) -> list[Receipt]:
    """One receipt for each submit. It is "applied" if this call counted it in any window.

    With `times`, the rows have no times of their own, so none is too late for a window.
    """
    receipts = await leaderboard.submit_many(submits, timeout=timeout)
    delays: dict[str, timedelta] = {}
    if times and any(receipt.missed or receipt.error for receipt in receipts):
        windows, delays = await times.windows_and_delays(timeout)
        if delays:
            await _resend_late(leaderboard, submits, receipts, windows, delays, timeout)
    owed = {
        n: r.missed
        for n, r in enumerate(receipts)
        if r.missed and (times or r.status == "duplicate")
    }
    if not owed:
        return receipts
    extras = [
        _only_in(window, submits[n], _id_for(definition, receipts[n].match_id, window), delays)
        for n, windows in owed.items()
        for window in windows
    ]
    answers = iter(await leaderboard.submit_many(extras, timeout=timeout))
    for n, windows in owed.items():
        by_window = {window: next(answers) for window in windows}
        receipts[n] = _combined(submits[n], receipts[n], by_window)
    return receipts


async def _resend_late(
    leaderboard: aio.Leaderboard,
    submits: Sequence[Submit],
    receipts: list[Receipt],
    all_windows: Sequence[str],
    delays: dict[str, timedelta],
    timeout: float,
) -> None:
    """Rows that no window took go to their first. Their new receipts have missed the others."""
    late = {
        n: submits[n].windows or all_windows
        for n, receipt in enumerate(receipts)
        if isinstance(receipt.error, Rejected) and not receipt.rule
    }
    resent = [_only_in(late[n][0], submits[n], receipts[n].match_id, delays) for n in late]
    for n, receipt in zip(
        late, await leaderboard.submit_many(resent, timeout=timeout), strict=True
    ):
        receipts[n] = receipt if receipt.error else replace(receipt, missed=tuple(late[n][1:]))


def _only_in(window: str, submit: Submit, match_id: str, delays: dict[str, timedelta]) -> Submit:
    at = submit.at + delays[window] if submit.at and window in delays else submit.at
    return replace(submit, match_id=match_id, windows=[window], at=at)


def _id_for(definition: Definition, match_id: str, window: str) -> str:
    """A window that was removed and added again is another one, so its ids differ too."""
    removals = sum(name == window for _, name in definition.removed.windows)
    joined = f"{match_id}@{removals}:{window}" if removals else f"{match_id}@{window}"
    fits = len(joined.encode()) <= limits.TEXT_BYTES
    return joined if fits else hashlib.sha256(joined.encode()).hexdigest()


def _combined(submit: Submit, first: Receipt, extras: dict[str, Receipt]) -> Receipt:
    missed = tuple(window for window, r in extras.items() if isinstance(r.error, Rejected))
    taken = [receipt for window, receipt in extras.items() if window not in missed]
    if failed := [receipt for receipt in taken if receipt.error]:
        return next((receipt for receipt in failed if receipt.status == "unknown"), failed[0])
    if submit.windows and set(submit.windows) <= set(missed):
        return extras[missed[0]]
    counted_now = (receipt for receipt in taken if receipt.status != "duplicate")
    return replace(next(counted_now, first), missed=missed)
