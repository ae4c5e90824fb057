"""Judging submits and removals. These functions only read the ledger: they return the record."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from rankband import limits
from rankband.boards import leaderboard_prefix, no_board, scopes_of
from rankband.definition import Definition
from rankband.errors import Conflict, Error, InvalidArgument, Rejected, quoted
from rankband.keys import TIME_BYTES, Marks, encode_time, encode_times
from rankband.periods import Span
from rankband.text import SEPARATOR
from rankband.wire.submits import Outcome, Row, Verdicts, change_header
from rankband_node.ledger import rows
from rankband_node.ledger.attempts import Attempts, slot_of
from rankband_node.ledger.draft import ENTRIES, Draft, ends_after
from rankband_node.ledger.keep import rule_of, value_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.placing import Placement, Placer
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import HistoryRow, Table


def judge_submits(
    ledger: Ledger, batches: Sequence[tuple[Definition, list[Row]]], now_us: int
) -> tuple[Record | None, list[Verdicts]]:
    """One record for all the batches, which must be for different leaderboards."""
    edits = Edits()
    time_us = ledger.next_time_us(now_us)
    verdicts = []
    for definition, submits in batches:
        verdicts.append(_Judge(ledger, definition, submits, time_us).judge(edits))
        time_us += len(submits)
    return edits.record(time_us - 1), verdicts


def history_horizon(definition: Definition, now_us: int) -> bytes:
    """A submit that was received before this time has expired."""
    return encode_time(now_us - definition.history_seconds * 10**6)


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
        rows.boards_field(placement.periods, scope_count, scope),
    )


class _Judge:
    """Judges one leaderboard's submits in order. Each sees the effects of those before it."""

    def __init__(
        self, ledger: Ledger, definition: Definition, submits: list[Row], time_us: int
    ) -> None:
        self._definition = definition
        self._submits = submits
        self._received = encode_times(time_us, len(submits))
        self._too_late = encode_time(time_us + limits.FUTURE_SECONDS * 10**6)
        self._horizon = history_horizon(definition, time_us)
        self._keep = rule_of(definition)
        self._marks = Marks(definition)
        self._no_mark = bytes(self._marks.mark_bytes)

        place = Placer(definition, time_us).place
        route = functools.cache(functools.partial(_route, definition))
        self._routes = [
            route(place(s[3] or received, s[6]), s[4])
            for s, received in zip(submits, self._received, strict=True)
        ]
        routed = list(zip(submits, self._routes, strict=True))
        self._entries = Draft(ledger, definition, ENTRIES)
        self._entries.load([s[0] + board for s, route in routed for board, _ in route.boards])
        attempted = ((s[0], r.placement.attempted) for s, r in routed if definition.max_attempts)
        self._attempts = Attempts(
            ledger, (slot_of(p, span.prefix) for p, span in attempted if span)
        )

        leaderboard = leaderboard_prefix(definition.id)
        self._prefixes = [b"%b%b\x01%b\x01" % (leaderboard, s[0], s[1]) for s in submits]
        seen = zip(self._prefixes, ledger.view(Table.HISTORY).find(self._prefixes), strict=True)
        self._history = {prefix: row for prefix, row in seen if row}

    def judge(self, edits: Edits) -> Verdicts:
        verdicts = Verdicts()
        history, added = self._history, edits.added[Table.HISTORY]
        for submit, route, prefix, received in zip(
            self._submits, self._routes, self._prefixes, self._received, strict=True
        ):
            earlier = history.get(prefix)
            try:
                if earlier and earlier[-TIME_BYTES:] >= self._horizon:
                    (outcome, missed), changes = self._repeat(submit, earlier), b""
                else:
                    outcome, changes, body = self._apply(submit, route, received)
                    missed = route.placement.missed
                    history[prefix] = row = prefix + body
                    added.append(row)
                    if earlier:
                        edits.removed[Table.HISTORY].append(earlier)
                        added.append(rows.without_match_id(earlier, prefix))
            except Error as error:
                verdicts.refusals[len(verdicts.outcomes)] = error
                outcome, changes, missed = Outcome.REFUSED, b"", 0
            if missed:
                verdicts.missed[len(verdicts.outcomes)] = missed
            verdicts.outcomes.append(outcome)
            verdicts.changes.append(changes)
        self._entries.write(edits)
        self._attempts.write(edits)
        return verdicts

    def _apply(self, submit: Row, route: _Route, received: bytes) -> tuple[int, bytes, bytes]:
        """Changes all her boards or none. Returns the outcome, changes and history to keep."""
        player, _, points, at, _, data, _ = submit
        boards, values, width = route.boards, self._entries.values, len(self._no_mark)
        if at > self._too_late:
            raise Rejected(
                f"at is over {limits.FUTURE_SECONDS // 60} minutes ahead of the node's clock"
            )
        if not boards:
            refusal = route.placement.refusal
            raise Rejected(refusal) if refusal else no_board(self._definition)
        mark = points + (at or received)
        value = value_of(mark, data)
        updates = {}
        changes = b""
        improved = False
        for board, header in boards:
            old = values[slot := player + board]
            new = self._keep(old, value)
            if new != old:
                updates[slot] = new
                old_mark, new_mark = old[:width], new[:width]
                improved = improved or not old or new_mark < old_mark
                changes += header + (old_mark or self._no_mark) + new_mark
        if route.placement.attempted:
            self._use_attempt(player, route.placement.attempted)
        values.update(updates)
        kind = rows.IMPROVING_SUBMIT if improved else rows.SUBMIT
        body = b"".join((kind, mark, route.field, data, received))
        return _IMPROVED if improved else _APPLIED, changes, body

    def _use_attempt(self, player: bytes, span: Span) -> None:
        counts, slot = self._attempts.counts, slot_of(player, span.prefix)
        if counts[slot] >= (most := self._definition.max_attempts or 0):
            raise Rejected(
                f"max_attempts: player {quoted(player.decode())} has made her {most:,} submits "
                f"in period {span.id}"
            )
        counts[slot] += 1

    def _repeat(self, submit: Row, earlier: bytes) -> tuple[int, int]:
        """The outcome, and a bit for each window that the submit did not count in."""
        player, match_id, points, _, scope, _, wanted = submit
        first = HistoryRow.parse(earlier, self._marks.mark_bytes)
        is_submit = first.kind in (rows.SUBMIT, rows.IMPROVING_SUBMIT)
        if not (is_submit and first.mark.startswith(points) and first.scope == scope):
            raise Conflict(
                f"match id {quoted(match_id.decode())} of player {quoted(player.decode())} was "
                "already used with another score, subscores or scope"
            )
        improved = first.kind == rows.IMPROVING_SUBMIT
        schedule = self._definition.schedule
        counted = sum(1 << schedule.window_of(period) for period in first.periods)
        missed = (wanted[0] if wanted else (1 << len(schedule.names)) - 1) & ~counted
        return Outcome.DUPLICATE_OF_IMPROVED if improved else Outcome.DUPLICATE, missed


