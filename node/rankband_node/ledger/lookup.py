"""Reading players' entries from a partition, as they are or as they were a moment ago."""

from collections.abc import Sequence

from rankband import limits
from rankband.errors import CutTooOld, InvalidArgument
from rankband.model.checks import SEPARATOR
from rankband.model.keys import after_prefix
from rankband_node.ledger.extras import data_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.recent import Committed
from rankband_node.ledger.record import Record
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.ledger.rows import Table, key_of
from rankband_node.storage.sorted_set import View


def look_up(
    ledger: Ledger,
    board: bytes,
    players: Sequence[bytes],
    mark_bytes: int,
    *,
    with_data: bool,
    undone: Sequence[Committed],
) -> tuple[list[bytes], list[bytes]]:
    """The players' marks, empty where there is none, and their data if it is wanted."""
    suffix, entries = SEPARATOR + board, ledger.view(Table.ENTRIES)
    slots = [player + suffix for player in players]
    rows = (entries.without([c.entries for c in undone]) if undone else entries).find(slots)
    marks = [row[-mark_bytes:] for row in rows]
    if not with_data:
        return marks, []
    extras = ledger.view(Table.EXTRAS).without([c.extras for c in undone])
    return marks, data_of(slots, extras.find)


def look_up_boards(
    ledger: Ledger, period: bytes, player: bytes, mark_bytes: int, *, with_data: bool
) -> tuple[list[bytes], list[bytes]]:
    """The player's key on each board of a period, and its data if that is wanted."""
    prefix = player + SEPARATOR + period
    entries = ledger.view(Table.ENTRIES)
    rows = entries.walk(prefix, after_prefix(prefix), limits.PLAYER_BOARDS + 1).tolist()
    check_board_count(len(rows))
    slots = [row[:-mark_bytes] for row in rows] if with_data else []
    return list(map(key_of, rows)), data_of(slots, ledger.view(Table.EXTRAS).find)


def check_board_count(count: int) -> None:
    if count > limits.PLAYER_BOARDS:
        raise InvalidArgument(
            f"the player is on over {limits.PLAYER_BOARDS:,} boards of the period"
        )


async def tables_at(replica: LedgerReplica, position: int) -> dict[Table, View]:
    """`position` must be committed. The log supplies what lies between."""
    applied, views = replica.ledger.position, {table: replica.ledger.view(table) for table in Table}
    reached, end = sorted((applied, position))
    between = []
    while reached < end:
        records = await replica.records_after(reached)
        if not records:
            raise CutTooOld("the log does not reach the cut")
        between += [Record.decode(payload) for at, payload in records if at <= end]
        reached = records[-1][0]
    for table, view in views.items():
        levels = [record.edits[table] for record in between if table in record.edits]
        views[table] = view.without(levels) if applied > position else View([*view.levels, *levels])
    return views
