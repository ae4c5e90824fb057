"""Taking every row of a player out of the ledger. Scrubbing later takes them out of its files."""

import json

import numpy as np

from rankband.boards import leaderboard_prefix
from rankband.keys import after_prefix
from rankband.text import SEPARATOR
from rankband_coordinator.records import Erasure
from rankband_node.gone import Gone
from rankband_node.ledger.held import held_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import BY_LEADERBOARD, Table

_MOST_ROWS = 10_000  # In one record.


def erase(ledger: Ledger, erasure: Erasure, now_us: int) -> tuple[Record, bool]:
    """The record to commit, and whether there is more to do."""
    player, edits, room = erasure.player.encode(), Edits(), _MOST_ROWS
    # Held submits go first, as they point into history.
    for table in sorted(Table, key=lambda table: (table is not Table.HELD, table is Table.HISTORY)):
        rows = _rows_of(ledger, table, player)
        kept = Gone(ledger.catalog, table).spared(np.array(rows)).tolist() if rows else []
        edits.removed[table] = [row for row, live in zip(rows, kept, strict=True) if live][:room]
        room -= len(edits.removed[table])
    time_us = ledger.next_time_us(now_us)
    levels = record.edits if (record := edits.record(time_us)) else {}
    told = {"player": erasure.player, "by": erasure.by, "reason": erasure.reason}
    return Record(time_us, levels, erased=json.dumps(told, ensure_ascii=False)), not room


def _rows_of(ledger: Ledger, table: Table, player: bytes) -> list[bytes]:
    view = ledger.view(table)
    if table not in BY_LEADERBOARD:
        return view.starting_with(player + SEPARATOR)
    if table is Table.HELD:
        return [row for row, _ in held_of(ledger, player)]
    starts = [leaderboard_prefix(id_) + player + SEPARATOR for id_ in ledger.catalog.by_id]
    ends = list(map(after_prefix, starts))
    first, last = view.count_below(np.array([*starts, *ends], np.bytes_)).reshape(2, -1)
    found = (view.walk(starts[n], ends[n], _MOST_ROWS) for n in np.flatnonzero(last - first))
    return [row for rows in found for row in rows.tolist()]
