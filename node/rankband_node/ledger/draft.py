"""Entries as a batch sees them: read from the tables together, then changed in a dict."""

from collections.abc import Iterable

from rankband.boards import leaderboard_prefix
from rankband.definition import Definition
from rankband.keys import Marks
from rankband.periods import is_within
from rankband.text import SEPARATOR
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table, dropped_from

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
        self._before: dict[bytes, bytes] = {}
        self.values: dict[bytes, bytes] = {}

    def load(self, slots: Iterable[bytes]) -> None:
        """Call it once, before any value is changed."""
        distinct = list(dict.fromkeys(slots))
        values = [row[-self._mark_bytes :] for row in self._marks.find(distinct)]
        if self._extras.runs:
            rows = zip(values, distinct, self._extras.find(distinct), strict=True)
            values = [mark + extra[len(slot) :] for mark, slot, extra in rows]
        self._before = dict(zip(distinct, values, strict=True))
        self.values = dict(self._before)

    def slots_of(self, player: bytes) -> list[bytes]:
        """The slots in which she has a value in the tables, but for periods that they drop."""
        rows = self._marks.starting_with(player + SEPARATOR + self._leaderboard)
        slots = (row[: -self._mark_bytes] for row in rows)
        return [slot for slot in slots if not is_within(self._dropped, slot[len(player) + 1 :])]

    def write(self, edits: Edits) -> None:
        """An entry's extras are written anew with it, so that a record has the whole entry."""
        width = self._mark_bytes
        rows = zip(self._before.items(), self.values.values(), strict=True)
        changed = [(slot, old, new) for (slot, old), new in rows if new != old]
        marks, extras = self._tables
        edits.removed[marks] += [slot + old[:width] for slot, old, _ in changed if old]
        edits.added[marks] += [slot + new[:width] for slot, _, new in changed if new]
        edits.removed[extras] += [s + old[width:] for s, old, _ in changed if len(old) > width]
        edits.added[extras] += [s + new[width:] for s, _, new in changed if len(new) > width]
