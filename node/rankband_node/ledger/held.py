"""The table of held submits, in the order received. The submits themselves are in history."""

import weakref

import numpy as np

from rankband.model.checks import SEPARATOR
from rankband.model.keys import END_OF_KEYS, TIME_BYTES, after_prefix
from rankband.model.periods import LEADERBOARD_BYTES, split_periods
from rankband_node.ledger.history import HistoryRow, row_prefix
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.rows import Table
from rankband_node.storage.sorted_set import View

_PIECE_ROWS = 4_096

_periods: weakref.WeakKeyDictionary[View, frozenset[bytes]] = weakref.WeakKeyDictionary()


def held_row(leaderboard: bytes, row: HistoryRow) -> bytes:
    periods = bytes([len(row.periods)]) + b"".join(row.periods)
    return (
        leaderboard + row.received + row_prefix(b"", row.player, row.match_id) + periods + b"\x01"
    )


def _parts(row: bytes) -> list[bytes]:
    """The player, the match id and the rest."""
    return row[LEADERBOARD_BYTES + TIME_BYTES :].split(SEPARATOR, 2)


def held_count(ledger: Ledger, leaderboard: bytes) -> int:
    bounds = np.array([leaderboard, after_prefix(leaderboard)])
    return int(np.diff(ledger.view(Table.HELD).count_below(bounds))[0])


def held_after(ledger: Ledger, leaderboard: bytes, place: bytes, size: int) -> list[bytes]:
    """Held submits' rows of history. `place` is a time received and a player, or empty."""
    start = after_prefix(leaderboard + place) if place else leaderboard
    rows = ledger.view(Table.HELD).walk(start, after_prefix(leaderboard), size).tolist()
    return ledger.view(Table.HISTORY).find([row_prefix(leaderboard, *_parts(r)[:2]) for r in rows])


def held_of(ledger: Ledger, player: bytes, leaderboard: bytes) -> list[tuple[bytes, bytes]]:
    """The player's rows, each with its match id."""
    pieces = ledger.view(Table.HELD).pieces(leaderboard, after_prefix(leaderboard), _PIECE_ROWS)
    rows = (row for piece in pieces for row in piece[np.strings.find(piece, player) >= 0].tolist())
    return [(row, _parts(row)[1]) for row in rows if _parts(row)[0] == player]


def held_periods(ledger: Ledger) -> frozenset[bytes]:
    """The prefixes of the periods that have held submits. Worked out once for each change."""
    view = ledger.view(Table.HELD)
    if view not in _periods:
        rows = (
            row for piece in view.pieces(b"", END_OF_KEYS, _PIECE_ROWS) for row in piece.tolist()
        )
        fields = {(row[:LEADERBOARD_BYTES], _parts(row)[2]) for row in rows}
        _periods[view] = frozenset(
            leaderboard + period
            for leaderboard, field in fields
            for period in split_periods(field[1:], field[0])
        )
    return _periods[view]
