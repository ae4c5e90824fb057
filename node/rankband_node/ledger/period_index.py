"""Finding a period's rows in the tables that are in order of player, without reading the others.

A run never changes, so it is indexed once, soon after a merge has made it. The index is only in
memory. It takes two bytes for each row of a period that is rare in its block, and none for the
rest: to scan a block for those costs at most a few times their number.
"""

import asyncio
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from rankband import limits
from rankband.model.checks import SEPARATOR
from rankband.model.periods import ALL_TIME, LEADERBOARD_BYTES, PERIOD_BYTES
from rankband.transport import Counts, Keys
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.entry_overlay import ENTRIES, PATCHES
from rankband_node.ledger.ledger import Ledger
from rankband_node.storage.run_store import Storage
from rankband_node.storage.sorted_set import Run, View

Codes = NDArray[np.uint64]  # Prefixes of periods, each as one number.

_CODE_BYTES = LEADERBOARD_BYTES + PERIOD_BYTES
_BLOCK_ROWS = 2**16
_BLOCK_BYTES = 4 * 2**20
_RARE_SHARE = 1 / 16
_LARGE_ROWS = 2_048  # A smaller run is indexed only when it is asked about.
_LOOK_SECONDS = 2.0


class _Index(NamedTuple):
    periods: Codes  # In order.
    counts: NDArray[np.int32]
    starts: NDArray[np.int32]  # In `places`. Negative for a period that is not rare.
    places: NDArray[np.uint16]


_indexes: weakref.WeakKeyDictionary[Run, dict[tuple[int, int], _Index]]
_indexes = weakref.WeakKeyDictionary()


class Block(NamedTuple):
    """A stretch of a run. Its methods block, as the first of them may have to index it."""

    run: Run
    start: int
    end: int

    @property
    def rows(self) -> Keys:
        return self.run.keys[self.start : self.end]

    @property
    def is_indexed(self) -> bool:
        return (self.start, self.end) in _indexes.get(self.run, ())

    def indexed(self) -> _Index:
        known = _indexes.setdefault(self.run, {})
        if (self.start, self.end) not in known:
            known[self.start, self.end] = _index(_codes_in(self.rows))
        return known[self.start, self.end]

    def counts(self, periods: Codes) -> Counts:
        index = self.indexed()
        at = np.minimum(index.periods.searchsorted(periods), len(index.periods) - 1)
        return np.where(index.periods[at] == periods, index.counts[at], 0).astype(np.int64)

    def rows_in(self, periods: Codes) -> Keys:
        """In order."""
        index = self.indexed()
        at = index.periods.searchsorted(periods[self.counts(periods) > 0])
        starts, ends = index.starts[at].tolist(), (index.starts[at] + index.counts[at]).tolist()
        if min(starts, default=0) < 0:
            return self.rows[np.isin(_codes_in(self.rows), periods)]
        places = [index.places[start:end] for start, end in zip(starts, ends, strict=True)]
        return self.rows[np.sort(np.concatenate([index.places[:0], *places]))]


def blocks_of(view: View, most_rows: int) -> Iterator[Block]:
    for run in view.runs:
        step = min(most_rows, _BLOCK_ROWS, _BLOCK_BYTES // run.keys.itemsize)
        yield from (Block(run, start, start + step) for start in range(0, len(run.keys), step))


def codes_of(prefixes: Sequence[bytes]) -> Codes:
    codes: Codes = np.array(prefixes, f"S{_CODE_BYTES}").view(">u8").astype(np.uint64)
    return codes


def _codes_in(rows: Keys) -> Codes:
    starts = np.strings.find(rows, SEPARATOR, 0, limits.TEXT_BYTES + 1) + 1
    flat = np.concatenate(
        [np.ascontiguousarray(rows).view(np.uint8), np.zeros(_CODE_BYTES, np.uint8)]
    )
    at_each_byte: Codes = np.ndarray(rows.nbytes + 1, ">u8", flat, strides=1)
    codes: Codes = at_each_byte[np.arange(len(rows)) * rows.itemsize + starts].astype(np.uint64)
    shift = np.uint64(8 * (PERIOD_BYTES - 1))  # The prefix of all time has no number.
    windows = codes >> shift
    np.copyto(codes, windows << shift, where=windows.astype(np.uint8) == ALL_TIME[0])
    return codes


def _index(codes: Codes) -> _Index:
    periods, counts = np.unique(codes, return_counts=True)
    is_rare = counts <= max(1, _RARE_SHARE * len(codes))
    places = np.flatnonzero(~np.isin(codes, periods[~is_rare]))
    places = places[codes[places].argsort()]
    starts = np.where(is_rare, (counts * is_rare).cumsum() - counts, -1)
    return _Index(
        periods, counts.astype(np.int32), starts.astype(np.int32), places.astype(np.uint16)
    )


async def keep_indexing(ledger: Ledger, storage: Storage) -> NoReturn:
    """Leaves out a run that has not lasted from one look to the next, as it is soon merged away."""
    seen: weakref.WeakSet[Run] = weakref.WeakSet()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        await _index_lasting(ledger, storage, seen)


async def _index_lasting(ledger: Ledger, storage: Storage, seen: weakref.WeakSet[Run]) -> None:
    views = [ledger.view(table) for table in (*ENTRIES, *PATCHES)]
    blocks = (block for view in views for block in blocks_of(view, storage.settings.chunk_keys))
    for block in [block for block in blocks if block.run in seen and not block.is_indexed]:
        async with storage.short_merges:
            await offload(block.indexed)
    seen.update(run for view in views for run in view.runs if len(run.keys) >= _LARGE_ROWS)
