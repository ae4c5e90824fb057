"""Entries as a batch sees them: read from the tables together, then changed in a dict."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Protocol

from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import after_prefix, marks_of
from rankband.model.periods import LEADERBOARD_BYTES, is_within, period_prefix
from rankband_node.ledger import extras
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table, dropped_from
from rankband_node.storage.sorted_set import View
from rankband_node.storage.sorted_set.runs import sorted_keys

ENTRIES = (Table.ENTRIES, Table.EXTRAS)
BASES = (Table.BASES, Table.BASE_EXTRAS)
PATCHES = (Table.PATCHES, Table.PATCH_EXTRAS)
WITHHELD = (Table.WITHHELD, Table.WITHHELD_EXTRAS)

_PIECE_ROWS = 1_024
_WORTH_SHARING_BYTES = 256  # The least that sharing must save on one period's boards.
# By player and then by period, without the leaderboard's prefix: whether the player is disqualified
# there. False while the entries are on their way back.
Disqualified = Mapping[bytes, Mapping[bytes, bool]]


class Tables(Protocol):
    def view(self, table: Table) -> View: ...


def period_of(slot: bytes) -> bytes:
    """The prefix of a slot's period."""
    return period_prefix(slot.partition(SEPARATOR)[2])


class EntryOverlay:
    """`values` maps a slot, which is a player, 0x01 and a board, to a value as in `keep`."""

    def __init__(self, ledger: Tables, definition: Definition, tables: tuple[Table, Table]) -> None:
        self._tables = tables
        self._dropped = dropped_from(tables[0], definition.schedule)
        self._marks, self._extras = map(ledger.view, tables)
        self._leaderboard = leaderboard_prefix(definition.id)
        self._mark_bytes = marks_of(definition).mark_bytes
        self._scopes = len(definition.scopes)
        self._before: tuple[list[bytes], list[bytes]] = [], []  # Slots, and their values.
        self._stored: dict[bytes, bytes] = {}  # What follows each slot in its extra, if any does.
        self.values: dict[bytes, bytes] = {}

    def load(self, slots: Iterable[bytes]) -> None:
        """Call it once, before any value is changed."""
        # In order, so that neither the search nor the rows that are written need sorting again.
        distinct, mark = sorted_keys(list(dict.fromkeys(slots))), slice(-self._mark_bytes, None)
        values = [row[mark] for row in self._marks.find(distinct)]
        find = self._extras.find
        if self._extras.size and any(stored := extras.stored_for(distinct, find)):
            self._stored = dict(zip(distinct, stored, strict=True))
            values = list(map(bytes.__add__, values, extras.tails_of(distinct, stored, find)))
        self._before = distinct, values
        self.values = dict(zip(distinct, values, strict=True))

    def slots_of(self, player: bytes, is_wanted: Callable[[bytes], bool] = bool) -> Iterator[bytes]:
        """Where the player has a value, in the periods that are wanted and that the tables keep."""
        is_kept = functools.cache(lambda p: not is_within(self._dropped, p) and is_wanted(p))
        start = player + SEPARATOR
        cursor, end = start + self._leaderboard, after_prefix(start + self._leaderboard)
        while rows := self._marks.walk(cursor, end, _PIECE_ROWS).tolist():
            slots = [row[: -self._mark_bytes] for row in rows]
            yield from (slot for slot in slots if is_kept(period_of(slot)))
            if len(rows) < _PIECE_ROWS:
                return
            period = period_of(slots[-1])
            cursor = after_prefix(slots[-1] if is_kept(period) else start + period)

    def write(self, edits: Edits, skipped: Collection[bytes] = ()) -> None:
        """An entry's extras are written anew with it, so that a record has the whole entry."""
        width, (marks, _) = self._mark_bytes, self._tables
        removed, added, replaced = edits.removed[marks], edits.added[marks], 0
        values, with_extras = self.values, []
        for slot, old in zip(*self._before, strict=True):
            if (new := values[slot]) == old or (skipped and slot in skipped):
                continue
            if old:
                replaced += bool(new)
                removed.append(slot + old[:width])
            if new:
                added.append(slot + new[:width])
            if len(old) > width or len(new) > width:
                with_extras.append(slot)
        edits.replaced[marks] += replaced
        if with_extras:
            self._write_extras(edits, with_extras)

    def _write_extras(self, edits: Edits, slots: Iterable[bytes]) -> None:
        removed, added = edits.removed[self._tables[1]], edits.added[self._tables[1]]
        old, width = self._stored, self._mark_bytes
        gained: list[tuple[bytes, bytes]] = []  # Each is a period slot and a reference.
        lost: list[tuple[bytes, bytes]] = []
        data: dict[bytes, bytes] = {}  # By digest.
        start, value, stored, is_shared = b"", b"", b"", False
        for slot in slots:
            if self.values[slot] != value:  # Neighbours mostly get the same.
                value = self.values[slot]
                stored = value[width:]
                saved_bytes = (len(stored) - extras.DIGEST_BYTES) * self._scopes
                if is_shared := saved_bytes >= _WORTH_SHARING_BYTES:
                    stored = extras.reference_to(stored)
                    data[stored[:-1]] = value[width:-1]
            was_shared = extras.is_reference(before := old.get(slot, b""))
            if is_shared or was_shared:
                start = start if start and slot.startswith(start) else extras.period_slot_of(slot)
            if before:
                removed.append(slot + before)
                lost += [(start, before)] * was_shared
            if stored:
                added.append(slot + stored)
                gained += [(start, stored)] * is_shared
        users: Counter[bytes] = Counter()  # How many more each shared row has, by its prefix.
        for changes, sign in ((gained, 1), (lost, -1)):
            for key, count in Counter(changes).items():
                users[extras.shared_prefix(*key)] += sign * count
        prefixes = list(users)
        found = extras.stored_for(prefixes, self._extras.find)
        for prefix, shared in zip(prefixes, found, strict=True):
            removed += [prefix + shared] if shared else []
            if count := int.from_bytes(shared[: extras.USERS_BYTES]) + users[prefix]:
                rest = shared[extras.USERS_BYTES : -1] or data[prefix[-extras.DIGEST_BYTES :]]
                added.append(prefix + count.to_bytes(extras.USERS_BYTES) + rest + extras.PLAIN)


