"""One step of a rollback on one partition. Steps take turns with submits."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from rankband import history
from rankband.boards import decode_scope, leaderboard_prefix
from rankband.definition import Definition
from rankband.errors import InvalidArgument
from rankband.history import HistoryRow
from rankband.keys import TIME_BYTES, Marks, after_key, after_prefix, decode_time, encode_time
from rankband.periods import LEADERBOARD_BYTES, NEVER_US, is_within
from rankband.rollbacks import RollbackJob
from rankband.text import SEPARATOR
from rankband_node.ledger.dossier import Dossier
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record, most_rows
from rankband_node.ledger.rows import Table

_PLAYERS = 25  # In one step.


@dataclass
class Swept:
    cursor: bytes | None = None  # Where the next step starts.
    submits: int = 0
    refused: int = 0
    oldest_us: int = NEVER_US
    final_periods: set[bytes] = field(default_factory=set)
    moves: list[tuple[bytes, bytes, bytes]] = field(default_factory=list)  # Board, player, mark.


class Sweep:
    def __init__(self, ledger: Ledger, definition: Definition, job: RollbackJob, rows: int) -> None:
        """It looks at about `rows` rows of history in a step."""
        self._ledger = ledger
        self._definition = definition
        self._job = job
        self._rows = rows
        self._id = job.id.encode()
        self._leaderboard = leaderboard_prefix(definition.id)
        self._since, self._until = encode_time(job.since_us), encode_time(job.until_us)
        self._marks = Marks(definition)
        self._swept = Swept()

    def step(self, cursor: bytes, now_us: int) -> tuple[Record | None, Swept]:
        times_us, edits, swept = (
            itertools.count(self._ledger.next_time_us(now_us)),
            Edits(),
            self._swept,
        )
        players, swept.cursor = self._players_from(max(cursor, self._leaderboard))
        room = min(self._rows, most_rows(self._definition))
        for number, player in enumerate(players):
            changed = room if number >= _PLAYERS else self._sweep(player, room, times_us, edits)
            if (room := room - changed) <= 0:  # She may have more.
                swept.cursor = self._leaderboard + player + SEPARATOR
                break
        return None if self._job.state == "dry run" else edits.record(next(times_us) - 1), swept

    def _players_from(self, cursor: bytes) -> tuple[list[bytes], bytes | None]:
        """Some who may have submits to sweep, and where to look for more."""
        leaderboard = self._leaderboard
        if self._job.players is not None:
            named = sorted(player.encode() for player in self._job.players)
            return [player for player in named if leaderboard + player + SEPARATOR >= cursor], None
        view = self._ledger.view(Table.HISTORY)
        rows = view.walk(cursor, after_prefix(leaderboard), self._rows).tolist()
        in_time = (row for row in rows if self._since <= row[-TIME_BYTES:] < self._until)
        players = list(
            dict.fromkeys(r[LEADERBOARD_BYTES:].partition(SEPARATOR)[0] for r in in_time)
        )
        if len(rows) < self._rows:
            return players, None
        last = leaderboard + players[-1] + SEPARATOR if players else b""
        return players, max(after_key(rows[-1]), after_prefix(last) if last else b"")

    def _sweep(self, player: bytes, room: int, times_us: Iterator[int], edits: Edits) -> int:
        """Returns how many submits it changed. She is counted once there are fewer than `room`."""
        job, swept = self._job, self._swept
        dossier = Dossier(self._ledger, self._definition, player, times_us)
        rows = dossier.rows()
        matching = list(filter(self._matches, rows))
        undoing, dry = job.state == "undoing", job.state == "dry run"
        hers = [row for row in matching if row.rollback == self._id]
        due = hers if undoing else [row for row in matching if row.kind not in history.RESTORED]
        due = due if dry else due[:room]
        for row in due:
            self._flip(dossier, row)
        # A rollback that is run again with `amend` finds its submits already retracted.
        slots = {s for row in (matching if job.amend else due) for s in dossier.counter.slots(row)}
        try:
            moves = dossier.recount(slots, amend=job.amend)
        except InvalidArgument:
            swept.refused += 1
            return 0
        edits.extend(dossier.edits())
        if dry or len(due) < room:
            earlier = sum(map(self._notes_a_restore, rows)) if undoing else len(hers)
            self._count(matching, len(due) + earlier)
        for slot, (_, new) in moves.items() if dry else ():
            swept.moves.append((slot[len(player) + 1 :], player, new[: self._marks.mark_bytes]))
        return 0 if dry else len(due)

    def _matches(self, row: HistoryRow) -> bool:
        job = self._job
        if row.kind not in (*history.COUNTED, *history.RESTORED):
            return False
        score = self._marks.unpack(row.mark)[0]
        return (
            self._since <= row.received < self._until
            and (job.match_id is None or row.match_id == job.match_id.encode())
            and (job.min_steps is None or score >= job.min_steps)
            and (job.max_steps is None or score <= job.max_steps)
            and job.scope.items() <= decode_scope(self._definition, row.scope).items()
        )

    def _notes_a_restore(self, row: HistoryRow) -> bool:
        """A restored submit no longer names the rollback, so only its note is left to count."""
        note = json.loads(row.data) if row.kind == history.BULK_NOTE else {}
        return (note.get("kind"), note.get("rollback")) == ("restore", self._job.id)

    def _flip(self, dossier: Dossier, row: HistoryRow) -> None:
        job, undoing = self._job, row.kind in history.RESTORED
        kind = (history.RESTORED if undoing else history.RETRACTED)[row.kind]
        dossier.change(row, kind=kind, rollback=b"" if undoing else self._id)
        dossier.note(
            history.BULK_NOTE,
            kind="restore" if undoing else "retract",
            match_id=None if row.match_id.startswith(history.REUSED) else row.match_id.decode(),
            rollback=job.id,
            by=job.by,
            reason=job.reason,
        )

    def _count(self, matching: list[HistoryRow], submits: int) -> None:
        schedule, swept = self._definition.schedule, self._swept
        swept.submits += submits
        if matching:
            swept.oldest_us = min(swept.oldest_us, decode_time(matching[0].received))
        for prefix in {self._leaderboard + period for row in matching for period in row.periods}:
            is_open = schedule.reach.includes(schedule.of(prefix))
            if not (is_open or is_within(schedule.sealed, prefix)):
                swept.final_periods.add(prefix)
