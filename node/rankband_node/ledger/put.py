"""Setting entries outright, while a leaderboard is being replayed from events."""

from collections.abc import Sequence

from rankband import limits
from rankband.boards import board_of, scope_for, scope_of
from rankband.definition import Definition
from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.keys import TIME_BYTES, Marks, is_time
from rankband.text import SEPARATOR, split_texts
from rankband_node.ledger.draft import BASES, ENTRIES, Draft
from rankband_node.ledger.keep import value_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record


def put_entries(
    ledger: Ledger, definition: Definition, rows: Sequence[Sequence[bytes]]
) -> tuple[Record | None, None]:
    """A row is a player, board, mark and data. With no board, she loses all her entries.

    They become bases too, as if history had already forgotten their submits.
    """
    if not definition.timeline.replaying:
        raise Conflict(f"leaderboard {quoted(definition.name)} is not being replayed")
    for row in rows:
        _check(definition, *row)
    edits = Edits()
    for tables in (ENTRIES, BASES):
        draft, values = Draft(ledger, definition, tables), {}
        for player, board, mark, data in rows:
            slots = [player + SEPARATOR + board] if board else list(draft.slots_of(player))
            values.update(dict.fromkeys(slots, value_of(mark, data) if mark else b""))
        draft.load(values)
        draft.values = values
        draft.write(edits)
    return edits.record(ledger.time_us), None


def _check(definition: Definition, player: bytes, board: bytes, mark: bytes, data: bytes) -> None:
    split_texts(player, "player ids", 1)
    if board and not _is_board(definition, board):
        raise InvalidArgument("the batch has a malformed board")
    whole = len(mark) == Marks(definition).mark_bytes and is_time(mark[-TIME_BYTES:])
    if (mark and not (whole and board)) or len(data) > limits.DATA_BYTES:
        raise InvalidArgument("the batch has a malformed entry")


def _is_board(definition: Definition, board: bytes) -> bool:
    try:
        scope = scope_of(definition, board_of(definition, board))
    except (IndexError, ValueError):
        return False
    return board == definition.schedule.of(board).prefix + scope_for(definition, scope)