class Entries:
    """Changes to entries, whether those are on the boards or withheld by a disqualification."""

    def __init__(
        self,
        ledger: Tables,
        definition: Definition,
        slots: Iterable[bytes],
        disqualified: Disqualified,
    ) -> None:
        self._shown = EntryOverlay(ledger, definition, ENTRIES)
        self._shown.load(slots)
        self.values = self._shown.values
        self.withheld: set[bytes] = set()  # The slots that belong off the boards.
        self._kept: EntryOverlay | None = None
        if disqualified:
            states = {slot: _state_of(slot, disqualified) for slot in self.values}
            self.withheld = {slot for slot, state in states.items() if state}
            self._kept = EntryOverlay(ledger, definition, WITHHELD)
            self._kept.load(slot for slot, state in states.items() if state is not None)
            self.values.update({slot: value for slot, value in self._kept.values.items() if value})

    def write(self, edits: Edits, archived: Collection[bytes] = ()) -> dict[bytes, bytes]:
        """Also moves each entry to where it belongs. Returns what the boards are to show.

        The slots in `archived` are of periods that have left `entries`, and stay out of it.
        """
        if kept := self._kept:
            kept.values = {s: self.values[s] if s in self.withheld else b"" for s in kept.values}
            self.values.update(dict.fromkeys(self.withheld, b""))
            kept.write(edits)
        self._shown.write(edits, archived)
        return self.values


def _state_of(slot: bytes, disqualified: Disqualified) -> bool | None:
    periods = disqualified.get(slot.partition(SEPARATOR)[0])
    return periods.get(period_of(slot)[LEADERBOARD_BYTES:]) if periods else None
