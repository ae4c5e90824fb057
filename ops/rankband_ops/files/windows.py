"""Counts a row once in each window, whichever windows earlier imports of it named.

A match id counts once for all windows together. So a window that the row's first submit left out
gets a submit of its own, under a match id that is made from the row's and the window's name.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from rankband import aio, limits
from rankband.errors import Rejected
from rankband.results import Receipt, Submit


async def submit_to_each_window(
    leaderboard: aio.Leaderboard, submits: Sequence[Submit], timeout: float
) -> list[Receipt]:
    """One receipt for each submit. It is "applied" if this call counted it in any window."""
    receipts = await leaderboard.submit_many(submits, timeout=timeout)
    owed = {n: r.missed for n, r in enumerate(receipts) if r.missed and r.status == "duplicate"}
    if not owed:
        return receipts
    extras = [
        replace(submits[n], match_id=_id_for(receipts[n].match_id, window), windows=[window])
        for n, windows in owed.items()
        for window in windows
    ]
    answers = iter(await leaderboard.submit_many(extras, timeout=timeout))
    for n, windows in owed.items():
        by_window = {window: next(answers) for window in windows}
        receipts[n] = _combined(submits[n], receipts[n], by_window)
    return receipts


def _id_for(match_id: str, window: str) -> str:
    joined = f"{match_id}@{window}"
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
