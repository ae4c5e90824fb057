"""MinHash sketches: the lowest hashes of a set of rows, which tell how much two sets share."""

import base64
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

from rankband.errors import InvalidArgument

HASHES = 128  # A sketch of a smaller set has the hash of every row.
HIGHEST_HASH = 2**32 - 1

_FEW_ROWS = 4
_SKETCH = re.compile(f"(?:[A-Za-z0-9+/]{{16}}){{0,{HASHES // 3}}}[A-Za-z0-9+/=]{{0,12}}")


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
