"""What a submit makes of an entry: `best`, `latest` and `sum`.

Both are values: a mark, and then the data and a flag if there is either. No entry is b"".
Each rule gives the same entry whatever order submits with different times arrive in, but for one
case: a submit that gave no time is later than those before it, even if their clocks ran ahead.
"""

import operator
import struct
from collections.abc import Callable

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.model.definition import Definition
from rankband.model.keys import Marks, decode_time
from rankband.model.times import SECOND_US
from rankband_node.ledger.extras import CANCELLED_OUT, PLAIN

Rule = Callable[[bytes, bytes], bytes]


def value_of(mark: bytes, data: bytes) -> bytes:
    return mark + data + PLAIN if data else mark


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

    def total(entry: bytes, submit: bytes) -> bytes:
        if not entry:
            return submit
        only_zeros = entry[points] == zero and not entry[marks.mark_bytes :].endswith(CANCELLED_OUT)
        if submit[points] == zero:
            return submit if only_zeros and submit[time] < entry[time] else entry
        try:
            added = marks.pack(list(map(operator.add, marks.unpack(entry), marks.unpack(submit))))
        except struct.error:
            raise InvalidArgument("the player's sum would overflow 64 bits") from None
        setter = submit if only_zeros else latest(entry, submit)
        if added == zero:
            return added + setter[time] + setter[data] + CANCELLED_OUT
        return value_of(added + setter[time], setter[data])

    return {"best": best, "latest": latest, "sum": total}[definition.keep]
