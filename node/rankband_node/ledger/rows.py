"""The ledger's tables, and the bytes of their rows.

    entries   player 01 board mark
    extras    player 01 board data flag         only for entries that have data, or the rare flag
    history   leaderboard player 01 match-id 01 kind mark scope-count scope 00 data received

`bases` and `base-extras` are like `entries` and `extras`. They hold what each entry would be if
only the submits that history has forgotten had been made.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np

from rankband.boards import LEADERBOARD_BYTES
from rankband.keys import TIME_BYTES
from rankband.text import SEPARATOR
from rankband.wire.packing import Keys


class Table(StrEnum):
    ENTRIES = "entries"
    EXTRAS = "extras"
    HISTORY = "history"
    BASES = "bases"
    BASE_EXTRAS = "base-extras"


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


def scope_field(scope_count: int, scope: bytes) -> bytes:
    """With the definition, this gives the boards of a submit, even after scopes are added."""
    return bytes([scope_count]) + scope + b"\x00"


@dataclass(frozen=True, slots=True)
class HistoryRow:
    player: bytes
    kind: bytes
    mark: bytes
    scope_count: int
    scope: bytes
    data: bytes
    received: bytes

    @classmethod
    def parse(cls, row: bytes, mark_bytes: int) -> Self:
        player, _, body = row[LEADERBOARD_BYTES:].split(SEPARATOR, 2)
        scope, _, data = body[2 + mark_bytes : -TIME_BYTES].partition(b"\x00")
        mark, scope_count = body[1 : 1 + mark_bytes], body[1 + mark_bytes]
        return cls(player, body[:1], mark, scope_count, scope, data, body[-TIME_BYTES:])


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
