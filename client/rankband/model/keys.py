"""Keys: bytes whose plain order is the order of a board.

    key    = board, mark, player
    mark   = points, time
    points = score, subscores: 8 bytes each, the better value first
    time   = 8 bytes, the earlier first

NumPy pads short byte strings with zeros, so no board, mark or key ends in a zero byte.
"""

import functools
import struct
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from rankband.errors import InvalidArgument, quoted
from rankband.model.definition import Definition
from rankband.model.scores import HIGHEST_STEPS, Score, Subscores, from_steps, to_steps
from rankband.model.times import EPOCH, from_us, to_us

TIME_BYTES = 8
FIRST_KEY = b""
END_OF_KEYS = b"\xff" * 4  # Above every leaderboard's id.

_FEW_TIMES = 64  # Fewer do not repay NumPy's set-up.
_TIME_OFFSET_US = 2**60  # Makes every time that a datetime can hold positive.
_EARLIEST_US = to_us(datetime.min.replace(tzinfo=UTC))
_LATEST_US = to_us(datetime.max.replace(tzinfo=UTC))


def encode_time(time_us: int) -> bytes:
    """Microseconds since 1970. The lowest bit is always set, so the last byte is never zero."""
    return ((time_us + _TIME_OFFSET_US) << 1 | 1).to_bytes(TIME_BYTES)


def decode_time(encoded: bytes) -> int:
    return (int.from_bytes(encoded) >> 1) - _TIME_OFFSET_US


def encode_times(first_us: int, count: int) -> list[bytes]:
    """`count` consecutive microseconds."""
    first = int.from_bytes(encode_time(first_us))
    if count < _FEW_TIMES:
        return [time.to_bytes(TIME_BYTES) for time in range(first, first + 2 * count, 2)]
    times: list[bytes] = (first + 2 * np.arange(count)).astype(">u8").view("S8").tolist()
    return times


def is_time(encoded: bytes) -> bool:
    return (
        len(encoded) == TIME_BYTES
        and encoded[-1] & 1 == 1
        and _EARLIEST_US <= decode_time(encoded) <= _LATEST_US
    )


def encode_datetime(at: datetime) -> bytes:
    time_us = to_us(at)
    if not _EARLIEST_US <= time_us <= _LATEST_US:
        raise InvalidArgument(f"at must be in the years 1 to 9999 in UTC, not {at.isoformat()}")
    return encode_time(time_us)


def after_prefix(prefix: bytes) -> bytes:
    """The lowest bound above every key that starts with `prefix`."""
    kept = prefix.rstrip(b"\xff")
    return kept[:-1] + bytes([kept[-1] + 1])


def after_key(key: bytes) -> bytes:
    """A bound between `key` and the next key there could be."""
    return key + b"\x01"


@functools.cache
def _points_format(*orders: str) -> tuple[tuple[int, ...], struct.Struct]:
    # Flipping the sign bit sorts the low first; flipping all the others sorts the high first.
    flips = tuple(HIGHEST_STEPS if order == "high" else -(2**63) for order in orders)
    return flips, struct.Struct(f">{len(orders)}q")


class Marks:
    """Encodes and decodes the points and marks of one leaderboard."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._flips, self._layout = _points_format(definition.order, *definition.subscores)
        self._subscore_decimals = definition.decimals_of_subscores
        self.points_bytes = self._layout.size
        self.mark_bytes = self.points_bytes + TIME_BYTES

    def score_prefix(self, score: object, what: str = "score") -> bytes:
        """The first part of the points of every entry with this score."""
        steps = to_steps(score, self._definition.decimals, what)
        return (steps ^ self._flips[0]).to_bytes(8, signed=True)

    def score_of(self, prefix: bytes) -> Score:
        """The reverse of `score_prefix`."""
        steps = int.from_bytes(prefix, signed=True) ^ self._flips[0]
        return from_steps(steps, self._definition.decimals)

    def points(self, score: object, subscores: object) -> bytes:
        """Checks and encodes what a caller submits."""
        wanted = len(self._flips) - 1
        if subscores is None:
            if not wanted:
                return self.score_prefix(score)
            subscores = (0,) * wanted if self._definition.adds_up else ()
        if not isinstance(subscores, list | tuple) or len(subscores) != wanted:
            raise InvalidArgument(
                f"leaderboard {quoted(self._definition.name)} takes a list of {wanted} "
                f"subscores, not {quoted(subscores)}"
            )
        steps = to_steps(score, self._definition.decimals)
        given = zip(subscores, self._subscore_decimals, strict=True)
        return self.pack([steps, *(to_steps(*each, "a subscore") for each in given)])

    def pack(self, steps: Sequence[int]) -> bytes:
        """Raises `struct.error` if a value does not fit in 64 bits."""
        return self._layout.pack(*map(int.__xor__, steps, self._flips))

    def unpack(self, points: bytes) -> list[int]:
        """The steps at the start of `points`, which may be a whole mark."""
        return list(map(int.__xor__, self._layout.unpack_from(points), self._flips))

    def values_of(self, points: bytes) -> tuple[Score, Subscores]:
        """The score and the subscores at the start of `points`."""
        score, *rest = self.unpack(points)
        return from_steps(score, self._definition.decimals), self._subscores(rest) if rest else ()

    def _subscores(self, steps: Sequence[int]) -> Subscores:
        return tuple(map(from_steps, steps, self._subscore_decimals))

    def columns(self, marks: bytes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """A row of steps for each of the marks that are packed end to end, and their times."""
        table = np.frombuffer(marks, ">i8").reshape(-1, len(self._flips) + 1)
        return table[:, :-1] ^ np.array(self._flips), (table[:, -1] >> 1) - _TIME_OFFSET_US

    def decode(self, marks: bytes) -> tuple[list[Score], list[Subscores], list[datetime]]:
        """The scores, subscores and times of marks that are packed end to end."""
        if len(marks) == self.mark_bytes:  # One mark would not repay NumPy's set-up.
            score, rest = self.values_of(marks)
            return [score], [rest], [from_us(decode_time(marks[-TIME_BYTES:]))]
        steps, times_us = self.columns(marks)
        scores = steps[:, 0].tolist()
        if decimals := self._definition.decimals:
            scores = [from_steps(score, decimals) for score in scores]
        subscores: list[Subscores] = [()] * len(scores)
        if self._definition.subscores:
            convert = self._subscores if self._definition.subscore_decimals else tuple
            subscores = list(map(convert, steps[:, 1:].tolist()))
        return scores, subscores, list(map(EPOCH.__add__, times_us.astype("m8[us]").tolist()))


@functools.lru_cache(maxsize=256)
def marks_of(definition: Definition) -> Marks:
    return Marks(definition)