# Looking up an enum's member costs as much as judging a board.
_APPLIED, _IMPROVED = int(Outcome.APPLIED), int(Outcome.IMPROVED)


def judge_removal(
    ledger: Ledger, definition: Definition, player: bytes, request_id: bytes, now_us: int
) -> tuple[Record | None, bool]:
    """Drops her open entries, and says whether she had any. Her match ids stay used."""
    marks = Marks(definition)
    prefix = leaderboard_prefix(definition.id) + player + SEPARATOR + request_id + SEPARATOR
    if earlier := ledger.view(Table.HISTORY).find([prefix])[0]:
        kind = HistoryRow.parse(earlier, marks.mark_bytes).kind
        if kind not in (rows.REMOVAL, rows.EMPTY_REMOVAL):
            raise InvalidArgument("the id of the removal is the match id of a submit")
        return None, kind == rows.REMOVAL
    edits = Edits()
    entries = Draft(ledger, definition, ENTRIES)
    closed_us = definition.timeline.closed_us
    entries.load(s for s in entries.slots_of(player) if ends_after(definition, s, closed_us))
    entries.values = dict.fromkeys(entries.values, b"")
    entries.write(edits)
    slots = Attempts.slots_of(ledger, player, leaderboard_prefix(definition.id))
    attempts = Attempts(ledger, (s for s in slots if ends_after(definition, s, closed_us)))
    attempts.counts = dict.fromkeys(attempts.counts, 0)
    attempts.write(edits)
    time_us = ledger.next_time_us(now_us)
    kind = rows.REMOVAL if entries.values else rows.EMPTY_REMOVAL
    mark = bytes(marks.points_bytes) + encode_time(closed_us)
    body = kind + mark + rows.boards_field((), 0, b"") + encode_time(time_us)
    edits.added[Table.HISTORY].append(prefix + body)
    return edits.record(time_us), bool(entries.values)
