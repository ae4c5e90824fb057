"""What a leaderboard keeps about players beside their entries, as one record changes it.

That is a home if it has `follow`, a seat if it has `leagues`, and the time of the last submit if it
has `inactive_after`. A leaderboard with none of them has no roster.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, islice
from typing import NamedTuple

from rankband import limits
from rankband.errors import Busy, InvalidArgument, quoted
from rankband.model.boards import NOWHERE, leaderboard_prefix, values_by_key, with_values
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, marks_of
from rankband.model.periods import PERIOD_BYTES
from rankband_node.ledger.entry_overlay import BASES, Entries, EntryOverlay, is_open
from rankband_node.ledger.homes import Home, Values, decode_home, moved_slot, renamed, values_of
from rankband_node.ledger.keep import rule_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import Counts, Seat, note_seat, raise_counts
from rankband_node.ledger.slots import Activity, PlayerSlots, with_rows
from rankband_node.ledger.unfinished import being_merged

Changes = dict[bytes, bytes]  # New values, by slot.
_WITH_ENTRIES = Table.ENTRIES, Table.WITHHELD, Table.BASES


class Move(NamedTuple):
    """A move that has been worked out, and may still be dropped."""

    home: Home
    entries: Changes
    bases: Changes


class Roster:
    def __init__(
        self,
        ledger: Ledger,
        definition: Definition,
        players: Collection[bytes],
        entries: Entries,
        offered: Mapping[bytes, Seat],
    ) -> None:
        """`offered` are seats for those of the players who have none in the current period."""
        self._definition = definition
        self._entries = entries
        self._ledger = ledger
        self._offered = offered
        self._counts: Counts = {}
        self._keep = rule_of(definition)
        self._leaderboard = leaderboard = leaderboard_prefix(definition.id)
        self.bases = EntryOverlay(ledger, definition, BASES)
        self.homes = PlayerSlots(
            ledger, Table.HOMES, leaderboard, players if definition.follow else ()
        )
        self.seats = PlayerSlots(
            ledger, Table.SEATS, leaderboard, players if definition.leagues else ()
        )
        self.activity = Activity(ledger, definition, players)
        entries.idle = self.activity.idle(entries.now_us)
        # Most players whose home is not known are new, and one search for all of them shows that.
        homeless = [player for player, home in self.homes.values.items() if not home]
        self._new = set(homeless) - with_rows(ledger, _WITH_ENTRIES, leaderboard, homeless)
        unsure = [p for p, time in self.activity.values.items() if not time or p in entries.idle]
        self._hidden = with_rows(ledger, [Table.WITHHELD], leaderboard, unsure)
        self._scopes: dict[tuple[bytes, bytes], tuple[bytes, Values]] = {}  # By home and scope.

    def home_of(self, player: bytes) -> Home:
        return decode_home(self.homes.values.get(player, b""))

    def scope_of(
        self, player: bytes, given: bytes, periods: tuple[bytes, ...]
    ) -> tuple[bytes, Values]:
        """The scope that a submit counts under, and the values of its followed keys."""
        leagues = self._definition.leagues
        scope, values = self._at_home(player, given) if self._definition.follow else (given, {})
        if leagues and periods and not scope.partition(SEPARATOR)[0]:  # Theirs is the first key.
            scope = self.seat_of(player, periods[0]).league(leagues) + scope
        return scope, values

    def _at_home(self, player: bytes, given: bytes) -> tuple[bytes, Values]:
        """The answer is kept for other players, unless it depends on this one's entries."""
        definition, home, is_new = self._definition, self.homes.values[player], player in self._new
        if (home or is_new) and (known := self._scopes.get((home, given))):
            return known
        pairs = values_by_key(definition, given).items()
        values = self.completed(player, {key: value for key, value in pairs if value})
        found = with_values(definition, given, values), values
        if is_new or decode_home(home).values.keys() == values.keys():
            self._scopes[home, given] = found
        return found

    def completed(self, player: bytes, given: Values) -> Values:
        """A value for each followed key: the given one, or else the player's present one."""
        present = {**self.home_of(player).values, **given}
        return {
            key: present.get(key) or self._latest(player, key) for key in self._definition.follow
        }

    def _latest(self, player: bytes, key: str) -> bytes:
        """For a key that is followed only since the player's last submit."""
        slots, values = self._open_slots(player), self._entries.values
        self._entries.load(slots)
        end = marks_of(self._definition).mark_bytes
        scopes = ((slot, values_of(self._definition, slot)) for slot in slots if values[slot])
        found = (
            (values[slot][end - TIME_BYTES : end], own[key]) for slot, own in scopes if key in own
        )
        return max(found, default=(b"", NOWHERE))[1]

    def seat_of(self, player: bytes, period: bytes) -> Seat:
        if (stored := self.seats.values[player])[:PERIOD_BYTES] == period:
            return Seat.parse(stored)
        if (seat := self._offered.get(player)) and seat.period == period:
            return seat
        raise Busy("a new period has begun, and the player has no seat in it yet")

    def plan(self, player: bytes, values: Values) -> Move | None:
        """None if the player has these values already."""
        definition, home = self._definition, self.home_of(player)
        if home.values == values:
            return None
        slots = self._open_slots(player)
        moves = [(old, new) for old in slots if (new := moved_slot(definition, old, values)) != old]
        if len(moves) > limits.MOVED_ENTRIES or len(slots) > limits.MOVER_ENTRIES:
            raise InvalidArgument(
                f"player {quoted(player.decode())} cannot move: that takes at most "
                f"{limits.MOVED_ENTRIES:,} entries along, of {limits.MOVER_ENTRIES:,} "
                "in open periods"
            )
        home = home.moved(definition, values, self._entries.now_us)
        if not moves:
            return Move(home, {}, {})
        self._entries.load(chain(*moves))
        self.bases.load(chain(*moves))
        entries, bases = self._entries.values, self.bases.values
        return Move(home, renamed(entries, moves, self._keep), renamed(bases, moves, self._keep))

    def move(self, player: bytes, given: Values) -> bool:
        """False if the player has these values already."""
        if planned := self.plan(player, self.completed(player, given)):
            self._entries.values.update(planned.entries)
            self.note_move(player, planned)
        return bool(planned)

    def _open_slots(self, player: bytes) -> list[bytes]:
        """Those in the tables, and those that this record has filled."""
        if player in self._new:
            return []
        definition = self._definition
        stored = chain(
            self._entries.open_slots(player),
            self.bases.slots_of(player, lambda period: is_open(definition, period)),
        )
        filled = self._entries.filled.get(player, ())
        return list(dict.fromkeys(chain(islice(stored, 2 * limits.MOVER_ENTRIES + 2), filled)))

    def note_move(self, player: bytes, move: Move) -> None:
        """The caller has applied its `entries`."""
        self.homes.values[player] = move.home.encode()
        self._entries.filled.setdefault(player, []).extend(move.entries)
        self.bases.values.update(move.bases)
        self._new.discard(player)

    def take_seat(self, player: bytes, periods: tuple[bytes, ...]) -> None:
        if self._definition.leagues and self.seats.values[player][:PERIOD_BYTES] != periods[0]:
            seat = self.seat_of(player, periods[0])
            self.seats.values[player] = seat.encode()
            note_seat(self._counts, seat)

    def note_submit(self, player: bytes, received: bytes) -> None:
        """The player's entries come back if they were hidden."""
        if player in self.activity.values:
            self.activity.values[player] = max(self.activity.values[player], received)
            self._entries.idle.discard(player)
            if player in self._hidden:
                self._hidden.discard(player)
                self._entries.load(islice(self._entries.open_slots(player), limits.MOVED_ENTRIES))

    def write(self, edits: Edits) -> None:
        for part in (self.bases, self.homes, self.seats, self.activity):
            part.write(edits)
        raise_counts(self._ledger, edits, self._leaderboard, self._counts)


def check_seats_stay(ledger: Ledger, definition: Definition, players: Iterable[bytes]) -> None:
    """The old id of a merge cannot play in a seat that may be going to the other player."""
    if (merging := being_merged(ledger, definition.id)) and not merging.isdisjoint(players):
        raise Busy("the player is being merged")
