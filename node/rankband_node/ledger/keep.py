"""What a submit makes of an entry: `best`, `latest`, `sum` and `best N`.

Both are values: a mark, and then the data and a flag if there is either. No entry is b"".
Each rule gives the same entry whatever order submits with different times arrive in, but for one
case: a submit that gave no time is later than those before it, even if their clocks ran ahead.
A rule also makes one entry of two, when a player moves or is merged.
"""

import functools
import operator
import struct
from collections.abc import Callable

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, Marks, decode_time
from rankband.model.times import SECOND_US
from rankband.transport import split_packed
from rankband_node.ledger.extras import BEST, CANCELLED_OUT, PLAIN, TOO_FEW, split_tail

Rule = Callable[[bytes, bytes], bytes]
_OVERFLOW = "the player's sum would overflow 64 bits"


def value_of(mark: bytes, data: bytes, state: bytes = b"") -> bytes:
    """`state` is as `split_tail` gives it."""
    if state:
        return mark + data + state
    return mark + data + PLAIN if data else mark


@functools.lru_cache(maxsize=256)
def rule_of(definition: Definition, *, untimed: bool = False) -> Rule:
    """`untimed` is for submits whose time is when they were received."""
    marks = Marks(definition)
    points, mark = slice(marks.points_bytes), slice(marks.mark_bytes)
    time, data = slice(marks.points_bytes, marks.mark_bytes), slice(marks.mark_bytes, -1)
    zero = marks.pack([0] * (1 + len(definition.subscores)))

    def best(entry: bytes, submit: bytes) -> bytes:
        return submit if not entry or submit[mark] < entry[mark] else entry

    def latest(entry: bytes, submit: bytes) -> bytes:
        if submit[time] >= entry[time]:
            return submit
        ahead_us = decode_time(entry[time]) - decode_time(submit[time])
        return submit if untimed and ahead_us <= limits.FUTURE_SECONDS * SECOND_US else entry

    def has_only_zeros(value: bytes) -> bool:
        return value[points] == zero and not value[marks.mark_bytes :].endswith(CANCELLED_OUT)

    def total(entry: bytes, submit: bytes) -> bytes:
        if not entry:
            return submit
        only_zeros = entry[points] == zero and has_only_zeros(entry)
        if submit[points] == zero and has_only_zeros(submit):
            return submit if only_zeros and submit[time] < entry[time] else entry
        try:
            added = marks.pack(list(map(operator.add, marks.unpack(entry), marks.unpack(submit))))
        except struct.error:
            raise InvalidArgument(_OVERFLOW) from None
        setter = submit if only_zeros else latest(entry, submit)
        if added == zero:
            return added + setter[time] + setter[data] + CANCELLED_OUT
        return value_of(added + setter[time], setter[data])

    if definition.best_count:
        return _best_few(definition)
    return {"best": best, "latest": latest, "sum": total}[definition.keep]


def _best_few(definition: Definition) -> Rule:
    """The entry has the latest time of the submits that count, and the data of the best."""
    marks, count = Marks(definition), definition.best_count
    width = marks.mark_bytes

    def parts(value: bytes) -> tuple[list[bytes], bytes]:
        data, state = split_tail(value[width:])
        return split_packed(state[:-3] or value[:width], width), data

    def best_few(entry: bytes, submit: bytes) -> bytes:
        (old, data), (new, new_data) = parts(entry), parts(submit)
        if (counted := sorted([*old, *new])[:count]) == old:
            return entry
        try:
            added = marks.pack(list(map(sum, zip(*map(marks.unpack, counted), strict=True))))
        except struct.error:
            raise InvalidArgument(_OVERFLOW) from None
        flag = TOO_FEW if definition.order == "low" and len(counted) < count else BEST
        state = b"".join(counted) + (len(counted) * width).to_bytes(2) + flag
        mark = added + max(each[-TIME_BYTES:] for each in counted)
        return value_of(mark, data if old and old[0] <= new[0] else new_data, state)

    return best_few
