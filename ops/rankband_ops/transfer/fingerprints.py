"""Digests and sketches of a source's rows, by which the cluster knows a copy of them."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankband.model.times import SECOND_US, to_us
from rankband_coordinator.metadata.import_records import (
    HASHES,
    HIGHEST_HASH,
    Fingerprint,
    encode_sketch,
)
from rankband_ops.transfer.table import Block, Columns, fold, short_id

SAMPLE_ROWS = 12

_MINUTE_US = 60 * SECOND_US


class SampleRow(NamedTuple):
    player: str
    steps: int
    minute: int | None  # Since 1970, if the row has a time.


def minute_of(at: datetime) -> int:
    """A spreadsheet that saves a file again may drop the seconds."""
    return to_us(at) // _MINUTE_US


class Fingerprinter:
    """Takes a source's checked blocks. Hashes are added up, so the rows' order does not matter."""

    def __init__(self, columns: Columns, *, with_times: bool) -> None:
        places = itertools.count(2)
        subscores = [next(places) for _ in columns.subscores]
        scopes = {key: next(places) for key in columns.scopes}
        time = [next(places)] if columns.at is not None else []
        self._has_ids = columns.match_id is not None
        parts = {
            "subscores": subscores,
            "scope": [scopes[key] for key in sorted(scopes)],
            "time": time if with_times else [],
            "id": [next(places)] if self._has_ids else [],
        }
        self._parts = " ".join(part for part, found in parts.items() if found)
        self._time = next(iter(parts.pop("time")), None)
        self._further = list(itertools.chain(*parts.values()))
        self._meaning = fold(columns.score), sorted(scopes), self._parts
        self._rows = self._others = self._lines = 0
        self._plain, self._exact = _Sketch(), _Sketch()

    def see(self, block: Block) -> None:
        players, scores = block.columns[:2]
        texts = [f"{player}\x01{steps}" for player, steps in zip(players, scores, strict=True)]
        hashes = _hashes(texts)
        minutes: Sequence[int | None] = [None] * len(texts)
        cells: list[Sequence[Any]] = [texts, *(block.columns[place] for place in self._further)]
        if self._time is not None:
            cells.append(minutes := list(map(minute_of, block.columns[self._time])))
            self._others += _total(_hashes(map(str, map(to_us, block.columns[self._time]))))
        self._plain.see(hashes, players, scores, minutes)
        if self._parts:
            hashes = _hashes("\x01".join(map(str, row)) for row in zip(*cells, strict=True))
            self._exact.see(hashes, players, scores, minutes)
        self._rows += _total(hashes)
        if not self._has_ids:
            self._lines += _total(hashes * (2 * np.array(block.numbers, np.uint64) + 1))
            # Two days' files may differ only in a column that is not imported, such as the date.
            others = (str(cell).strip() for cell in block.others if cell is not None)
            self._others += _total(_hashes(filter(None, others)))

    @property
    def sample(self) -> list[SampleRow]:
        """A few rows from all over the source."""
        return list((self._exact if self._parts else self._plain).lowest.values())[:SAMPLE_ROWS]

    def added_to(self, source: Fingerprint) -> Fingerprint:
        """A source that has no bytes, as a Redis key has not, is known by its name as well."""
        name = "" if source.content else source.name
        rows = self._rows % 2**64, self._others % 2**64, self._meaning, name
        return replace(
            source,
            rows=short_id(ascii(rows).encode()),
            lines=short_id(b"%d" % (self._lines % 2**64)),
            parts=self._parts,
            plain=encode_sketch(self._plain.lowest),
            exact=encode_sketch(self._exact.lowest),
        )


class _Sketch:
    def __init__(self) -> None:
        self.lowest: dict[int, SampleRow] = {}  # By hash, in order.

    def see(self, hashes: NDArray[np.uint64], *columns: Sequence[Any]) -> None:
        short = hashes & HIGHEST_HASH
        bound = next(reversed(self.lowest)) if len(self.lowest) == HASHES else HIGHEST_HASH
        places = np.flatnonzero(short <= bound)
        values, firsts = np.unique(short[places], return_index=True)
        for value, place in zip(values[:HASHES].tolist(), places[firsts].tolist(), strict=False):
            self.lowest[value] = SampleRow(*(column[place] for column in columns))
        self.lowest = dict(sorted(self.lowest.items())[:HASHES])


def _hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    digest = hashlib.blake2s
    digests = [digest(text.encode(errors="replace"), digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), "<u8")


def _total(hashes: NDArray[np.uint64]) -> int:
    """The total wraps at 64 bits."""
    return int(hashes.sum())
