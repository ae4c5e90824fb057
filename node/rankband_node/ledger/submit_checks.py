"""Holding a batch of submits against bans, signatures and the fair-play rules."""

import hmac
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, Self

from rankband import limits
from rankband.errors import Rejected, quoted
from rankband.model import rules, signing
from rankband.model.boards import decode_scope, leaderboard_prefix
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, decode_time, encode_time, marks_of
from rankband.model.retention import clock_margin_us
from rankband.model.rules import Rule, size_of
from rankband.model.times import from_us
from rankband.transport import split_packed
from rankband.writes.submits import SubmitRow, decode_windows
from rankband_node.ledger.held import held_count
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import Seat
from rankband_node.ledger.slots import (
    Slots,
    bans_of,
    disqualified_in,
    leaderboard_slot,
)


class ScoreStats(NamedTuple):
    """Two scores of a board, in steps."""

    median: int
    high: int  # The 99th percentile.


@dataclass(frozen=True)
class Evidence:
    """What a batch is evaluated by that is not in the ledger."""

    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # By key id.
    score_stats: Mapping[bytes, ScoreStats] = field(default_factory=dict)  # By board.
    # Asked when a record is evaluated: an erasure may come between the records of one batch.
    erasing: Callable[[], Collection[str]] = frozenset
    no_room: str = ""  # Why no entry may be added, while none may.
    seats: Mapping[bytes, Seat] = field(default_factory=dict)  # For players who have none yet.

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        score_stats = ChainMap(*(dict(part.score_stats) for part in parts if part.score_stats))
        seats = {player: seat for part in parts for player, seat in part.seats.items()}
        return cls(parts[-1].secrets, score_stats, parts[-1].erasing, parts[-1].no_room, seats)


def rejection(rule: str, why: str) -> Rejected:
    error = Rejected(f"{rule}: {why}")
    error.rule = rule
    return error


