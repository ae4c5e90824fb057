"""One player on one leaderboard, as a moderator changes her.

All moderation is the same: change what her history says, and work her entries out from it again.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from rankband import history
from rankband.boards import leaderboard_prefix
from rankband.definition import Definition
from rankband.history import HistoryRow, row_prefix
from rankband.keys import Marks, encode_time
from rankband.periods import Reach
from rankband.text import SEPARATOR
from rankband_node.ledger.bans import Bans
from rankband_node.ledger.draft import BASES, ENTRIES, PATCHES, Draft
from rankband_node.ledger.held import held_row
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.placing import counting_window
from rankband_node.ledger.record import Edits
from rankband_node.ledger.recount import REMOVALS, Recount
from rankband_node.ledger.rows import Table, no_entry
from rankband_node.ledger.slots import Attempts, Slots, leaderboard_slot, period_slot

_USES_AN_ATTEMPT = (*history.COUNTED, history.HELD)


class Dossier:
    """Nothing happens to the ledger: `edits` gathers what would. Call `recount` at most once."""

    def __init__(
        self, ledger: Ledger, definition: Definition, player: bytes, times_us: Iterator[int]
    ) -> None:
        self._ledger = ledger
        self._definition = definition
        self._player = player
        self._times_us = times_us
        self._leaderboard = leaderboard_prefix(definition.id)
        self._mark_bytes = Marks(definition).mark_bytes
        self._changed: dict[bytes, tuple[HistoryRow | None, HistoryRow]] = {}
        self._ban_slot = leaderboard_slot(player, self._leaderboard)
        self._ban_table = Slots(ledger, Table.BANS, [self._ban_slot])
        self._starts_again = False
        self._edits = Edits()
        self.bans = Bans.decode(self._ban_table.values[self._ban_slot])
        self.counter = Recount(definition)

    @cached_property
    def _stored(self) -> dict[bytes, HistoryRow]:
        prefix = self._leaderboard + self._player + SEPARATOR
        rows = self._ledger.view(Table.HISTORY).starting_with(prefix)
        return {(row := HistoryRow.parse(r, self._mark_bytes)).match_id: row for r in rows}

    def rows(self) -> list[HistoryRow]:
        """As they will be, in the order received."""
        rows = self._stored | {match_id: new for match_id, (_, new) in self._changed.items()}
        return sorted(rows.values(), key=lambda row: row.received)

    def find(self, match_id: bytes) -> HistoryRow | None:
        prefix = row_prefix(self._leaderboard, self._player, match_id)
        (row,) = self._ledger.view(Table.HISTORY).find([prefix])
        return HistoryRow.parse(row, self._mark_bytes) if row else None

    def change(self, stored: HistoryRow, **changes: Any) -> None:
        self._changed[stored.match_id] = stored, replace(stored, **changes)

    def note(self, kind: bytes = history.NOTE, /, **fields: str | None) -> None:
        received = encode_time(next(self._times_us))
        text = json.dumps(
            {name: value for name, value in fields.items() if value}, ensure_ascii=False
        )
        name, mark = history.NOTED + received.hex().encode(), bytes(self._mark_bytes)
        self._changed[name] = (
            None,
            HistoryRow(self._player, name, kind, received, mark, data=text.encode()),
        )

    def add_removal(self, request_id: bytes, had_entries: bool) -> None:
        reach, received = self._definition.schedule.reach, encode_time(next(self._times_us))
        kind = history.REMOVAL if had_entries else history.EMPTY_REMOVAL
        mark = encode_time(reach.after_us).rjust(self._mark_bytes, b"\x00")
        row = HistoryRow(self._player, request_id, kind, received, mark, reach.waiting)
        self._changed[request_id], self._starts_again = (None, row), True

    def clear(self, reach: Reach) -> bool:
        """Drops her entries from these periods, and says whether there were any."""
        entries = Draft(self._ledger, self._definition, ENTRIES)
        slots = entries.slots_of(self._player)
        entries.load(slot for slot in slots if reach.includes(self.counter.span_of(slot)))
        entries.values = dict.fromkeys(entries.values, b"")
        entries.write(self._edits)
        return bool(entries.values)

    def every_slot(self) -> set[bytes]:
        bases = Draft(self._ledger, self._definition, BASES).slots_of(self._player)
        return {*bases, *(slot for row in self.rows() for slot in self.counter.slots(row))}

    def has_earned(self, reach: Reach) -> bool:
        """Whether she would have an entry in these periods if she were not banned."""
        slots = (slot for slot in self.every_slot() if reach.includes(self.counter.span_of(slot)))
        return any(self._earned(slots).values())

    def _earned(self, slots: Iterable[bytes]) -> dict[bytes, bytes]:
        bases = Draft(self._ledger, self._definition, BASES)
        bases.load(slots)
        values = bases.values
        for row in self.rows() if values else ():
            self.counter.apply(values, row, list(values) if row.kind in REMOVALS else ())
        return values

    def recount(
        self, slots: Iterable[bytes], *, amend: bool = False
    ) -> dict[bytes, tuple[bytes, bytes]]:
        """Returns the old and new value of each that may have changed. Raises if a sum overflows.

        A final period changes only with `amend`. It then also gets a patch, for its archive.
        """
        ledger, definition, span_of = self._ledger, self._definition, self.counter.span_of
        schedule = definition.schedule
        distinct = sorted(set(slots))
        final = [slot for slot in distinct if not schedule.reach.includes(span_of(slot))]
        # A final period's sum must not overflow either, or history could never fold its submits.
        values = self._earned(distinct)
        for slot in () if amend else final:
            del values[slot]
        values = {s: b"" if self.bans.hide(span_of(s)) else value for s, value in values.items()}
        entries, patches = Draft(ledger, definition, ENTRIES), Draft(ledger, definition, PATCHES)
        entries.load(slot for slot in values if not schedule.is_gone(span_of(slot).prefix))
        patches.load(final if amend else ())
        old = dict(entries.values)
        entries.values = {slot: values[slot] for slot in old}
        patches.values = {s: values[s] or no_entry(self._mark_bytes) for s in patches.values}
        entries.write(self._edits)
        patches.write(self._edits)
        return {s: (old.get(s, b""), new) for s, new in values.items() if old.get(s) != new}

    def edits(self) -> Edits:
        edits, leaderboard = self._edits, self._leaderboard
        for pair in self._changed.values():
            for side, row in zip((edits.removed, edits.added), pair, strict=True):
                if row:
                    side[Table.HISTORY].append(row.encode(leaderboard))
                    side[Table.HELD] += [held_row(leaderboard, row)] * (row.kind == history.HELD)
        self._ban_table.values[self._ban_slot] = self.bans.encode()
        self._ban_table.write(edits)
        self._attempts().write(edits)
        return edits

    def _attempts(self) -> Attempts:
        """A submit that stops counting gives its attempt back, and a removal gives back all."""
        definition, ledger, span_of = self._definition, self._ledger, self.counter.span_of
        reach = definition.schedule.reach
        if self._starts_again:
            slots = Attempts.slots_of(ledger, self._player, self._leaderboard)
            attempts = Attempts(ledger, (slot for slot in slots if reach.includes(span_of(slot))))
            attempts.values = dict.fromkeys(attempts.values, b"")
            return attempts
        changes = []
        edited = [
            (old, new) for old, new in self._changed.values() if old and definition.max_attempts
        ]
        removals = [row.received for row in self.rows() if row.kind in REMOVALS] if edited else []
        for old, new in edited:
            more = (new.kind in _USES_AN_ATTEMPT) - (old.kind in _USES_AN_ATTEMPT)
            for period in old.periods if old.received > max(removals, default=b"") else ():
                span = span_of(slot := period_slot(self._player, self._leaderboard + period))
                if span.window == counting_window(definition) and reach.includes(span):
                    changes.append((slot, more))
        attempts = Attempts(ledger, (slot for slot, _ in changes))
        for slot, more in changes:
            attempts.add(slot, more)
        return attempts
