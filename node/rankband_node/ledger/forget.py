"""Forgetting expired history: its submits fold into one base for each entry."""

from rankband.boards import LEADERBOARD_BYTES, boards_of, leaderboard_prefix
from rankband.definition import Definition
from rankband.keys import TIME_BYTES, Marks, after_prefix
from rankband.text import SEPARATOR
from rankband_node.ledger import rows
from rankband_node.ledger.draft import BASES, Draft
from rankband_node.ledger.judge import history_horizon
from rankband_node.ledger.keep import rule_of, value_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import HistoryRow, Table

_PASSES_PER_HISTORY = 8


def pass_number(definition: Definition, now_us: int) -> int:
    """A pass over a leaderboard's history is due whenever this changes."""
    return now_us * _PASSES_PER_HISTORY // (definition.history_seconds * 10**6)


def forget_some(
    ledger: Ledger, definition: Definition, cursor: bytes, most_rows: int, now_us: int
) -> tuple[Record | None, bytes | None]:
    """One step of a pass, which starts at the cursor b"". Returns the next, or None at the end."""
    history, leaderboard = ledger.view(Table.HISTORY), leaderboard_prefix(definition.id)
    found: list[bytes] = history.walk(
        cursor or leaderboard, after_prefix(leaderboard), most_rows
    ).tolist()
    if not found:
        return None, None
    # A player's submits must fold in the order they were received, so hers are taken whole.
    last_player = found[-1][: found[-1].index(SEPARATOR, LEADERBOARD_BYTES) + 1]
    found = [row for row in found if row < last_player] + history.starting_with(last_player)
    horizon = history_horizon(definition, now_us)
    edits = Edits()
    edits.removed[Table.HISTORY] = [row for row in found if row[-TIME_BYTES:] < horizon]
    _fold(ledger, definition, edits)
    return edits.record(ledger.time_us), after_prefix(last_player)


def _fold(ledger: Ledger, definition: Definition, edits: Edits) -> None:
    mark_bytes, keep = Marks(definition).mark_bytes, rule_of(definition)
    parsed = (HistoryRow.parse(row, mark_bytes) for row in edits.removed[Table.HISTORY])
    expired = sorted(parsed, key=lambda row: row.received)
    boards = {
        scope: boards_of(definition, *scope)
        for scope in {(r.scope, r.scope_count) for r in expired}
    }
    slots = [
        [r.player + SEPARATOR + board for board in boards[r.scope, r.scope_count]] for r in expired
    ]

    bases = Draft(ledger, definition, BASES)
    cleared = {
        row.player: bases.slots_of(row.player) for row in expired if row.kind == rows.REMOVAL
    }
    for row, its_slots in zip(expired, slots, strict=True):
        if row.player in cleared:
            cleared[row.player] += its_slots
    bases.load(slot for group in (*slots, *cleared.values()) for slot in group)

    for row, its_slots in zip(expired, slots, strict=True):
        if row.kind == rows.REMOVAL:
            bases.values.update(dict.fromkeys(cleared[row.player], b""))
        elif row.kind != rows.EMPTY_REMOVAL:
            for slot in its_slots:
                bases.values[slot] = keep(bases.values[slot], value_of(row.mark, row.data))
    bases.write(edits)
