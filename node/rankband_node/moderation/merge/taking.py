"""A merge in the partition of the player who stays: one record that adds all the other's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from rankband import limits
from rankband.errors import Busy, Conflict, InvalidArgument
from rankband.model.boards import with_values
from rankband.model.checks import SEPARATOR
from rankband.model.keys import decode_time, encode_time
from rankband.model.leagues import LEAGUE
from rankband.model.periods import LEADERBOARD_BYTES, period_prefix
from rankband_coordinator.metadata.records import Merge
from rankband_node.ledger import history
from rankband_node.ledger.entry_overlay import period_of
from rankband_node.ledger.held import held_row
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.homes import decode_home, moved_slot, values_of
from rankband_node.ledger.keep import rule_of
from rankband_node.ledger.recount import REMOVALS, Earnings, received_of
from rankband_node.ledger.roster import Roster
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import Seat
from rankband_node.ledger.work import Turn, Work
from rankband_node.moderation.merge.giving import order_of
from rankband_node.moderation.player_edit import PlayerEdit
from rankband_protos.internal.players_pb2 import Earned


class Taking:
    def __init__(
        self, edit: PlayerEdit, merge: Merge, earned: Earned, offered: Mapping[bytes, Seat]
    ) -> None:
        self._edit, self._merge, self._earned, self._offered = edit, merge, earned, offered
        self._times: set[bytes] = set()  # A player's rows are told apart by when they came.
        self._names: set[bytes] = set()
        self._removed_at = self._merged_at = b""

    def run(self) -> Work[bool]:
        rows = yield from self._edit.rows()
        while piece := list(islice(rows, 4 * self._edit.size)):
            self._times.update(map(received_of, piece))
            for row in (self._edit.parse(r) for r in piece if history.kind_of(r) in REMOVALS):
                self._removed_at = row.received
                self._merged_at = row.received if row.merge else self._merged_at
            yield None
        yield self._write
        return True

    def _write(self, turn: Turn) -> None:
        edit, order = self._edit, order_of(self._merge)
        edit.begin()
        if order.is_done(edit):
            return
        if edit.bans.in_force:
            raise Conflict("the player to merge into is banned")
        player, definition = edit.player, edit.definition
        if (seat := self._offered.get(player)) and edit.has_closed(edit.leaderboard + seat.period):
            raise Busy("the league in which the player was to be seated has just closed")
        entries = edit.entries(turn, islice(edit.open_slots(), limits.MOVED_ENTRIES))
        roster = Roster(edit.ledger, definition, [player], entries, self._offered)
        # A player who is new here takes over the other's values.
        given = {} if entries.values or edit.home.stays else decode_home(self._earned.home).values
        if definition.follow:
            roster.move(player, given)
        rows = [*self._submits(turn, roster), *self._carried(turn, roster)]
        earnings, keep = Earnings(definition, {player: roster.home_of(player)}), rule_of(definition)
        for row in rows:
            earnings.count(row)
            turn.edits.added[Table.HISTORY].append(row.encode(edit.leaderboard))
            turn.edits.added[Table.HELD] += [held_row(edit.leaderboard, row)] * (
                row.kind == history.HELD
            )
        if len(earnings.values) > limits.MOVED_ENTRIES:
            raise InvalidArgument(f"a merge takes at most {limits.MOVED_ENTRIES:,} entries")
        edit.check_settled(earnings.values)
        if self._earned.division and not roster.seats.values[player]:
            roster.seats.values[player] = Seat.in_division(self._earned.division).encode()
        entries.load(earnings.values)
        entries.values.update({s: keep(entries.values[s], v) for s, v in earnings.values.items()})
        if self._earned.active:
            roster.note_submit(player, self._earned.active)
        entries.idle = roster.activity.idle(turn.time_us)
        entries.write(turn.edits)
        roster.write(turn.edits)
        edit.move_attempts(turn, [(replace(row, kind=history.DECLINED), row) for row in rows])
        order.note(edit, turn, merge=self._merge.id)

    def _league(self, roster: Roster, period: bytes) -> Mapping[str, bytes]:
        """The player's own, for a scope. With none in a closed period, the old id's stays."""
        edit, player, leagues = self._edit, self._edit.player, self._edit.definition.leagues
        if not leagues:
            return {}
        offered = self._offered.get(player)
        if roster.seats.values[player].startswith(period) or (offered and offered.period == period):
            roster.take_seat(player, (period,))
            return {LEAGUE: roster.seat_of(player, period).league(leagues)}
        slots = (s for s in edit.open_slots() if period_of(s) == edit.leaderboard + period)
        scopes = (values_of(edit.definition, slot) for slot in slots)
        return next(({LEAGUE: scope[LEAGUE]} for scope in scopes if LEAGUE in scope), {})

    def _submits(self, turn: Turn, roster: Roster) -> Iterator[HistoryRow]:
        """Each keeps its match id and the time it came, as far as the player's own rows allow."""
        edit, last = self._edit, self._removed_at
        for row in map(edit.parse, self._earned.rows):
            if not (periods := tuple(p for p in row.periods if edit.is_open(edit.leaderboard + p))):
                continue
            received = row.received
            while received <= last or received in self._times:
                received = encode_time(decode_time(max(received, last)) + 1)
            last, turn.time_us = received, max(turn.time_us, decode_time(received))
            match_id = self._name(turn, row, received)
            yield replace(
                row,
                player=edit.player,
                match_id=match_id,
                received=received,
                periods=periods,
                scope=with_values(edit.definition, row.scope, self._league(roster, periods[0])),
                merge=self._merge.id.encode(),
            )

    def _name(self, turn: Turn, row: HistoryRow, received: bytes) -> bytes:
        """A match id that is taken comes after a name of the row's own, for rollbacks to find."""
        match_id = history.match_of(row)
        if match_id and match_id not in self._names:
            self._names.add(match_id)
            if not (own := self._edit.find(match_id)):
                return match_id
            if received_of(own) < self._merged_at:  # It went to another player, and gives way.
                turn.edits.removed[Table.HISTORY].append(own)
                turn.edits.added[Table.HISTORY].append(
                    history.without_match_id(own, history.prefix_of(own))
                )
                return match_id
        if row.kind == history.HELD:  # A moderator needs a name by which to decide it.
            return b"merged-" + received.hex().encode()
        return history.REUSED + received.hex().encode() + match_id

    def _carried(self, turn: Turn, roster: Roster) -> Iterator[HistoryRow]:
        """As bases, these would be wiped by an earlier removal of this player."""
        edit, width = self._edit, self._edit.mark_bytes
        for board, value in zip(self._earned.boards, self._earned.values, strict=True):
            period, slot = period_prefix(board), SEPARATOR + board
            if not edit.is_open(period):
                continue
            league = self._league(roster, period[LEADERBOARD_BYTES:])
            ending = moved_slot(edit.definition, slot, league)[1 + len(period) :]
            received = turn.next_time()
            yield HistoryRow(
                *(edit.player, history.REUSED + received.hex().encode(), history.CARRIED),
                *(received, value[:width], (period[LEADERBOARD_BYTES:],)),
                scope=ending,
                data=value[width:],
            )
