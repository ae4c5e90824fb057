"""One player on one leaderboard, as moderation changes them.

Nearly all moderation is the same: change what the player's history says, and work the entries out
from it again. A bot can have a million rows, so that is done in slices, from the tables as they
were at the start, while submits go on. Those of this player are counted in before each write.
"""

import json
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from rankband.errors import Busy, InvalidArgument, Outdated
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.keys import Marks, after_prefix, encode_time
from rankband.model.periods import Reach, is_within
from rankband_node.ledger import history
from rankband_node.ledger.entry_overlay import (
    BASES,
    Entries,
    EntryOverlay,
    Moves,
    end_us_of,
    is_open,
    period_of,
)
from rankband_node.ledger.held import held_row
from rankband_node.ledger.history import HistoryRow, row_prefix
from rankband_node.ledger.homes import Home, at_home, homes_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.placing import counting_window
from rankband_node.ledger.record import Erasing, Record
from rankband_node.ledger.recount import REMOVALS, Earnings, received_of, rows_in_order
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import (
    Activity,
    Attempts,
    Bans,
    Slots,
    decode_bans,
    leaderboard_slot,
    period_slot,
)
from rankband_node.ledger.work import Turn, Work, logged_definition
from rankband_node.storage.sorted_set import View

_USES_AN_ATTEMPT = (*history.COUNTED, history.HELD)
_READS_PER_WRITE = 4  # A slice of reading takes so many times the rows of a step that writes.


@dataclass(frozen=True)
class _Snapshot:
    views: Mapping[Table, View]

    def view(self, table: Table) -> View:
        return self.views[table]


