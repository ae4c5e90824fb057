"""The rows that hold entries' `data`, which the ledger writes and events are read from.

    extra    player 01 board data flag
    extra    player 01 board digest flag            if the data is shared
    shared   player 01 period F0 digest users data 01

One submit can count on 17 boards in each period, so large data is stored once for the period.
"""

import hashlib
from collections.abc import Callable, Sequence

from rankband.model.checks import SEPARATOR
from rankband.model.periods import period_prefix

# The flag that ends an extra.
PLAIN = b"\x01"
CANCELLED_OUT = b"\x02"  # A sum that is zero although not all its submits were.
# Between the data and these, a best N has the marks that it is made of and their length in bytes.
BEST = b"\x05"
TOO_FEW = b"\x06"  # It needs more submits to be ranked.
_AS_SHARED = {PLAIN: b"\x03", CANCELLED_OUT: b"\x04", BEST: b"\x07", TOO_FEW: b"\x08"}
_AS_INLINE = {shared: inline for inline, shared in _AS_SHARED.items()}

DIGEST_BYTES = 16
USERS_BYTES = 4
_NO_BOARD = b"\xf0"  # Stands in the place of a scope's number.

Find = Callable[[Sequence[bytes]], list[bytes]]  # The row that starts with each prefix, or b"".


def reference_to(tail: bytes) -> bytes:
    """A tail is data and a flag. This is what an extra holds in its place if the data is shared."""
    return hashlib.blake2b(tail[:-1], digest_size=DIGEST_BYTES).digest() + _AS_SHARED[tail[-1:]]


def is_reference(stored: bytes) -> bool:
    return stored[-1:] in _AS_INLINE


def period_slot_of(slot: bytes) -> bytes:
    """The start that a player's slots in one period share."""
    player, _, board = slot.partition(SEPARATOR)
    return player + SEPARATOR + period_prefix(board)


def shared_prefix(period_slot: bytes, reference: bytes) -> bytes:
    """The start of the row that holds the data."""
    return period_slot + _NO_BOARD + reference[:-1]


def stored_for(slots: Sequence[bytes], find: Find) -> list[bytes]:
    """What follows the slot in each one's extra: a tail, a reference, or nothing."""
    return [row[len(slot) :] for slot, row in zip(slots, find(slots), strict=True)]


def tails_of(slots: Sequence[bytes], stored: Sequence[bytes], find: Find) -> list[bytes]:
    """With the data in place of each reference."""
    users: dict[tuple[bytes, bytes], list[int]] = {}
    start = b""
    for place, (slot, each) in enumerate(zip(slots, stored, strict=True)):
        if each[-1:] in _AS_INLINE:
            start = start if start and slot.startswith(start) else period_slot_of(slot)
            users.setdefault((start, each), []).append(place)
    tails = list(stored)
    found = stored_for([shared_prefix(*key) for key in users], find) if users else []
    for ((_, reference), places), shared in zip(users.items(), found, strict=True):
        tail = shared[USERS_BYTES:-1] + _AS_INLINE[reference[-1:]]
        for place in places:
            tails[place] = tail
    return tails


def data_of(slots: Sequence[bytes], find: Find) -> list[bytes]:
    return [split_tail(tail)[0] for tail in tails_in(slots, find)]


def tails_in(slots: Sequence[bytes], find: Find) -> list[bytes]:
    return tails_of(slots, stored_for(slots, find), find)


def split_tail(tail: bytes) -> tuple[bytes, bytes]:
    """The data, and for a best N all that follows it."""
    if tail[-1:] not in (BEST, TOO_FEW):
        return tail[:-1], b""
    start = len(tail) - 3 - int.from_bytes(tail[-3:-1])
    return tail[:start], tail[start:]
