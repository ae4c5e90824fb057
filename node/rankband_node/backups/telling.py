"""Logging what a restore has loaded once more, in the form that the audit stream is read from.

The records that load the rows will not do: they part entries from their data, come in no order,
and have neither definitions nor archived periods.
"""

import json
from collections.abc import Mapping

from rankband import limits
from rankband.admin.definitions import foreign_definition
from rankband.errors import InvalidArgument
from rankband.model.checks import SEPARATOR
from rankband.model.keys import END_OF_KEYS, TIME_BYTES, after_key, is_time
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_node.audit import players
from rankband_node.backups.rows import check_undefined
from rankband_node.ledger.entry_overlay import ENTRIES, PATCHES, WITHHELD
from rankband_node.ledger.extras import split_tail, tails_in
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table
from rankband_node.storage.sorted_set import Level
from rankband_protos.internal.record_pb2 import TableEdit, Told

MOST_ROWS = 4_096  # In one record, which a reader turns into events all at once.

# In the order in which they are told, after the archives: a patch corrects an archived entry.
TABLES = (Table.HISTORY, Table.ENTRIES, Table.PATCHES, Table.WITHHELD, *players.TABLES)

_EXTRAS = dict([ENTRIES, PATCHES, WITHHELD])


def check_given(told: Told) -> None:
    """The command gives what the ledger lacks: definitions, and archived entries."""
    try:
        for text in told.defined:
            foreign_definition(json.loads(text))
    except (ValueError, RecursionError):
        raise InvalidArgument("a definition is not JSON") from None
    if (
        told.history
        or told.players
        or told.states
        or not len(told.entries) == len(told.data) <= MOST_ROWS
        or not all(row.find(SEPARATOR) > 0 and is_time(row[-TIME_BYTES:]) for row in told.entries)
        or any(len(data) > limits.DATA_BYTES for data in told.data)
    ):
        raise InvalidArgument("the batch has malformed entries of an archive")


def tell_given(ledger: Ledger, told: Told) -> tuple[Record | None, bytes]:
    check_undefined(ledger)
    return Record(ledger.time_us, restored=True, told=told), b""


def tell_next(
    ledger: Ledger, table: Table, start: bytes, take: int, mark_bytes: Mapping[int, int]
) -> tuple[Record | None, bytes]:
    """The record for a table's next rows, and where to go on; empty at the end."""
    check_undefined(ledger)
    if table not in TABLES:
        raise InvalidArgument(f"the rows of {table} are no events")
    if not (rows := ledger.view(table).walk(start, END_OF_KEYS, take).tolist()):
        return None, b""
    if table is Table.HISTORY:
        told = Told(history=rows)
    elif table in players.TABLES:
        told = Told(players=[TableEdit(table=table, runs=Level.of(rows).pack())])
    else:
        slots = [_slot_of(row, mark_bytes) for row in rows]
        tails = tails_in(slots, ledger.view(_EXTRAS[table]).find)
        data, states = zip(*map(split_tail, tails), strict=True)
        told = Told(entries=rows, data=data, withheld=table is Table.WITHHELD)
        told.states.extend(states if any(states) else ())
    following = after_key(rows[-1]) if len(rows) == take else b""
    return Record(ledger.time_us, restored=True, told=told), following


def _slot_of(row: bytes, mark_bytes: Mapping[int, int]) -> bytes:
    id_ = int.from_bytes(row.partition(SEPARATOR)[2][:LEADERBOARD_BYTES])
    if not TIME_BYTES < (width := mark_bytes.get(id_, 0)) < len(row):
        raise InvalidArgument(f"the backup has rows of leaderboard {id_}, but not its definition")
    return row[:-width]
