"""The ledger's tables, and the bytes of their rows.

    entries   player 01 board mark
    extras    as in `extras.py`                 only for entries that have data, or the rare flag
    history   as in `history.py`
    held      leaderboard received player 01 match-id 01 periods 01
    attempts  player 01 period count
    rates     player 01 leaderboard FE times
    bans      player 01 leaderboard FE JSON flag
    unfinished  player 01 leaderboard FE kind period 01
    profiles  player 01 000000 FE name 01 data 01
    homes     player 01 leaderboard FE MessagePack 01
    activity  player 01 leaderboard FE time
    seats     player 01 leaderboard FE period division number following
    counters  02 01 period division count 01
    members   team 01 period kind mark member    the kinds are in `teams/members.py`
    feeds     02 01 leaderboard FE partition position forces 01

`bases` and `base-extras` are like `entries` and `extras`. They hold what each entry would be if
only the submits that history has forgotten had been made. So are `patches` and `patch-extras`,
which hold the entries of final periods that amendments have changed, and `withheld` and
`withheld-extras`, which hold those that are kept off their boards, as by a disqualification.
"""

from enum import StrEnum

import numpy as np

from rankband.model.checks import SEPARATOR
from rankband.model.periods import LEADERBOARD_BYTES, Ranges, Schedule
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
    PROFILES = "profiles"
    HOMES = "homes"
    ACTIVITY = "activity"
    SEATS = "seats"
    COUNTERS = "counters"
    MEMBERS = "members"
    FEEDS = "feeds"


BY_LEADERBOARD = (Table.HISTORY, Table.HELD)  # The rows of all others start with a player.
DERIVED = (Table.MEMBERS, Table.FEEDS)  # A backup leaves these out, as they are built again.
NO_LEADERBOARD = bytes(LEADERBOARD_BYTES)  # In a profile's row. Ids count from 1.


def no_entry(mark_bytes: int) -> bytes:
    """The mark in a patch that takes a player off a board."""
    return b"\x01".rjust(mark_bytes, b"\x00")


def dropped_from(table: Table, schedule: Schedule) -> Ranges:
    """The periods that a table no longer keeps."""
    if table in (Table.ENTRIES, Table.EXTRAS, Table.ATTEMPTS, Table.COUNTERS, Table.MEMBERS):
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