class SubmitChecks:
    def __init__(
        self,
        ledger: Ledger,
        definition: Definition,
        submits: Sequence[SubmitRow],
        evidence: Evidence,
    ) -> None:
        self._definition = definition
        self._evidence = evidence
        self._erasing = evidence.erasing()
        self._marks = marks_of(definition)
        self._better = 1 if definition.order == "high" else -1
        self._leaderboard = leaderboard = leaderboard_prefix(definition.id)
        slots = (leaderboard_slot(submit.player, leaderboard) for submit in submits)
        bans = bans_of(ledger, definition, (submit.player for submit in submits))
        self._banned = {player for player, each in bans.items() if each.in_force}
        self.disqualified = disqualified_in(bans)
        self._rate_rules = [rule for rule in definition.fair_play if rule.span_us]
        self._rates = Slots(ledger, Table.RATES, slots if self._rate_rules else ())
        holding = any(rule.holds for rule in definition.fair_play)
        self._held = held_count(ledger, leaderboard) if holding else 0

    @staticmethod
    def is_needed(
        ledger: Ledger, definition: Definition, submits: Sequence[SubmitRow], evidence: Evidence
    ) -> bool:
        return bool(
            definition.rules
            or definition.signed
            or evidence.erasing()
            or ledger.view(Table.BANS).size
            or any(submit.signature for submit in submits)
        )

    def admit(self, submit: SubmitRow, received: bytes) -> None:
        player, signature = submit.player, submit.signature
        if player.decode() in self._erasing:
            raise rejection(rules.ERASED, "the player is being erased")
        if player in self._banned:
            raise rejection(rules.BANNED, f"player {quoted(player.decode())} is banned")
        needs_check = not submit.skips_rules and (signature or self._definition.signed)
        if needs_check and (flaw := self._flaw_in_signature(submit, received)):
            raise rejection(rules.SIGNATURE, flaw)

    def _flaw_in_signature(self, submit: SubmitRow, received: bytes) -> str:
        player, match_id, points, at, scope, data, windows, signature, _ = submit
        definition = self._definition
        key_id, _, given = signature.decode(errors="replace").partition(":")
        if not signature:
            return f"leaderboard {quoted(definition.name)} takes only signed submits"
        if not at:
            return "a signed submit must give its time"
        if key_id not in self._evidence.secrets:
            return f"leaderboard {quoted(definition.name)} has no signing key {quoted(key_id)}"
        score, subscores = self._marks.values_of(points)
        which = definition.name, player.decode(), match_id.decode()
        when = decode_time(at), decode_scope(definition, scope)
        wanted = decode_windows(definition, windows[0]) if windows else ()
        # A large float may be written with all its digits, or with the fewest that give it.
        scores = [score, *([Decimal(repr(score))] if isinstance(score, float) else [])]
        texts = (signing.message(*which, each, subscores, *when, wanted, data) for each in scores)
        expected = (signing.digest(self._evidence.secrets[key_id], text) for text in texts)
        if not any(hmac.compare_digest(given.lower().encode(), each.encode()) for each in expected):
            return "it does not match the submit"
        # A submit may have been received a little before its time, and expired that much sooner.
        safe_us = definition.history_us - clock_margin_us(definition.history_us)
        if decode_time(at) < decode_time(received) - safe_us:
            return f"it is about as old as history, {definition.history}, so it could count twice"
        if decode_time(at) < (forgotten_us := definition.retention.forgotten_us):
            return f"history is whole only from {from_us(forgotten_us)}, so it could count twice"
        return ""

    def holding_rule(
        self, submit: SubmitRow, received: bytes, moves: Sequence[tuple[bytes, bytes, bytes]]
    ) -> Rule | None:
        """Raises if a rule rejects it. `moves` has each board, with the old value and the new."""
        rules_ = () if submit.skips_rules else self._definition.fair_play
        rule = next((rule for rule in rules_ if self._breaks(rule, submit, received, moves)), None)
        if rule and not rule.holds:
            raise rejection(rule.name, f"the submit breaks the rule {quoted(rule.text)}")
        if rule and self._held >= limits.HELD_SUBMITS:
            raise rejection(rule.name, f"it would be held, but {self._held:,} already await review")
        return rule

    def _breaks(
        self,
        rule: Rule,
        submit: SubmitRow,
        received: bytes,
        moves: Sequence[tuple[bytes, bytes, bytes]],
    ) -> bool:
        score, better = self._score(submit.points), self._better
        if rule.test in ("score>", "score<"):
            return score > rule.limit if rule.test == "score>" else score < rule.limit
        if rule.test == "rate>":
            return len(self._recent(submit.player, received, rule.span_us)) >= rule.limit
        if rule.test == "jump>":
            is_few = self._definition.best_count
            olds = ((old, self._score(new) if is_few else score) for _, old, new in moves if old)
            gains = (reached - self._score(old) for old, reached in olds)
            least = min((better * gain for gain in gains), default=0)
            return (better * score if self._definition.keep == "sum" else least) > rule.limit
        score_stats = self._evidence.score_stats
        return any(
            self._is_outlier(self._score(new), stats, rule)
            for board, old, new in moves
            if (stats := score_stats.get(board)) and (not old or new[:8] < old[:8])
        )

    def _is_outlier(self, score: int | Fraction, stats: ScoreStats, rule: Rule) -> bool:
        median, high, step = (size_of(each, self._definition.decimals) for each in (*stats, 1))
        spread = max(high - median, median - high, step)
        return self._better * (score - high) > rule.limit * spread

    def _score(self, points: bytes) -> int | Fraction:
        return size_of(self._marks.unpack(points)[0], self._definition.decimals)

    def _recent(self, player: bytes, received: bytes, span_us: int) -> list[bytes]:
        since = encode_time(decode_time(received) - span_us)
        times = self._rates.values[leaderboard_slot(player, self._leaderboard)]
        return [time for time in split_packed(times, TIME_BYTES) if time > since]

    def accepted(self, submit: SubmitRow, received: bytes, *, held: bool) -> None:
        self._held += held
        if self._rate_rules and not submit.skips_rules:
            span_us = max(rule.span_us for rule in self._rate_rules)
            most = int(max(rule.limit for rule in self._rate_rules))
            times = [*self._recent(submit.player, received, span_us), received][-most:]
            self._rates.values[leaderboard_slot(submit.player, self._leaderboard)] = b"".join(times)

    def write(self, edits: Edits) -> None:
        self._rates.write(edits)
