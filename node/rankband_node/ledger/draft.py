"""Entries as a batch sees them: read from the tables together, then changed in a dict."""

from collections.abc import Iterable

from rankband.boards import leaderboard_prefix
from rankband.definition import Definition
from rankband.keys import Marks
from rankband.text import SEPARATOR
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table

ENTRIES = (Table.ENTRIES, Table.EXTRAS)
BASES = (Table.BASES, Table.BASE_EXTRAS)


class Draft:
    """`values` maps a slot, which is a player, 0x01 and a board, to a value as in `keep`."""

    def __init__(self, ledger: Ledger, definition: Definition, tables: tuple[Table, Table]) -> None:
        self._tables = tables
        self._schedule = definition.schedule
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
        """The slots in which she has a value in the tables, but for periods that are gone."""
        rows = self._marks.starting_with(player + SEPARATOR + self._leaderboard)
        slots = (row[: -self._mark_bytes] for row in rows)
        return [slot for slot in slots if not self._schedule.is_gone(slot[len(player) + 1 :])]

    def write(self, edits: Edits) -> None:
        width = self._mark_bytes
        rows = zip(self._before.items(), self.values.values(), strict=True)
        changed = [(slot, old, new) for (slot, old), new in rows if new != old]
        for table, part in zip(self._tables, (slice(width), slice(width, None)), strict=True):
            parts = [
                (slot, old[part], new[part]) for slot, old, new in changed if old[part] != new[part]
            ]
            edits.removed[table] += [slot + old for slot, old, _ in parts if old]
            edits.added[table] += [slot + new for slot, _, new in parts if new]


def ends_after(definition: Definition, slot: bytes, time_us: int) -> bool:
    return definition.schedule.of(slot.partition(SEPARATOR)[2]).end_us > time_us
