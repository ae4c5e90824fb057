"""Moderation that takes several records leaves a mark until its last, to outlive a crash."""

from enum import Enum
from typing import NamedTuple, Self

from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.keys import END_OF_KEYS
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import leaderboard_slot
from rankband_node.ledger.work import Turn


class Task(Enum):
    HIDE = b"h"  # Take a banned player's entries off the open boards.
    RECOUNT = b"r"  # Work out all the entries in open periods again.
    DISQUALIFY = b"m"  # Take a period's entries off the boards or back, and amend its archive.
    MERGE = b"g"  # Wait until another player has taken over the entries.


class Unfinished(NamedTuple):
    player: bytes
    leaderboard: int
    task: Task
    detail: bytes = b""  # A disqualification's period without the leaderboard's, or a `Begun`.

    @classmethod
    def parse(cls, row: bytes) -> Self:
        player, _, rest = row.partition(SEPARATOR)
        leaderboard, rest = rest[:LEADERBOARD_BYTES], rest[LEADERBOARD_BYTES + 1 :]
        return cls(player, int.from_bytes(leaderboard), Task(rest[:1]), rest[1:-1])

    @property
    def row(self) -> bytes:
        slot = leaderboard_slot(self.player, leaderboard_prefix(self.leaderboard))
        return slot + self.task.value + self.detail + SEPARATOR

    def is_marked(self, ledger: Ledger) -> bool:
        return bool(ledger.view(Table.UNFINISHED).find([self.row])[0])

    def mark(self, ledger: Ledger, turn: Turn, is_unfinished: bool) -> None:
        if is_unfinished != self.is_marked(ledger):
            side = turn.edits.added if is_unfinished else turn.edits.removed
            side[Table.UNFINISHED].append(self.row)


def all_unfinished(ledger: Ledger) -> list[Unfinished]:
    view = ledger.view(Table.UNFINISHED)
    marks = map(
        Unfinished.parse, view.walk(b"", END_OF_KEYS, view.size).tolist() if view.runs else ()
    )
    return [mark for mark in marks if mark.leaderboard in ledger.catalog.by_id]


def being_merged(ledger: Ledger, leaderboard: int) -> set[bytes]:
    marks = all_unfinished(ledger)
    return {m.player for m in marks if m.task is Task.MERGE and m.leaderboard == leaderboard}
