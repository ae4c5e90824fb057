"""Entries as a batch sees them: read from the tables together, then changed in a dict."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, filterfalse
from typing import Protocol

from rankband.model.boards import NOWHERE, leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import after_prefix, marks_of
from rankband.model.periods import LEADERBOARD_BYTES, is_within, period_prefix
from rankband_node.ledger import extras
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table, dropped_from, no_entry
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
Moves = dict[bytes, tuple[bytes, bytes]]  # By slot, the old value and the new.


class Tables(Protocol):
    def view(self, table: Table) -> View: ...


def period_of(slot: bytes) -> bytes:
    """The prefix of a slot's period."""
    return period_prefix(slot.partition(SEPARATOR)[2])


@functools.lru_cache(maxsize=1_024)
def is_open(definition: Definition, period: bytes) -> bool:
    """Whether moderation changes the period without an amendment."""
    span = definition.schedule.of(period)
    return definition.schedule.reach.includes(span) and span.window in definition.schedule.places


@functools.lru_cache(maxsize=1_024)
def end_us_of(definition: Definition, period: bytes) -> int:
    return definition.schedule.of(period).end_us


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
        """Adds those that are not in `values` yet."""
        if self.values:
            slots = filterfalse(self.values.__contains__, slots)
        # In order, so that neither the search nor the rows that are written need sorting again.
        distinct, mark = sorted_keys(list(dict.fromkeys(slots))), slice(-self._mark_bytes, None)
        values = [row[mark] for row in self._marks.find(distinct)]
        find = self._extras.find
        if self._extras.size and any(stored := extras.stored_for(distinct, find)):
            self._stored.update(zip(distinct, stored, strict=True))
            values = list(map(bytes.__add__, values, extras.tails_of(distinct, stored, find)))
        self._before[0].extend(distinct)
        self._before[1].extend(values)
        self.values.update(zip(distinct, values, strict=True))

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
    """Changes to entries, whether those are on the boards or withheld from them.

    An entry is withheld while its player is disqualified or inactive, while it is a best N with
    too few submits, and while its player has no value for a followed key of its scope.
    """

    def __init__(
        self, ledger: Tables, definition: Definition, disqualified: Disqualified, now_us: int
    ) -> None:
        self._ledger = ledger
        self._definition = definition
        self._disqualified = disqualified
        self._mark_bytes = marks_of(definition).mark_bytes
        self._shown = EntryOverlay(ledger, definition, ENTRIES)
        self.may_withhold = bool(
            disqualified
            or definition.follow
            or definition.tracks_activity
            or (definition.best_count and definition.order == "low")
        )
        self._kept = EntryOverlay(ledger, definition, WITHHELD) if self.may_withhold else None
        self.now_us = now_us
        self.values = self._shown.values
        self.idle: set[bytes] = set()  # The players who are inactive. The caller sets it.
        self.filled: dict[bytes, list[bytes]] = {}  # By player: slots that the tables may lack.

    def load(self, slots: Iterable[bytes]) -> None:
        if not self._kept:
            self._shown.load(slots)
        elif new := [slot for slot in slots if slot not in self.values]:
            self._shown.load(new)
            self._kept.load(new)
            self.values.update({s: value for s in new if (value := self._kept.values[s])})

    def open_slots(self, player: bytes) -> Iterator[bytes]:
        """Where the tables have entries in open periods. It reads them as they are asked for."""
        overlays = self._shown, self._kept or EntryOverlay(self._ledger, self._definition, WITHHELD)
        is_wanted = functools.partial(is_open, self._definition)
        return chain(*(overlay.slots_of(player, is_wanted) for overlay in overlays))

    def belongs_off(self, slot: bytes, value: bytes) -> bool:
        """Whether an entry with this value is to be withheld."""
        player, _, board = slot.partition(SEPARATOR)
        period = period_prefix(board)
        if self._has_too_few(value) or NOWHERE + SEPARATOR in board[len(period) + 1 :]:
            return True
        state = self._disqualified.get(player, {}).get(period[LEADERBOARD_BYTES:])
        if state or not (self._kept and self._definition.tracks_activity):
            return bool(state)
        if self.now_us < end_us_of(self._definition, period):
            return player in self.idle
        # Once a period has ended it hides nobody more. Until it is final, a player can come back.
        was_hidden = bool(was := self._kept.values[slot]) and not self._has_too_few(was)
        is_final = not is_open(self._definition, period)
        return was_hidden and state is None and (is_final or player in self.idle)

    def _has_too_few(self, value: bytes) -> bool:
        return len(value) > self._mark_bytes and value.endswith(extras.TOO_FEW)

    def put(self, edits: Edits, values: Mapping[bytes, bytes], final: Collection[bytes]) -> Moves:
        """Writes these values. The slots in `final` also get patches, for their archives."""
        schedule = self._definition.schedule
        gone = {slot for slot in final if schedule.is_gone(period_of(slot))}
        self.load(values)
        old = {s: b"" if self._kept and self._kept.values[s] else v for s, v in self.values.items()}
        self.values.update(values)
        shown = self.write(edits, archived=gone)
        patches = EntryOverlay(self._ledger, self._definition, PATCHES)
        patches.load(final)
        patches.values = {slot: shown[slot] or no_entry(self._mark_bytes) for slot in final}
        patches.write(edits)
        return {
            slot: (b"" if slot in gone else old[slot], new)
            for slot, new in shown.items()
            if slot in gone or new != old[slot]
        }

    def write(self, edits: Edits, archived: Collection[bytes] = ()) -> dict[bytes, bytes]:
        """Also moves each entry to where it belongs. Returns what the boards are to show.

        The slots in `archived` are of periods that have left `entries`, and stay out of it.
        """
        if kept := self._kept:
            off = {s: v for s, v in self.values.items() if v and self.belongs_off(s, v)}
            kept.values = dict.fromkeys(kept.values, b"") | off
            self.values.update(dict.fromkeys(off, b""))
            kept.write(edits)
        self._shown.write(edits, archived)
        return self.values
