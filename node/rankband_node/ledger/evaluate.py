"""Evaluating submits. These functions only read the ledger: they return the record."""

from collections.abc import Sequence
from functools import partial

from rankband import limits
from rankband.errors import Conflict, Error, InvalidArgument, Rejected, Unavailable, quoted
from rankband.model.boards import no_board, with_values
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, encode_time, encode_times
from rankband.model.periods import LEADERBOARD_BYTES, Span
from rankband.model.rules import MAX_ATTEMPTS
from rankband.writes.submits import Outcome, SubmitRow, Verdicts
from rankband_node.ledger import history
from rankband_node.ledger.entry_overlay import Entries
from rankband_node.ledger.held import held_row
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.keep import value_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.roster import Roster, check_seats_stay
from rankband_node.ledger.routes import Route, rulebook_of
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import Attempts, period_slot
from rankband_node.ledger.submit_checks import Evidence, SubmitChecks, rejection

# Looking up an enum's member costs as much as evaluating a board.
_APPLIED, _IMPROVED, _HELD = map(int, (Outcome.APPLIED, Outcome.IMPROVED, Outcome.HELD))


def evaluate_submits(
    ledger: Ledger, batches: Sequence[tuple[Definition, list[SubmitRow], Evidence]], now_us: int
) -> tuple[Record | None, list[Verdicts]]:
    """One record for all the batches, which must be for different leaderboards."""
    edits = Edits()
    time_us = ledger.next_time_us(now_us)
    verdicts = []
    for definition, submits, evidence in batches:
        verdicts.append(_Evaluator(ledger, definition, submits, evidence, time_us).evaluate(edits))
        time_us += len(submits)
    return edits.record(time_us - 1), verdicts


def history_horizon(definition: Definition, now_us: int) -> bytes:
    """A submit that was received before this time has expired."""
    return encode_time(now_us - definition.history_us)


