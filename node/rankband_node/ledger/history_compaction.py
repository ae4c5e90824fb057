"""Forgetting expired history: its submits fold into one base for each entry."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import Marks, after_prefix, encode_time
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_node.ledger.entry_overlay import BASES, EntryOverlay
from rankband_node.ledger.history import LASTING, HistoryRow, kind_of
from rankband_node.ledger.homes import homes_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import most_rows
from rankband_node.ledger.recount import (
    REMOVALS,
    Earnings,
    as_they_are,
    reach_of,
    received_of,
    rows_in_order,
)
from rankband_node.ledger.rows import Table
from rankband_node.ledger.unfinished import being_merged
from rankband_node.ledger.work import Turn, Work, logged_definition

_PASSES_PER_HISTORY = 8
_REMOVAL_ROWS = 20  # Looking up a removal's bases costs about as much as folding so many rows.


def pass_number(definition: Definition, now_us: int) -> int:
    """A pass over a leaderboard's history is due whenever this changes."""
    kept_us = definition.retention.history.kept_us(definition.history_us, now_us)
    return now_us * _PASSES_PER_HISTORY // kept_us


def has_history(ledger: Ledger, leaderboard: int) -> bool:
    bounds = np.array([leaderboard_prefix(leaderboard), leaderboard_prefix(leaderboard + 1)])
    first, last = ledger.view(Table.HISTORY).count_below(bounds)
    return bool(last > first)


class HistoryCompaction:
    """One pass over a leaderboard's history. A player's submits fold in the order received."""

    def __init__(
        self, ledger: Ledger, leaderboard: int, size: int, is_barred: Callable[[], bool]
    ) -> None:
        """A step takes about `size` rows. Once `is_barred`, it forgets no more."""
        self._ledger = ledger
        self._leaderboard = leaderboard
        self._size = size
        self._is_barred = is_barred
        self._is_over = False

    def run(self, now_us: int) -> Work[None]:
        definition = logged_definition(self._ledger, self._leaderboard)
        horizon = encode_time(definition.forgets_before_us(now_us))
        size, step_rows = self._size, min(self._size, most_rows(definition))

        def has_expired(row: bytes) -> bool:
            return received_of(row) < horizon and kind_of(row) not in LASTING

        cursor = leaderboard_prefix(definition.id)
        end = after_prefix(cursor)
        while cursor < end and not self._is_over:
            view = self._ledger.view(Table.HISTORY)
            rows: list[bytes] = view.walk(cursor, end, size).tolist()
            expired: Iterator[bytes]
            if len(rows) == size and (player := _player_of(rows[0])) == _player_of(rows[-1]):
                expired = yield from rows_in_order(view, player, size, has_expired)
                cursor = after_prefix(player)
            else:
                cursor = _player_of(rows[-1]) if len(rows) == size else end
                whole = (row for row in rows if row < cursor)
                expired = iter(sorted(filter(has_expired, whole), key=received_of))
            left: list[bytes] = []
            while not self._is_over and (left := [*left, *islice(expired, step_rows - len(left))]):
                left = yield partial(self._fold, left)
            yield None

    def _fold(self, rows: list[bytes], turn: Turn) -> list[bytes]:
        """Returns those that are left for the next step."""
        ledger, definition = self._ledger, logged_definition(self._ledger, self._leaderboard)
        horizon = encode_time(definition.forgets_before_us(turn.time_us + 1))
        if self._is_barred() or received_of(rows[-1]) >= horizon:  # History has been lengthened.
            self._is_over = True
            return []
        rows = list(filter(None, as_they_are(ledger.view(Table.HISTORY), rows)))
        mark_bytes, span_of = Marks(definition).mark_bytes, definition.schedule.of
        players = {row: _player_of(row)[LEADERBOARD_BYTES:-1] for row in rows}
        if merging := being_merged(ledger, definition.id):  # The merge goes by their history.
            rows = [row for row in rows if players[row] not in merging]
        bases = EntryOverlay(ledger, definition, BASES)
        earnings = Earnings(definition, homes_of(ledger, definition, players.values()))
        slots: list[bytes] = []
        folded: list[HistoryRow] = []
        room = self._size
        for row in (HistoryRow.parse(each, mark_bytes) for each in rows):
            if row.kind in REMOVALS:
                reached = bases.slots_of(row.player, lambda p: reach_of(row).includes(span_of(p)))  # noqa: B023
                cleared = list(islice(reached, room))
                if len(cleared) == room:  # The removal stays until it has few bases left to clear.
                    if not folded:
                        slots = cleared
                    break
                slots += cleared
                room = max(1, room - len(cleared) - _REMOVAL_ROWS)
            slots += earnings.boards.slots(row)
            folded.append(row)
            if room == 1 < self._size:
                break
        bases.load(slots)
        earnings.start_from(bases.values if folded else {})
        for row in folded:
            earnings.count(row)
        bases.values = earnings.values_of(bases.values)
        bases.write(turn.edits)
        turn.edits.removed[Table.HISTORY] = rows[: len(folded)]
        return rows[len(folded) :]


def _player_of(row: bytes) -> bytes:
    """The prefix that all of a player's rows share."""
    return row[: row.index(SEPARATOR, LEADERBOARD_BYTES) + 1]
