"""Checks P1 to P4 and periods: what clients saw, against the logs. Sums hide nothing.

The checker shares no arithmetic with the ledger. It takes only the submits from each record, and
adds them up itself.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from rankband.model.boards import leaderboard_prefix
from rankband.model.cut import Cut
from rankband.model.keys import Marks, decode_time
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.model.times import from_us
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table

CLOCK_TOLERANCE = timedelta(seconds=2)


class Violation(AssertionError):
    pass


def require(condition, promise, detail):
    if not condition:
        raise Violation(f"{promise}: {detail}")


class Acknowledged(NamedTuple):
    player: str
    match_id: str
    score: int
    cut: tuple


class Ranks(NamedTuple):
    """What a page asks for."""

    start: int
    size: int

    def of(self, board):
        return board[self.start - 1 : self.start - 1 + self.size]


class Around(NamedTuple):
    """A player and her neighbours. A rank asks for none of them."""

    player: str
    reach: int

    def of(self, board):
        ranks = [rank for rank, player, _ in board if player == self.player]
        return [row for row in board if ranks and abs(row[0] - ranks[0]) <= self.reach]


class Answer(NamedTuple):
    """An exact answer. Its entries are triples of rank, player and score."""

    scope: str  # A region, or "" for everyone.
    asked: Ranks | Around
    entries: tuple
    total: int
    cut: tuple
    floor: tuple  # The latest positions that its client had seen, or was passed, before it asked.


@dataclass
class Observed:
    """What one client saw. All the submits of a player must name the same region."""

    acknowledged: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    sent: set = field(default_factory=set)
    sent_at: dict = field(default_factory=dict)  # The true time, by player and match id.
    floor: tuple = ()
    last_cut: str | None = None

    def saw(self, token):
        self.floor, self.last_cut = self.floor_with(token), token
        return Cut.parse(token).positions

    def floor_with(self, token):
        cut = Cut.parse(token).positions if token else self.floor
        return tuple(map(max, self.floor or cut, cut))

    def sending(self, submits):
        self.sent.update((s.player, s.match_id, s.score) for s in submits)

    def receipts(self, submits, receipts):
        for submit, receipt in zip(submits, receipts, strict=True):
            if receipt.status in ("applied", "duplicate"):
                row = submit.player, submit.match_id, submit.score, self.saw(receipt.cut)
                self.acknowledged.append(Acknowledged(*row))

    def answer(self, scope, asked, result, entries, floor):
        """`result` is a page or a standing. `floor` is from before the call."""
        if result.exact:
            rows = tuple((entry.rank, entry.player, entry.score) for entry in entries)
            cut = self.saw(result.cut)
            self.answers.append(Answer(scope, asked, rows, result.total, cut, floor))


class Truth:
    """The committed logs: for each partition, a list of position and payload."""

    def __init__(self, definition, logs):
        self._positions = [{0, *(position for position, _ in log)} for log in logs]
        self._definition = definition
        self._received = {}  # The time that each submit was given.
        self.counted = {}  # Where each submit is: partition, position and score.
        self._sums = {}  # For each player: partition, region, and her positions, sums and times.
        for partition, log in enumerate(logs):
            for position, payload in log:
                for submit in _submits(definition, payload):
                    self._count(partition, position, *submit)

    def _count(self, partition, position, received, player, match_id, score, region):
        require((player, match_id) not in self.counted, "P2", f"{player} {match_id} counted twice")
        self.counted[player, match_id] = partition, position, score
        self._received[player, match_id] = from_us(decode_time(received))
        *_, positions, sums, times = self._sums.setdefault(player, (partition, region, [], [], []))
        require(not times or received > times[-1], "P4", f"time went back for {player}")
        positions.append(position)
        sums.append(score + (sums[-1] if sums else 0))
        times.append(received)

    def board(self, scope, cut):
        rows = []
        for player, (partition, region, positions, sums, times) in self._sums.items():
            count = bisect_right(positions, cut[partition])
            if count and scope in ("", region):
                rows.append((-sums[count - 1], times[count - 1], player))
        return [(rank, player, -score) for rank, (score, _, player) in enumerate(sorted(rows), 1)]

    def check(self, clients):
        sent = set().union(*(client.sent for client in clients))
        for (player, match_id), (_, _, score) in self.counted.items():
            require((player, match_id, score) in sent, "P2", f"nobody sent {player} {match_id}")
        for submit in (submit for client in clients for submit in client.acknowledged):
            partition, position, _ = self.counted.get(submit[:2], (None, None, None))
            require(position, "P1", f"{submit} was acknowledged, and is not in the log")
            require(position <= submit.cut[partition], "P4", f"the cut of {submit} is before it")
        for answer in (answer for client in clients for answer in client.answers):
            self._check_answer(answer)

    def check_times(self, clients, logged_at):
        """Each submit got a time between its sending and its record's, whatever clocks said."""
        sent_at = {key: time for client in clients for key, time in client.sent_at.items()}
        for key, received in self._received.items():
            earliest, latest = sent_at[key], logged_at[self.counted[key][:2]]
            is_true = earliest - CLOCK_TOLERANCE <= received <= latest + CLOCK_TOLERANCE
            require(is_true, "time", f"{key} was sent at {earliest}, and given the time {received}")

    def check_present(self, now, periods):
        """No period has closed early, and the one that each client calls current is."""
        timeline = self._definition.timeline
        reached = from_us(max(timeline.as_of_us, timeline.closed_us, timeline.expired_us))
        require(reached <= now + CLOCK_TOLERANCE, "periods", f"at {now} they reach {reached}")
        for period in periods:
            is_current = period.start - CLOCK_TOLERANCE <= now < period.end + CLOCK_TOLERANCE
            require(is_current, "periods", f"at {now} a client is in period {period.id}")

    def check_day(self, start, scores, floor):
        """A daily board holds the submits of its day that its reader has seen, and no others."""
        sums = {}
        for (player, match_id), received in self._received.items():
            partition, position, score = self.counted[player, match_id]
            if start <= received < start + timedelta(days=1) and position <= floor[partition]:
                sums[player] = sums.get(player, 0) + score
        require(scores == sums, "periods", f"the day from {start} has {scores}, not {sums}")

    def _check_answer(self, answer):
        for held, position in zip(self._positions, answer.cut, strict=True):
            require(position in held, "P3", f"{answer} is at a position that never committed")
        require(all(map(int.__le__, answer.floor, answer.cut)), "P4", f"{answer} went back in time")
        board = self.board(answer.scope, answer.cut)
        truth = tuple(answer.asked.of(board)), len(board)
        require((answer.entries, answer.total) == truth, "P3", f"{answer} should be {truth}")


def _submits(definition, payload):
    """In the order received. Scores must not be zero, and no history may expire."""
    marks, level = Marks(definition), Record.decode(payload).edits.get(Table.HISTORY)
    submits = []
    for row in (row for run in level.runs for row in run.keys.tolist()) if level else ():
        if not row.startswith(leaderboard_prefix(definition.id)):
            continue
        parsed = HistoryRow.parse(row, marks.mark_bytes)
        match_id = row[LEADERBOARD_BYTES:].split(b"\x01")[1].decode()
        score = marks.unpack(parsed.mark)[0]
        submits.append(
            (parsed.received, parsed.player.decode(), match_id, score, parsed.scope.decode())
        )
    return sorted(submits)
