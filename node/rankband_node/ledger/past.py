"""A replica's tables as of a recent position, whether it has applied more or less than that."""

from rankband.errors import CutTooOld
from rankband_node.ledger.record import Record
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.ledger.rows import Table
from rankband_node.sorted_set import View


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
