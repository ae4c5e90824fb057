"""Entries as a batch sees them: read from the tables together, then changed in a dict."""

from collections.abc import Iterable

from rankband.boards import leaderboard_prefix
from rankband.definition import Definition
from rankband.keys import Marks
from rankband.periods import is_within
from rankband.text import SEPARATOR
from rankband.wire.packing import to_keys
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table, dropped_from
from rankband_node.sorted_set.runs import order_of

ENTRIES = (Table.ENTRIES, Table.EXTRAS)
BASES = (Table.BASES, Table.BASE_EXTRAS)
PATCHES = (Table.PATCHES, Table.PATCH_EXTRAS)


class Draft:
    """`values` maps a slot, which is a player, 0x01 and a board, to a value as in `keep`."""

    def __init__(self, ledger: Ledger, definition: Definition, tables: tuple[Table, Table]) -> None:
        self._tables = tables
        self._dropped = dropped_from(tables[0], definition.schedule)
        self._marks, self._extras = map(ledger.view, tables)
        self._leaderboard = leaderboard_prefix(definition.id)
        self._mark_bytes = Marks(definition).mark_bytes
        self._before: tuple[list[bytes], list[bytes]] = [], []  # Slots, and their values.
        self.values: dict[bytes, bytes] = {}

    def load(self, slots: Iterable[bytes]) -> None:
        """Call it once, before any value is changed."""
        # In order, so that neither the search nor the rows that are written need sorting again.
        keys = to_keys(list(dict.fromkeys(slots)))
        distinct, mark = keys.take(order_of(keys)).tolist(), slice(-self._mark_bytes, None)
        values = [row[mark] for row in self._marks.find(distinct)]
        if self._extras.runs:
            rows = zip(values, distinct, self._extras.find(distinct), strict=True)
            values = [mark + extra[len(slot) :] for mark, slot, extra in rows]
        self._before = distinct, values
        self.values = dict(zip(distinct, values, strict=True))

    def slots_of(self, player: bytes) -> list[bytes]:
        """The slots in which she has a value in the tables, but for periods that they drop."""
        rows = self._marks.starting_with(player + SEPARATOR + self._leaderboard)
        slots = (row[: -self._mark_bytes] for row in rows)
        return [slot for slot in slots if not is_within(self._dropped, slot[len(player) + 1 :])]

    def write(self, edits: Edits) -> None:
        """An entry's extras are written anew with it, so that a record has the whole entry."""
        width, (marks, extras) = self._mark_bytes, self._tables
        removed, added, replaced = edits.removed[marks], edits.added[marks], 0
        values = self.values
        for slot, old in zip(*self._before, strict=True):
            if (new := values[slot]) == old:
                continue
            if old:
                replaced += bool(new)
                removed.append(slot + old[:width])
                if len(old) > width:
                    edits.removed[extras].append(slot + old[width:])
            if new:
                added.append(slot + new[:width])
                if len(new) > width:
                    edits.added[extras].append(slot + new[width:])
        edits.replaced[marks] += replaced
