"""Taking every row of a player out of the ledger. Scrubbing later takes them out of its files."""

from collections.abc import Callable, Iterator

import numpy as np

from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.keys import Marks, after_key, after_prefix
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.transport import Keys
from rankband_coordinator.metadata.records import Erasure
from rankband_node.ledger import history
from rankband_node.ledger.held import held_row
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.purge_filter import PurgeFilter, of_teams
from rankband_node.ledger.record import Erasing
from rankband_node.ledger.rows import BY_LEADERBOARD, Table
from rankband_node.ledger.work import Turn, Work

_HISTORY_FIRST = sorted(set(Table) - {Table.HELD}, key=lambda t: (t is not Table.HISTORY, t))


def erase(ledger: Ledger, current: Callable[[], Erasure], size: int) -> Work[None]:
    """`current` raises once the erasure is past this stage. A step removes about `size` rows.

    The player's submits are rejected meanwhile, and the first step stops any other moderation.
    History goes first, so that forgetting cannot fold it into tables that are already clean.
    """
    erasure = current()
    player = erasure.player.encode()
    pieces = ((t, rows) for t in _HISTORY_FIRST for rows in _pieces_of(ledger, t, player, size))

    def step(turn: Turn) -> bool:
        current()
        room = size
        for table, rows in pieces:
            _remove(ledger, turn, table, rows)
            if (room := room - len(rows)) <= 0:
                break
        turn.erased = Erasing(erasure.player, erasure.by, erasure.reason, more=room <= 0).text
        return room <= 0

    while (yield step):
        pass


def _pieces_of(ledger: Ledger, table: Table, player: bytes, size: int) -> Iterator[Keys]:
    """Each is read from the table as it is when it is asked for."""
    starts = [player + SEPARATOR]
    if table in BY_LEADERBOARD:
        starts = [leaderboard_prefix(id_) + starts[0] for id_ in ledger.catalog.by_id]
        bounds = np.array([*starts, *map(after_prefix, starts)], np.bytes_)
        first, last = ledger.view(table).count_below(bounds).reshape(2, -1)
        starts = [starts[n] for n in np.flatnonzero(last - first)]
    for start in starts:
        cursor, end = start, after_prefix(start)
        while len(rows := ledger.view(table).walk(cursor, end, size)):
            yield rows
            cursor = after_key(bytes(rows[-1]))


def _remove(ledger: Ledger, turn: Turn, table: Table, found: Keys) -> None:
    """Rows that a purge is to drop must not be removed as well."""
    is_kept = PurgeFilter(ledger.catalog, table).spared(found)
    rows = found[is_kept & ~of_teams(ledger.catalog, table, found)].tolist()
    turn.edits.removed[table] += rows
    for row in rows if table is Table.HISTORY else ():
        if history.kind_of(row) == history.HELD:
            leaderboard = row[:LEADERBOARD_BYTES]
            width = Marks(ledger.catalog.by_id[int.from_bytes(leaderboard)]).mark_bytes
            turn.edits.removed[Table.HELD].append(
                held_row(leaderboard, HistoryRow.parse(row, width))
            )