class PlayerEdit:
    """Use it in a `with` block, and call `begin` first in each step."""

    def __init__(self, ledger: Ledger, leaderboard: int, player: bytes, size: int) -> None:
        """One step writes about `size` rows."""
        self.ledger = ledger
        self.definition = logged_definition(ledger, leaderboard)
        self.player = player
        self.size = size
        self.leaderboard = leaderboard_prefix(leaderboard)
        self.bans = Bans()
        self._homes = homes_of(ledger, self.definition, [player])
        self.earnings = Earnings(self.definition, self._homes)
        self._prefix = self.leaderboard + player + SEPARATOR
        self.mark_bytes = Marks(self.definition).mark_bytes
        self._ban_slot = leaderboard_slot(player, self.leaderboard)
        self._snapshot = _Snapshot({t: ledger.view(t) for t in (Table.HISTORY, *BASES)})
        self._counted_to = encode_time(ledger.time_us)
        self._arrived: deque[bytes] = deque()  # In the order received.
        self._keeps_up = False  # `earnings` is whole, so new submits are counted as they come.
        self._overflow: InvalidArgument | None = None
        self._last_removal = b""
        self.merged_at = b""  # After `work_out`: earlier submits have gone to another player.
        self._counted_at = self._homes.get(player)  # The home that `earnings` goes by.
        self._is_erased = False

    def __enter__(self) -> Self:
        self.ledger.followers.append(self._follow)
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.followers.remove(self._follow)

    def _follow(self, record: Record) -> None:
        if record.erased:
            self._is_erased |= Erasing.parse(record.erased).player.encode() == self.player
        elif rows := record.edits.get(Table.HISTORY):
            added, _ = rows.clipped(self._prefix, after_prefix(self._prefix)).sides()
            new = (row for row in added if received_of(row) > self._counted_to)
            self._arrived += sorted(new, key=received_of)
            if self._keeps_up:
                self._count_arrived(len(self._arrived))

    def parse(self, row: bytes) -> HistoryRow:
        return HistoryRow.parse(row, self.mark_bytes)

    def find(self, name: bytes) -> bytes:
        """The row with this match id or other name, as it is now; or b""."""
        prefix = row_prefix(self.leaderboard, self.player, name)
        return self.ledger.view(Table.HISTORY).find([prefix])[0]

    def rows(self, wanted: Callable[[bytes], object] = bool) -> Work[Iterator[bytes]]:
        """As they were at the start, in the order received."""
        view = self._snapshot.view(Table.HISTORY)
        return rows_in_order(view, self._prefix, _READS_PER_WRITE * self.size, wanted)

    def work_out(
        self, wanted: Collection[bytes] | None = None, kinds: Mapping[bytes, bytes] | None = None
    ) -> Work[None]:
        """Fills `earnings`, for all slots or the `wanted`. Raises if a sum overflows.

        `kinds` has the kinds that rows are about to get, by the time that they were received.
        """
        wanted = None if self.definition.follow else wanted  # A move may join any two slots.
        self.earnings = Earnings(self.definition, self._homes, wanted)
        self._counted_at = self._homes.get(self.player)
        most, kinds = _READS_PER_WRITE * self.size, kinds or {}
        yield from self.start_from_bases(wanted)
        done = 0
        for row in map(self.parse, (yield from self.rows())):
            if row.received in kinds:
                row = replace(row, kind=kinds[row.received])
            if (done := done + self._count(row)) >= most:
                done = 0
                yield None
        while (backlog := len(self._arrived)) > most:
            self._count_arrived(most)
            yield None
            self._count_arrived(len(self._arrived) - (backlog - most))  # Submits that came since.
        self._keeps_up = True

    def start_from_bases(self, wanted: Collection[bytes] | None = None) -> Work[None]:
        most = _READS_PER_WRITE * self.size
        all_bases = EntryOverlay(self._snapshot, self.definition, BASES).slots_of(self.player)
        slots = all_bases if wanted is None else iter(wanted)
        while piece := list(islice(slots, most)):
            bases = EntryOverlay(self._snapshot, self.definition, BASES)
            bases.load(piece)
            self.earnings.start_from(bases.values)
            if len(piece) == most:
                yield None

    def _count(self, row: HistoryRow) -> int:
        if row.kind in REMOVALS:
            self._last_removal = row.received
            self.merged_at = row.received if row.merge else self.merged_at
        return self.earnings.count(row)

    def begin(self) -> None:
        """Catches up with the ledger."""
        if self._is_erased:
            raise Busy("the player is being erased")
        followed = self.definition.follow
        self.definition = logged_definition(self.ledger, self.definition.id)
        if self.definition.follow and not followed:
            raise Outdated("the leaderboard has begun to follow its players")
        self.bans = decode_bans(self._ban_table().values[self._ban_slot])

    def count_arrivals(self) -> None:
        """Brings `earnings` up to date with the player's submits. Raises if a sum overflows."""
        self._count_arrived(len(self._arrived))
        if self._overflow:
            raise self._overflow
        if (home := self.home).stays and home != self._counted_at:
            self.earnings.rehome(self.player, home)
            self._counted_at = home

    @property
    def home(self) -> Home:
        return homes_of(self.ledger, self.definition, [self.player]).get(self.player, Home())

    def _count_arrived(self, count: int) -> None:
        if not (definition := self.ledger.catalog.by_id.get(self.definition.id)):
            self._arrived.clear()
            return
        self.earnings.redefine(definition)
        for row in (self.parse(self._arrived.popleft()) for _ in range(count)):
            self._counted_to = row.received
            try:
                self._count(row)
            except InvalidArgument as error:
                self._overflow = error

    def _ban_table(self) -> Slots:
        return Slots(self.ledger, Table.BANS, [self._ban_slot])

    def set_bans(self, turn: Turn, bans: Bans) -> None:
        """At most once in a step."""
        table, self.bans = self._ban_table(), bans
        table.values[self._ban_slot] = bans.encode()
        table.write(turn.edits)

    def is_open(self, period: bytes) -> bool:
        """Whether moderation changes the period without an amendment."""
        return is_open(self.definition, period)

    def has_closed(self, period: bytes) -> bool:
        return end_us_of(self.definition, period) <= self.definition.timeline.closed_us

    def check_settled(self, slots: Iterable[bytes]) -> None:
        """A league that has closed holds still until all its players have their next divisions."""
        definition = self.definition
        for period in by_period(slots) if definition.leagues else ():
            if (
                self.has_closed(period)
                and end_us_of(definition, period) > definition.timeline.settled_us
            ):
                raise Busy("the period's leagues are still being settled")

    def open_slots(self) -> Iterator[bytes]:
        """Where the player has entries in open periods now. It reads them as they are asked for."""
        return Entries(self.ledger, self.definition, {}, 0).open_slots(self.player)

    def entries(self, turn: Turn, slots: Iterable[bytes]) -> Entries:
        disqualified = {self.player: periods} if (periods := self.bans.disqualified) else {}
        entries = Entries(self.ledger, self.definition, disqualified, turn.time_us)
        entries.idle = Activity(self.ledger, self.definition, [self.player]).idle(turn.time_us)
        entries.load(slots)
        return entries

    def recount(self, turn: Turn, slots: Iterable[bytes], *, amend: bool = False) -> Moves:
        """Sets entries to their `earnings`, and returns those that may have changed on a board.

        A final period changes only with `amend`. It then also gets patches, for its archive.
        """
        self.count_arrivals()
        schedule, final = self.definition.schedule, set()
        values: dict[bytes, bytes] = {}
        slots = dict.fromkeys(at_home(self.definition, self._counted_at, slot) for slot in slots)
        for period, alike in by_period(slots).items():
            if not self.is_open(period):
                if not amend or is_within(schedule.sealed, period):
                    continue
                final.update(alike)
            is_hidden = self.bans.hide(schedule.of(period))
            values |= dict.fromkeys(alike, b"") if is_hidden else self.earnings.values_of(alike)
        self.check_settled(values)
        return self.put(turn, values, final)

    def put(self, turn: Turn, values: Mapping[bytes, bytes], final: Collection[bytes]) -> Moves:
        """Writes entries, to their boards or as withheld. The slots in `final` get patches."""
        return self.entries(turn, ()).put(turn.edits, values, final)

    def note(
        self,
        turn: Turn,
        fields: Mapping[str, object],
        name: bytes = b"",
        kind: bytes = history.NOTE,
    ) -> None:
        received = turn.next_time()
        text = json.dumps(
            {key: value for key, value in fields.items() if value}, ensure_ascii=False
        )
        name, mark = history.NOTED + (name or received.hex().encode()), bytes(self.mark_bytes)
        row = HistoryRow(self.player, name, kind, received, mark, data=text.encode())
        turn.edits.added[Table.HISTORY].append(row.encode(self.leaderboard))

    def add_removal(self, turn: Turn, request_id: bytes, had_entries: bool) -> None:
        """The player starts again in the open periods, with all attempts back."""
        self.count_arrivals()
        kind = history.REMOVAL if had_entries else history.EMPTY_REMOVAL
        reach = self.definition.schedule.reach
        self._count(self.write_removal(turn, request_id, turn.next_time(), reach, kind))
        slots = Attempts.slots_of(self.ledger, self.player, self.leaderboard)
        attempts = Attempts(self.ledger, (slot for slot in slots if self.is_open(period_of(slot))))
        attempts.values = dict.fromkeys(attempts.values, b"")
        attempts.write(turn.edits)

    def write_removal(
        self,
        turn: Turn,
        name: bytes,
        received: bytes,
        reach: Reach,
        kind: bytes = history.REMOVAL,
        merge: str = "",
    ) -> HistoryRow:
        """The row that keeps all earlier submits from counting in the periods of `reach`."""
        mark = encode_time(reach.after_us).rjust(self.mark_bytes, b"\x00")
        row = HistoryRow(
            self.player, name, kind, received, mark, reach.waiting, merge=merge.encode()
        )
        turn.edits.added[Table.HISTORY].append(row.encode(self.leaderboard))
        return row

    def change_rows(self, turn: Turn, changes: Sequence[tuple[HistoryRow, HistoryRow]]) -> None:
        """Replaces rows that are as they are now. Call `move_attempts` if kinds change."""
        for pair in changes:
            for side, row in zip((turn.edits.removed, turn.edits.added), pair, strict=True):
                side[Table.HISTORY].append(row.encode(self.leaderboard))
                if row.kind == history.HELD:
                    side[Table.HELD].append(held_row(self.leaderboard, row))

    def move_attempts(self, turn: Turn, changes: Sequence[tuple[HistoryRow, HistoryRow]]) -> None:
        """A submit that stops counting gives its attempt back. It comes after `work_out`."""
        definition, more = self.definition, []
        for old, new in changes if definition.max_attempts else ():
            for period in old.periods if old.received > self._last_removal else ():
                counts = definition.schedule.window_of(period) == counting_window(definition)
                if counts and self.is_open(prefix := self.leaderboard + period):
                    step = (new.kind in _USES_AN_ATTEMPT) - (old.kind in _USES_AN_ATTEMPT)
                    more.append((period_slot(self.player, prefix), step))
        attempts = Attempts(self.ledger, (slot for slot, _ in more))
        for slot, step in more:
            attempts.add(slot, step)
        attempts.write(turn.edits)


def by_period(slots: Iterable[bytes]) -> dict[bytes, list[bytes]]:
    groups: dict[bytes, list[bytes]] = {}
    for slot in slots:
        groups.setdefault(period_of(slot), []).append(slot)
    return groups
