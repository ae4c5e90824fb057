"""One stretch of a rollback on one partition: a few players, however many submits they have."""

import contextlib
import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.model.boards import decode_scope, leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.keys import Marks, after_key, after_prefix, decode_time, encode_time
from rankband.model.periods import LEADERBOARD_BYTES, NEVER_US, is_within
from rankband_coordinator.metadata.records import RollbackJob
from rankband_node.ledger import history
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.recount import as_they_are, received_of, stub_of
from rankband_node.ledger.rows import Table
from rankband_node.ledger.work import Turn, Work
from rankband_node.moderation.player_edit import PlayerEdit

_PLAYERS = 25  # In one stretch.
_PLAYER_ROWS = 20  # Writing for one more player costs about as much as so many rows.
_FLIPPED = {**history.RETRACTED, **history.RESTORED}


@dataclass
class Swept:
    cursor: bytes | None  # Where the next stretch starts.
    submits: int = 0
    refused: int = 0
    oldest_us: int = NEVER_US
    final_periods: set[bytes] = field(default_factory=set)
    moves: list[tuple[bytes, bytes, bytes]] = field(default_factory=list)  # Board, player, mark.


def next_players(
    ledger: Ledger, job: RollbackJob, named: list[bytes] | None, cursor: bytes, most_rows: int
) -> tuple[list[bytes], bytes | None]:
    """Some who may have submits to sweep, and where to look for more.

    `named` are those of the job's players who belong to this ledger.
    """
    leaderboard = leaderboard_prefix(job.leaderboard)
    cursor, following = max(cursor, leaderboard), None
    if named is not None:
        players = sorted(player for player in named if leaderboard + player + SEPARATOR >= cursor)
    else:
        rows = (
            ledger.view(Table.HISTORY).walk(cursor, after_prefix(leaderboard), most_rows).tolist()
        )
        since, until = encode_time(job.since_us), encode_time(job.until_us)
        in_time = (row[LEADERBOARD_BYTES:] for row in rows if since <= received_of(row) < until)
        players = list(dict.fromkeys(row.partition(SEPARATOR)[0] for row in in_time))
        if len(rows) == most_rows:
            last = after_prefix(leaderboard + players[-1] + SEPARATOR) if players else b""
            following = max(after_key(rows[-1]), last)
    if len(players) > _PLAYERS:
        following = leaderboard + players[_PLAYERS] + SEPARATOR
    return players[:_PLAYERS], following


def sweep(
    edit_of: Callable[[bytes], PlayerEdit],
    job: RollbackJob,
    players: list[bytes],
    swept: Swept,
    check_job: Callable[[], None],
) -> Work[Swept]:
    """Done again, it changes nothing and gives the same counts."""

    def step(turn: Turn) -> None:
        check_job()
        room = due[0].edit.size
        while due and room > 0:
            room -= due[0].write(turn) + _PLAYER_ROWS
            if not due[0].is_done:
                break  # The player's next piece must see this one in the ledger.
            due.popleft().add_to(swept)

    due: deque[_PlayerSweep] = deque()
    with contextlib.ExitStack() as edits:
        for player in players:
            each = _PlayerSweep(edits.enter_context(edit_of(player)), job, swept)
            if (yield from each.plan()):
                due.append(each)
                yield None
        while due:
            yield step
    return swept


