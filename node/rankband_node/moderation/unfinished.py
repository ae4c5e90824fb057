"""Moderation that takes several records leaves a mark until its last, to outlive a crash."""

from enum import Enum
from itertools import islice, takewhile
from typing import NamedTuple, Self

from rankband import limits
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.keys import END_OF_KEYS
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_coordinator.metadata.state import ClusterState
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import leaderboard_slot
from rankband_node.ledger.work import Turn
from rankband_node.moderation.rollback import rollbacks


class Task(Enum):
    HIDE = b"h"  # Take a banned player's entries off the open boards.
    RECOUNT = b"r"  # Work out all the entries in open periods again.
    MOVE = b"m"  # Move a period's entries off the boards or back, and have its archive amended.


class Unfinished(NamedTuple):
    player: bytes
    leaderboard: int
    task: Task
    period: bytes = b""  # Without the leaderboard's prefix.

    @classmethod
    def parse(cls, row: bytes) -> Self:
        player, _, rest = row.partition(SEPARATOR)
        leaderboard, rest = rest[:LEADERBOARD_BYTES], rest[LEADERBOARD_BYTES + 1 :]
        return cls(player, int.from_bytes(leaderboard), Task(rest[:1]), rest[1:-1])

    @property
    def row(self) -> bytes:
        slot = leaderboard_slot(self.player, leaderboard_prefix(self.leaderboard))
        return slot + self.task.value + self.period + SEPARATOR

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


def periods_being_changed(ledger: Ledger, state: ClusterState) -> set[bytes]:
    """The closed periods that must not become final yet, as moderation is half way through them."""
    busy = {mark.leaderboard for mark in all_unfinished(ledger) if mark.task is not Task.MOVE}
    periods: set[bytes] = set()
    for definition in filter(None, map(ledger.catalog.by_id.get, busy | rollbacks.busy(state))):
        schedule, timeline = definition.schedule, definition.timeline
        spans = schedule.ending_after(timeline.frozen_us)
        closed = takewhile(lambda span: span.end_us <= timeline.closed_us, spans)  # noqa: B023
        periods.update(span.prefix for span in islice(closed, limits.LISTED))
        periods.update(map(schedule.leaderboard.__add__, schedule.reach.waiting))
    return periods
