"""The ledger's tables, and the bytes of their rows.

    entries   player 01 board mark
    extras    as in `extras.py`                 only for entries that have data, or the rare flag
    history   as in `history.py`
    held      leaderboard received player 01 match-id 01 periods 01
    attempts  player 01 period count
    rates     player 01 leaderboard FE times
    bans      player 01 leaderboard FE JSON flag
    unfinished  player 01 leaderboard FE kind period 01

`bases` and `base-extras` are like `entries` and `extras`. They hold what each entry would be if
only the submits that history has forgotten had been made. So are `patches` and `patch-extras`,
which hold the entries of final periods that amendments have changed, and `withheld` and
`withheld-extras`, which hold those that a disqualification keeps off their boards.
"""

from enum import StrEnum

import numpy as np

from rankband.model.checks import SEPARATOR
from rankband.model.periods import Ranges, Schedule
from rankband.transport import Keys


class Table(StrEnum):
    ENTRIES = "entries"
    EXTRAS = "extras"
    HISTORY = "history"
    BASES = "bases"
    BASE_EXTRAS = "base-extras"
    ATTEMPTS = "attempts"
    RATES = "rates"
    BANS = "bans"
    HELD = "held"
    PATCHES = "patches"
    PATCH_EXTRAS = "patch-extras"
    WITHHELD = "withheld"
    WITHHELD_EXTRAS = "withheld-extras"
    UNFINISHED = "unfinished"  # Moderation that takes several records, and lacks its last.


BY_LEADERBOARD = (Table.HISTORY, Table.HELD)  # The rows of all others start with a player.


def no_entry(mark_bytes: int) -> bytes:
    """The mark in a patch that takes a player off a board."""
    return b"\x01".rjust(mark_bytes, b"\x00")


def dropped_from(table: Table, schedule: Schedule) -> Ranges:
    """The periods that a table no longer keeps."""
    if table in (Table.ENTRIES, Table.EXTRAS, Table.ATTEMPTS):
        return schedule.gone
    if table in (Table.BASES, Table.BASE_EXTRAS):
        return schedule.sealed
    if table in (Table.PATCHES, Table.PATCH_EXTRAS, Table.WITHHELD, Table.WITHHELD_EXTRAS):
        return schedule.expired
    return []


def key_of(row: bytes) -> bytes:
    """The key, in a band, of a row that starts with a player: the player moves to the end."""
    player, _, rest = row.partition(SEPARATOR)
    return rest + player


def keys_of(entries: Keys) -> Keys:
    """`key_of`, for an array."""
    players, _, rest = np.strings.partition(entries, SEPARATOR)
    keys: Keys = np.strings.add(rest, players)
    return keys.astype(f"S{entries.itemsize - 1}")
