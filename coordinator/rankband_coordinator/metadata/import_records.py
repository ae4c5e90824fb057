"""What the map's store remembers of the files that were imported into a leaderboard."""

import base64
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from rankband.errors import InvalidArgument
from rankband.model.checks import check_whole, encode_text

MOST_IMPORTS = 100  # Of one leaderboard,
MOST_SKETCHED = 20  # of which this many keep their sketches.
MOST_IN_CLUSTER = 5_000

_SHORT = re.compile(r"[A-Za-z0-9_: -]{0,32}")
HASHES = 128  # A sketch of a smaller set has the hash of every row.
HIGHEST_HASH = 2**32 - 1
_FEW_ROWS = 4
_SKETCH = re.compile(f"(?:[A-Za-z0-9+/]{{16}}){{0,{HASHES // 3}}}[A-Za-z0-9+/=]{{0,12}}")


@dataclass(frozen=True)
class Fingerprint:
    """Enough to know a source's rows again. It holds no player's id."""

    name: str  # For people: the file's name, or the Redis key.
    file: str  # A digest of the bytes and of the columns' names. It begins the rows' match ids.
    content: str = ""  # A digest of the bytes alone.
    has_ids: bool = False  # The rows bring their own match ids.
    # The rest is empty unless the leaderboard keeps sums.
    rows: str = ""  # A digest of the cells' values, whatever their order and spelling.
    lines: str = ""  # A digest of which row has which number, if match ids depend on that.
    parts: str = ""  # What a row has besides player and score, such as "scope time".
    plain: str = ""  # A sketch of the rows' players and scores.
    exact: str = ""  # A sketch of the rows with their `parts`, if they have any.

    def without_sketches(self) -> Self:
        return replace(self, plain="", exact="")

    def check(self) -> None:
        encode_text(self.name, "an import's name")
        check_short(self.file, self.content, self.rows, self.lines, self.parts)
        check_sketch(self.plain)
        check_sketch(self.exact)


@dataclass(frozen=True)
class Import:
    """All the runs that count one source's rows once. A set of windows has a bit for each."""

    id: str  # This begins the match ids of rows that have none.
    source: Fingerprint
    began_us: int  # The times of rows that have none count up from here.
    since_us: int  # None of its match ids was used before this time,
    history_seconds: int  # and history has kept them for this long.
    again: bool = False  # The import was told to count rows that had counted before.
    running: bool = False  # The last run has not ended.
    missed: bool = False  # Some row was too late for some window.
    # Each of these sets of windows holds the next.
    begun: int = 0
    whole: int = 0  # Every row has counted in these windows.
    settled: int = 0  # Every row counted there in an earlier import, under other match ids.

    def without_sketches(self) -> Self:
        return replace(self, source=self.source.without_sketches())


@dataclass(frozen=True)
class Imports:
    items: Sequence[Import] = ()  # The oldest first.
    changed_us: int = field(default=0, compare=False)  # For a restore to a moment.

    def check(self) -> None:
        """For a record that comes from a backup."""
        check_whole("the number of imports", len(self.items), 0, MOST_IMPORTS)
        for each in self.items:
            check_short(each.id)
            each.source.check()


def check_short(*texts: str) -> None:
    if not all(map(_SHORT.fullmatch, texts)):
        raise InvalidArgument("an import's id or digest is malformed")


class Overlap(NamedTuple):
    """The rows of two sets and of their intersection, all counted in one random sample."""

    old: int
    new: int
    shared: int

    @property
    def is_copy(self) -> bool:
        """Nothing is new, or half of the smaller set is shared and that is not just a few rows."""
        if self.shared == self.new > 1:
            return True
        smaller, larger = sorted((self.old, self.new))
        return 2 * self.shared >= max(1, smaller if self.shared > _FEW_ROWS else larger)

    @property
    def contains_old(self) -> bool:
        return self.shared == self.old > 0


def encode_sketch(hashes: Iterable[int]) -> str:
    lowest = sorted(set(hashes))[:HASHES]
    return base64.b64encode(struct.pack(f">{len(lowest)}I", *lowest)).decode()


def check_sketch(sketch: str) -> None:
    try:
        if _SKETCH.fullmatch(sketch):
            _decode(sketch)
            return
    except (ValueError, struct.error):
        pass
    raise InvalidArgument("an import's sketch is malformed")


def overlap(old: str, new: str) -> Overlap:
    """The sample is the rows whose hashes are so low that both sketches would hold them.

    >>> overlap(encode_sketch(range(50)), encode_sketch(range(10, 1000)))
    Overlap(old=50, new=128, shared=40)
    """
    sketches = _decode(old), _decode(new)
    highest = min((max(each) for each in sketches if len(each) >= HASHES), default=HIGHEST_HASH)
    first, second = ({value for value in each if value <= highest} for each in sketches)
    return Overlap(len(first), len(second), len(first & second))


def _decode(sketch: str) -> list[int]:
    return [value for (value,) in struct.iter_unpack(">I", base64.b64decode(sketch))]
