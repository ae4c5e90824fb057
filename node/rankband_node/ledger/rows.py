"""The ledger's tables, and the bytes of their rows.

    entries   player 01 board mark
    extras    player 01 board data flag         only for entries that have data, or the rare flag
    history   leaderboard player 01 match-id 01 kind mark periods scope-count scope 00 data received
    attempts  player 01 period count

`bases` and `base-extras` are like `entries` and `extras`. They hold what each entry would be if
only the submits that history has forgotten had been made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from rankband.keys import TIME_BYTES
from rankband.periods import ALL_TIME, LEADERBOARD_BYTES, PERIOD_BYTES
from rankband.text import SEPARATOR
from rankband.wire.packing import Keys


class Table(StrEnum):
    ENTRIES = "entries"
    EXTRAS = "extras"
    HISTORY = "history"
    BASES = "bases"
    BASE_EXTRAS = "base-extras"
    ATTEMPTS = "attempts"


# The flag that ends a row of extras.
PLAIN = b"\x01"
CANCELLED_OUT = b"\x02"  # A sum that is zero although not all its submits were.

# The kinds of row in history.
SUBMIT = b"s"
IMPROVING_SUBMIT = b"i"
REMOVAL = b"r"
EMPTY_REMOVAL = b"n"  # She had no entries.


def keys_of(entries: Keys) -> Keys:
    """The keys, in a band, of rows that start with a player: she moves to the end."""
    players, _, rest = np.strings.partition(entries, SEPARATOR)
    keys: Keys = np.strings.add(rest, players)
    return keys.astype(f"S{entries.itemsize - 1}")


def boards_field(periods: Sequence[bytes], scope_count: int, scope: bytes) -> bytes:
    """With the definition, this gives the boards of a submit, even after scopes are added."""
    return bytes([len(periods)]) + b"".join(periods) + bytes([scope_count]) + scope + b"\x00"


@dataclass(frozen=True, slots=True)
class HistoryRow:
    player: bytes
    kind: bytes
    mark: bytes  # For a removal, zeros and then the time up to which periods had closed.
    periods: tuple[bytes, ...]  # Their prefixes, without the leaderboard's.
    scope_count: int
    scope: bytes
    data: bytes
    received: bytes

    @classmethod
    def parse(cls, row: bytes, mark_bytes: int) -> Self:
        player, _, body = row[LEADERBOARD_BYTES:].split(SEPARATOR, 2)
        mark, start, periods = body[1 : 1 + mark_bytes], 2 + mark_bytes, []
        for _ in range(body[start - 1]):
            periods.append(
                body[start : start + (1 if body[start] == ALL_TIME[0] else PERIOD_BYTES)]
            )
            start += len(periods[-1])
        scope, _, data = body[start + 1 : -TIME_BYTES].partition(b"\x00")
        received = body[-TIME_BYTES:]
        return cls(player, body[:1], mark, tuple(periods), body[start], scope, data, received)


def without_match_id(row: bytes, prefix: bytes) -> bytes:
    """An expired row under a name that no match id can have, so that its own can be used again."""
    player_end = row.index(SEPARATOR, LEADERBOARD_BYTES) + 1
    return (
        row[:player_end]
        + b"\x02"
        + row[-TIME_BYTES:].hex().encode()
        + SEPARATOR
        + row[len(prefix) :]
    )
