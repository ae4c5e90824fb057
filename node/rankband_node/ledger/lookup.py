"""Reading players' entries from a partition, as they are or as they were a moment ago."""

from collections.abc import Sequence

from rankband.text import SEPARATOR
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.recent import Committed
from rankband_node.ledger.rows import Table


def look_up(
    ledger: Ledger,
    board: bytes,
    players: Sequence[bytes],
    mark_bytes: int,
    *,
    with_data: bool,
    undone: Sequence[Committed],
) -> tuple[bytes, list[bytes]]:
    """Their marks end to end, zeros where there is none, and their data if it is wanted."""
    suffix, no_mark = SEPARATOR + board, bytes(mark_bytes)
    slots = [player + suffix for player in players]
    rows = ledger.view(Table.ENTRIES).without([c.entries for c in undone]).find(slots)
    marks = b"".join([row[-mark_bytes:] or no_mark for row in rows])
    if not with_data:
        return marks, []
    extras = ledger.view(Table.EXTRAS).without([c.extras for c in undone]).find(slots)
    return marks, [extra[len(slot) : -1] for slot, extra in zip(slots, extras, strict=True)]