class _PlayerSweep:
    """Writes a player's entries first, and marks the submits last, so marks tell what is done."""

    def __init__(self, edit: PlayerEdit, job: RollbackJob, swept: Swept) -> None:
        self.edit = edit
        self._job = job
        self._swept = swept
        self._since, self._until = encode_time(job.since_us), encode_time(job.until_us)
        self._marks = Marks(edit.definition)
        self._rows: deque[bytes] = deque()  # The submits that are still to be marked.
        self._slots: deque[bytes] = deque()
        self._periods: set[bytes] = set()
        self._submits = 0
        self._oldest_us = NEVER_US
        self._is_refused = self._was_merged = False

    def plan(self) -> Work[bool]:
        """False if no submit of the player's matches."""
        edit, job, id_ = self.edit, self._job, self._job.id.encode()
        undoing, kinds, done, on_open = job.state == "undoing", {}, 0, 0
        slots: dict[bytes, None] = {}
        for stored in (yield from edit.rows(self._may_matter)):
            row = edit.parse(stored)
            if row.kind == history.BULK_NOTE:
                # A restored submit no longer names the rollback, so only its note is left to count.
                note = json.loads(row.data)
                self._submits += undoing and (note["kind"], note["rollback"]) == ("restore", job.id)
            elif row.kind == history.REMOVAL and row.merge:
                # The submits so far are another player's on the open boards, and are counted there.
                self._submits -= on_open
                self._was_merged |= bool(on_open)
                on_open = 0
            elif self._matches(row):
                is_due = row.rollback == id_ if undoing else row.kind in history.COUNTED
                self._submits += (is_swept := is_due or row.rollback == id_)
                on_open += is_swept and any(edit.is_open(edit.leaderboard + p) for p in row.periods)
                self._oldest_us = min(self._oldest_us, decode_time(row.received))
                self._periods.update(row.periods)
                if is_due:
                    kinds[row.received] = _FLIPPED[row.kind]
                    self._rows.append(stub_of(stored))
                # An amendment, or a rollback that was cancelled, may have entries left to change.
                if is_due or job.amend or undoing:
                    slots |= dict.fromkeys(own := edit.earnings.boards.slots(row))
                    done += len(own) // 4
            if (done := done + 1) >= 2 * edit.size:
                done = 0
                yield None
        try:
            if slots or kinds:
                yield from edit.work_out(slots, kinds)
        except InvalidArgument:
            self._is_refused = True
        self._slots.extend(slots)
        return self._oldest_us < NEVER_US

    def _may_matter(self, row: bytes) -> bool:
        if self._job.state == "undoing" and history.kind_of(row) == history.BULK_NOTE:
            return self._job.id.encode() in row
        received = received_of(row)
        return self._since <= received and (
            received < self._until or history.kind_of(row) == history.REMOVAL
        )

    def _matches(self, row: HistoryRow) -> bool:
        job = self._job
        if row.kind not in _FLIPPED:
            return False
        score = self._marks.unpack(row.mark)[0]
        return (
            (job.match_id is None or history.match_of(row) == job.match_id.encode())
            and (job.min_steps is None or score >= job.min_steps)
            and (job.max_steps is None or score <= job.max_steps)
            and (
                not job.scope
                or job.scope.items() <= decode_scope(self.edit.definition, row.scope).items()
            )
        )

    @property
    def is_done(self) -> bool:
        return self._is_refused or not (self._slots or self._rows)

    def write(self, turn: Turn) -> int:
        """The next piece. Returns how many rows it took."""
        if self.is_done:
            return 0
        edit, is_dry = self.edit, self._job.state == "dry run"
        edit.begin()
        slots = _take(self._slots, edit.size)
        try:
            scratch = Turn(edit.ledger, turn.time_us)
            moves = (
                edit.recount(scratch if is_dry else turn, slots, amend=self._job.amend)
                if slots
                else {}
            )
        except InvalidArgument:  # Submits that came meanwhile make a sum overflow.
            self._is_refused = True
            return 0
        if is_dry:
            self._rows.clear()
            start, width = len(edit.player) + 1, self._marks.mark_bytes
            found = ((slot[start:], edit.player, new[:width]) for slot, (_, new) in moves.items())
            self._swept.moves += islice(found, limits.LISTED - len(self._swept.moves))
        rows = _take(self._rows, edit.size - len(slots))
        self._flip(turn, rows)
        return len(slots) + len(rows)

    def _flip(self, turn: Turn, stored: list[bytes]) -> None:
        edit, job, undoing = self.edit, self._job, self._job.state == "undoing"
        rows = map(edit.parse, filter(None, as_they_are(edit.ledger.view(Table.HISTORY), stored)))
        rollback = b"" if undoing else job.id.encode()
        changes = [(row, replace(row, kind=_FLIPPED[row.kind], rollback=rollback)) for row in rows]
        edit.change_rows(turn, changes)
        edit.move_attempts(turn, changes)
        told = {"rollback": job.id, "by": job.by, "reason": job.reason}
        for row, _ in changes:
            match_id = None if row.match_id.startswith(history.REUSED) else row.match_id.decode()
            fields = {"kind": "restore" if undoing else "retract", "match_id": match_id, **told}
            edit.note(turn, fields, kind=history.BULK_NOTE)

    def add_to(self, swept: Swept) -> None:
        if self._is_refused:
            swept.refused += 1
            return
        swept.refused += self._was_merged and self._job.players is not None
        swept.submits += self._submits
        swept.oldest_us = min(swept.oldest_us, self._oldest_us)
        sealed = self.edit.definition.schedule.sealed
        for prefix in map(self.edit.leaderboard.__add__, self._periods):
            if not (self.edit.is_open(prefix) or is_within(sealed, prefix)):
                swept.final_periods.add(prefix)


def _take(waiting: deque[bytes], count: int) -> list[bytes]:
    return [waiting.popleft() for _ in range(min(count, len(waiting)))]
