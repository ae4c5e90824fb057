"""Forgetting expired history: its submits fold into one base for each entry."""

from collections.abc import Iterable

from rankband.boards import leaderboard_prefix
from rankband.definition import Definition
from rankband.history import LASTING, HistoryRow, kind_of
from rankband.keys import TIME_BYTES, Marks, after_key, after_prefix
from rankband.periods import LEADERBOARD_BYTES
from rankband.text import SEPARATOR
from rankband_node.ledger.draft import BASES, Draft
from rankband_node.ledger.judge import history_horizon
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.recount import REMOVALS, Recount
from rankband_node.ledger.rows import Table
from rankband_node.sorted_set import View

_PASSES_PER_HISTORY = 8


def pass_number(definition: Definition, now_us: int) -> int:
    """A pass over a leaderboard's history is due whenever this changes."""
    return now_us * _PASSES_PER_HISTORY // (definition.history_seconds * 10**6)


class Pass:
    """One pass over a leaderboard's history, in steps that each look at `most_rows` rows.

    A player's submits must fold in the order they were received, which is not the order of her
    rows. If she has more than one step takes, her rows are searched for the oldest, those are
    folded, and that is repeated until none has expired.
    """

    def __init__(self, ledger: Ledger, definition: Definition, most_rows: int) -> None:
        self._ledger = ledger
        self._definition = definition
        self._most_rows = most_rows
        self._cursor = leaderboard_prefix(definition.id)
        self._end = after_prefix(self._cursor)
        self._searched = b""  # The player whose rows are being searched.
        self._oldest: list[bytes] = []

    def step(self, now_us: int) -> tuple[Record | None, bool]:
        """The record to commit, and whether there is more to do."""
        history, horizon = (
            self._ledger.view(Table.HISTORY),
            history_horizon(self._definition, now_us),
        )
        end = after_prefix(self._searched) if self._searched else self._end
        found: list[bytes] = history.walk(self._cursor, end, self._most_rows).tolist()
        cut_short = len(found) == self._most_rows
        if cut_short and _player_of(found[0]) == _player_of(found[-1]):
            self._searched, self._cursor = _player_of(found[0]), after_key(found[-1])
            self._oldest = self._oldest_expired([*self._oldest, *found], horizon)
            return None, True
        if self._searched:
            expired = self._end_search(history, found, horizon)
        else:
            self._cursor = _player_of(found[-1]) if cut_short else self._end
            expired = self._oldest_expired([row for row in found if row < self._cursor], horizon)
        edits = Edits()
        edits.removed[Table.HISTORY] = expired
        _fold(self._ledger, self._definition, edits)
        return edits.record(self._ledger.time_us), self._cursor < self._end

    def _end_search(self, history: View, found: list[bytes], horizon: bytes) -> list[bytes]:
        player, oldest = self._searched, self._oldest
        self._searched, self._oldest, self._cursor = b"", [], player
        # A row whose match id was used again during the search has moved to the front.
        moved = history.walk(player, player + b"\x03", self._most_rows).tolist()
        expired = self._oldest_expired(
            {*filter(None, history.find(oldest)), *moved, *found}, horizon
        )
        if len(expired) < self._most_rows:
            self._cursor = after_prefix(player)
        return expired

    def _oldest_expired(self, found: Iterable[bytes], horizon: bytes) -> list[bytes]:
        expired = (
            row for row in found if row[-TIME_BYTES:] < horizon and kind_of(row) not in LASTING
        )
        return sorted(expired, key=lambda row: row[-TIME_BYTES:])[: self._most_rows]


def _player_of(row: bytes) -> bytes:
    """The prefix that all her rows share."""
    return row[: row.index(SEPARATOR, LEADERBOARD_BYTES) + 1]


def _fold(ledger: Ledger, definition: Definition, edits: Edits) -> None:
    mark_bytes, counter = Marks(definition).mark_bytes, Recount(definition)
    parsed = (HistoryRow.parse(row, mark_bytes) for row in edits.removed[Table.HISTORY])
    expired = sorted(parsed, key=lambda row: row.received)
    bases = Draft(ledger, definition, BASES)
    slots = {row.player: bases.slots_of(row.player) for row in expired if row.kind in REMOVALS}
    for row in expired:
        slots.setdefault(row.player, []).extend(counter.slots(row))
    bases.load(slot for hers in slots.values() for slot in hers)
    for row in expired:
        counter.apply(bases.values, row, slots[row.player])
    bases.write(edits)
