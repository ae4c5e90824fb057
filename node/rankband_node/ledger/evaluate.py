"""Evaluating submits. These functions only read the ledger: they return the record."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from rankband import limits
from rankband.errors import Conflict, Error, Rejected, Unavailable, quoted
from rankband.model.boards import leaderboard_prefix, no_board, scopes_of
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, encode_time, encode_times, marks_of
from rankband.model.periods import LEADERBOARD_BYTES, Span
from rankband.model.rules import MAX_ATTEMPTS
from rankband.writes.submits import Outcome, SubmitRow, Verdicts, change_header
from rankband_node.ledger import history
from rankband_node.ledger.entry_overlay import Entries
from rankband_node.ledger.held import held_row
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.keep import rule_of, value_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.placing import Placement, Placer
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import Attempts, period_slot
from rankband_node.ledger.submit_checks import Evidence, SubmitChecks, rejection

_KEPT_BOARDS = 1_024  # In the routes of one leaderboard.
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


@dataclass(frozen=True, slots=True)
class _Route:
    """All that follows from a submit's time and scope."""

    placement: Placement
    boards: list[tuple[bytes, bytes]]  # For each, the end of a slot and the header of a change.
    field: bytes  # For history.


def _route(definition: Definition, placement: Placement, scope: bytes) -> _Route:
    leaderboard, scope_count = leaderboard_prefix(definition.id), len(definition.scopes)
    endings = scopes_of(definition, scope, scope_count)
    boards = [leaderboard + period + ending for period in placement.periods for ending in endings]
    return _Route(
        placement,
        [(SEPARATOR + board, change_header(board)) for board in boards],
        history.boards_field(placement.periods, scope_count, scope),
    )


class _Rulebook:
    """What evaluating needs of a definition. It is kept, as a single submit would not repay it."""

    def __init__(self, definition: Definition) -> None:
        self.marks = marks_of(definition)
        self.leaderboard = leaderboard_prefix(definition.id)
        self.keep, self.keep_untimed = rule_of(definition), rule_of(definition, untimed=True)
        self._definition = definition
        self._placer: Placer | None = None
        self._routes: dict[tuple[Placement, bytes], _Route] = {}

    def routes(self, submits: list[SubmitRow], received: list[bytes], now_us: int) -> list[_Route]:
        if not (self._placer and self._placer.holds_at(now_us)):
            self._placer = Placer(self._definition, now_us)
        place, known, routes = self._placer.place, self._routes, []
        for submit, time in zip(submits, received, strict=True):
            key = place(submit.at or time, submit.windows), submit.scope
            if not (route := known.get(key)):
                route = known[key] = _route(self._definition, *key)
            routes.append(route)
        if len(known) * self._definition.submit_weight > _KEPT_BOARDS:
            self._placer, self._routes = None, {}
        return routes


_rulebook = functools.lru_cache(maxsize=256)(_Rulebook)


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
        rulebook = _rulebook(definition)
        self._keep, self._keep_untimed = rulebook.keep, rulebook.keep_untimed
        self._no_room = evidence.no_room
        self._marks = rulebook.marks
        self._no_mark = bytes(self._marks.mark_bytes)

        self._routes = rulebook.routes(submits, self._received, time_us)
        routed = list(zip(submits, self._routes, strict=True))
        slots = [s.player + board for s, route in routed for board, _ in route.boards]
        disqualified = self._checks.disqualified if self._checks else {}
        self._entries = Entries(ledger, definition, slots, disqualified)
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
                    outcome, changes, body = self._apply(submit, route, received)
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

    def _apply(self, submit: SubmitRow, route: _Route, received: bytes) -> tuple[int, bytes, bytes]:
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
        withheld = self._entries.withheld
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
                if withheld and slot in withheld:
                    continue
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
        self, player: bytes, route: _Route, updates: dict[bytes, bytes]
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
        if not (is_submit and first.mark.startswith(points) and first.scope == scope):
            raise Conflict(
                f"match id {quoted(match_id.decode())} of player {quoted(player.decode())} was "
                "already used with another score, subscores or scope"
            )
        if first.kind == history.DECLINED:
            raise rejection(first.rule.decode(), "the submit was held, and rejected on review")
        outcomes = {history.HELD: _HELD, history.IMPROVING_SUBMIT: Outcome.DUPLICATE_OF_IMPROVED}
        schedule = self._definition.schedule
        counted = sum(1 << schedule.window_of(period) for period in first.periods)
        missed = (wanted[0] if wanted else (1 << len(schedule.names)) - 1) & ~counted
        return outcomes.get(first.kind, Outcome.DUPLICATE), missed