class _Evaluator:
    """Evaluates one leaderboard's submits in order. Each sees the effects of those before it."""

    def __init__(
        self,
        ledger: Ledger,
        definition: Definition,
        submits: list[SubmitRow],
        evidence: Evidence,
        time_us: int,
    ) -> None:
        self._definition = definition
        self._submits = submits
        checked = ledger, definition, submits, evidence
        self._checks = SubmitChecks(*checked) if SubmitChecks.is_needed(*checked) else None
        self._received = encode_times(time_us, len(submits))
        self._too_late = encode_time(time_us + limits.FUTURE_SECONDS * 10**6)
        # A match id stays used for as long as it is kept, so a slip in `history` doubles nothing.
        self._horizon = encode_time(definition.forgets_before_us(time_us))
        self._rulebook = rulebook = rulebook_of(definition)
        self._keep, self._keep_untimed = rulebook.keep, rulebook.keep_untimed
        self._no_room = evidence.no_room
        self._marks = rulebook.marks
        self._no_mark = bytes(self._marks.mark_bytes)

        disqualified = self._checks.disqualified if self._checks else {}
        self._entries = Entries(ledger, definition, disqualified, time_us)
        placements = rulebook.placements(submits, self._received, time_us)
        scopes, self._roster = [submit.scope for submit in submits], None
        if definition.follow or definition.leagues or definition.tracks_activity:
            players = [submit.player for submit in submits]
            if definition.leagues:
                check_seats_stay(ledger, definition, players)
            self._roster = roster = Roster(
                ledger, definition, players, self._entries, evidence.seats
            )
            placed = zip(players, scopes, placements, strict=True)
            scopes = [roster.scope_of(player, scope, p.periods)[0] for player, scope, p in placed]
        self._routes = list(map(rulebook.route, placements, scopes))
        routed = list(zip(submits, self._routes, strict=True))
        self._entries.load([s.player + board for s, route in routed for board, _ in route.boards])
        if definition.max_attempts:
            attempted = ((s.player, route.placement.attempted) for s, route in routed)
            self._attempts = Attempts(
                ledger, (period_slot(p, span.prefix) for p, span in attempted if span)
            )

        leaderboard = rulebook.leaderboard
        self._prefixes = [b"%b%b\x01%b\x01" % (leaderboard, s.player, s.match_id) for s in submits]
        seen = zip(self._prefixes, ledger.view(Table.HISTORY).find(self._prefixes), strict=True)
        self._history = {prefix: row for prefix, row in seen if row}

    def evaluate(self, edits: Edits) -> Verdicts:
        verdicts = Verdicts()
        seen, added = self._history, edits.added[Table.HISTORY]
        apply = partial(self._apply_with, self._roster) if self._roster else self._apply
        for submit, route, prefix, received in zip(
            self._submits, self._routes, self._prefixes, self._received, strict=True
        ):
            earlier = seen.get(prefix)
            try:
                if earlier and (
                    earlier[-TIME_BYTES:] >= self._horizon
                    or earlier.startswith(prefix + history.HELD)
                ):
                    (outcome, missed), changes = self._repeat(submit, earlier), b""
                else:
                    outcome, changes, body = apply(submit, route, received)
                    missed = route.placement.missed
                    seen[prefix] = row = prefix + body
                    added.append(row)
                    if earlier:
                        edits.removed[Table.HISTORY].append(earlier)
                        added.append(history.without_match_id(earlier, prefix))
                if outcome == _HELD:
                    self._note_held(
                        seen[prefix], verdicts, edits if seen[prefix] is not earlier else None
                    )
            except Error as error:
                if rule := getattr(error, "rule", None):
                    verdicts.rules[len(verdicts.outcomes)] = rule
                verdicts.refusals[len(verdicts.outcomes)] = error
                outcome, changes, missed = Outcome.REFUSED, b"", 0
            if missed:
                verdicts.missed[len(verdicts.outcomes)] = missed
            verdicts.outcomes.append(outcome)
            verdicts.changes.append(changes)
        self._entries.write(edits)
        if self._roster:
            self._roster.write(edits)
        if self._definition.max_attempts:
            self._attempts.write(edits)
        if self._checks:
            self._checks.write(edits)
        return verdicts

    def _note_held(self, row: bytes, verdicts: Verdicts, edits: Edits | None) -> None:
        held = HistoryRow.parse(row, self._marks.mark_bytes)
        verdicts.rules[len(verdicts.outcomes)] = held.rule.decode()
        if edits:
            edits.added[Table.HELD].append(held_row(row[:LEADERBOARD_BYTES], held))

    def _apply_with(
        self, roster: Roster, submit: SubmitRow, route: Route, received: bytes
    ) -> tuple[int, bytes, bytes]:
        """`_apply`, after any move. Only a submit that counts moves a player, or ends hiding."""
        player, entries, periods = submit.player, self._entries, route.placement.periods
        if self._definition.leagues and submit.scope.partition(SEPARATOR)[0]:
            raise InvalidArgument("a submit cannot choose its league")
        move, before = None, {}
        if self._definition.follow:  # An earlier submit of this batch may have moved the player.
            scope, values = roster.scope_of(player, submit.scope, periods)
            route = self._rulebook.route(route.placement, scope)
            entries.load(slots := [player + board for board, _ in route.boards])
            if move := roster.plan(player, values):
                before = {slot: entries.values[slot] for slot in move.entries}
                entries.values.update(move.entries)
        was_idle, outcome = player in entries.idle, _HELD
        entries.idle.discard(player)
        try:
            outcome, changes, body = self._apply(submit, route, received)
        finally:
            if outcome == _HELD:
                entries.values.update(before)
                entries.idle.update([player] * was_idle)
        roster.take_seat(player, periods)
        if outcome != _HELD:
            if move:
                roster.note_move(player, move)
            if self._definition.follow:
                entries.filled.setdefault(player, []).extend(slots)
            roster.note_submit(player, received)
        return outcome, changes, body

    def _apply(self, submit: SubmitRow, route: Route, received: bytes) -> tuple[int, bytes, bytes]:
        """Changes all the player's boards or none. Returns the outcome, changes and history."""
        player, points, at, data = submit.player, submit.points, submit.at, submit.data
        if checks := self._checks:
            checks.admit(submit, received)
        boards, values, width = route.boards, self._entries.values, len(self._no_mark)
        if at > self._too_late:
            raise Rejected(
                f"at is over {limits.FUTURE_SECONDS // 60} minutes ahead of the node's clock"
            )
        if not boards:
            refusal = route.placement.refusal
            raise Rejected(refusal) if refusal else no_board(self._definition)
        mark = points + (at or received)
        value, keep = value_of(mark, data), self._keep if at else self._keep_untimed
        is_off = self._entries.belongs_off if self._entries.may_withhold else None
        if self._no_room and not all(values[player + board] for board, _ in boards):
            raise Unavailable(self._no_room)
        updates = {}
        changes = b""
        improved = False
        for board, header in boards:
            old = values[slot := player + board]
            new = keep(old, value)
            if new != old:
                updates[slot] = new
                if is_off and is_off(slot, new):
                    continue
                if is_off and old and is_off(slot, old):
                    old = b""
                old_mark, new_mark = old[:width], new[:width]
                improved = improved or not old or new_mark < old_mark
                changes += header + (old_mark or self._no_mark) + new_mark
        rule = checks and checks.holding_rule(submit, received, self._moves(player, route, updates))
        if route.placement.attempted:
            self._use_attempt(player, route.placement.attempted)
        if checks:
            checks.accepted(submit, received, held=bool(rule))
        if rule:
            remark = rule.name.encode() + b"\x00"
            return _HELD, b"", b"".join((history.HELD, mark, route.field, remark, data, received))
        values.update(updates)
        kind = history.IMPROVING_SUBMIT if improved else history.SUBMIT
        body = b"".join((kind, mark, route.field, b"\x00", data, received))
        return _IMPROVED if improved else _APPLIED, changes, body

    def _moves(
        self, player: bytes, route: Route, updates: dict[bytes, bytes]
    ) -> list[tuple[bytes, bytes, bytes]]:
        olds = ((board, self._entries.values[player + board]) for board, _ in route.boards)
        return [(board[1:], old, updates.get(player + board, old)) for board, old in olds]

    def _use_attempt(self, player: bytes, span: Span) -> None:
        slot = period_slot(player, span.prefix)
        if self._attempts.count(slot) >= (most := self._definition.max_attempts or 0):
            made = f"player {quoted(player.decode())} has made all {most:,} submits"
            raise rejection(MAX_ATTEMPTS, f"{made} in period {span.id}")
        self._attempts.add(slot, 1)

    def _repeat(self, submit: SubmitRow, earlier: bytes) -> tuple[int, int]:
        """The outcome, and a bit for each window that the submit did not count in."""
        player, match_id, points = submit.player, submit.match_id, submit.points
        scope, wanted = submit.scope, submit.windows
        first = HistoryRow.parse(earlier, self._marks.mark_bytes)
        is_submit = first.kind in history.SUBMITS
        is_alike = first.scope == scope or self._own(first.scope) == self._own(scope)
        if not (is_submit and first.mark.startswith(points) and is_alike):
            raise Conflict(
                f"match id {quoted(match_id.decode())} of player {quoted(player.decode())} was "
                "already used with another score, subscores or scope"
            )
        if first.kind == history.DECLINED:
            raise rejection(first.rule.decode(), "the submit was held, and rejected on review")
        outcomes = {history.HELD: _HELD, history.IMPROVING_SUBMIT: Outcome.DUPLICATE_OF_IMPROVED}
        schedule = self._definition.schedule
        counted = sum({schedule.bit_of(schedule.window_of(period)) for period in first.periods})
        missed = (wanted[0] if wanted else (1 << len(schedule.places)) - 1) & ~counted
        return outcomes.get(first.kind, Outcome.DUPLICATE), missed

    def _own(self, scope: bytes) -> bytes:
        """Without the values that are the player's and not the submit's, and removed keys."""
        definition = self._definition
        own = {key for each in definition.scopes for key in each.split("+")} - {*definition.follow}
        return with_values(definition, scope, dict.fromkeys({*definition.all_keys} - own, b""))
