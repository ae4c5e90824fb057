"""A merge in the partition of the old id: the first step, and the last.

The first fixes an instant and the periods that are open. All that the player had earned in those
by then goes to the other player. Only then does the last step take it away here, as a removal at
that instant. Meanwhile the player can go on submitting, but other moderation waits.
"""

from collections import deque
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import msgspec

from rankband import limits
from rankband.errors import Busy, Conflict
from rankband.model.checks import SEPARATOR
from rankband.model.keys import encode_time
from rankband.model.periods import Reach
from rankband_coordinator.metadata.records import Merge
from rankband_node.ledger import history
from rankband_node.ledger.entry_overlay import period_of
from rankband_node.ledger.held import held_of
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.record import Prerequisite
from rankband_node.ledger.recount import REMOVALS, received_of
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import NO_PERIOD, Seat
from rankband_node.ledger.slots import Activity, PlayerSlots
from rankband_node.ledger.unfinished import Task, Unfinished, all_unfinished
from rankband_node.ledger.work import Turn, Work
from rankband_node.moderation.orders import Order
from rankband_node.moderation.player_edit import PlayerEdit
from rankband_protos.internal.players_pb2 import Earned


class Begun(NamedTuple):
    """What the first step leaves in its row of `unfinished`."""

    merge: str
    time_us: int
    reach: Reach

    @classmethod
    def of(cls, mark: Unfinished) -> "Begun":
        return msgspec.msgpack.decode(mark.detail, type=cls)


def order_of(merge: Merge) -> Order:
    return Order("merge", merge.by, merge.reason, request_id=merge.id.encode())


def mark_of(edit: PlayerEdit, merge: Merge) -> Unfinished | None:
    marks = (mark for mark in all_unfinished(edit.ledger) if mark.task is Task.MERGE)
    return next(
        (m for m in marks if m.player == edit.player and Begun.of(m).merge == merge.id), None
    )


def begin(edit: PlayerEdit, merge: Merge) -> Work[bool]:
    """False if the merge has already ended here."""

    def step(turn: Turn) -> bool:
        edit.begin()
        if order_of(merge).is_done(edit):
            return False
        if mark_of(edit, merge):
            return True
        if edit.bans.in_force:
            raise Conflict("the old id is banned, and so cannot be merged")
        if any(edit.is_open(edit.leaderboard + period) for period in edit.bans.disqualified):
            raise Conflict("the old id is disqualified in an open period, and so cannot be merged")
        # A period that has closed may freeze before the mark is seen. Any later one waits for it.
        schedule = edit.definition.schedule
        is_closing = schedule.timeline.frozen_us < schedule.timeline.closed_us
        if is_closing and held_of(edit.ledger, edit.player, edit.leaderboard):
            raise Busy("a period is closing in which the old id may have held submits")
        reach = Reach(schedule.timeline.closed_us, schedule.reach.waiting)
        turn.next_time()
        details = msgspec.msgpack.encode(Begun(merge.id, turn.time_us, reach))
        Unfinished(edit.player, edit.definition.id, Task.MERGE, details).mark(
            edit.ledger, turn, True
        )
        return True

    is_going: bool = yield step
    return is_going


def gather(edit: PlayerEdit, begun: Begun) -> Work[Earned]:
    """The newest submits go as they are, so they can still be retracted. The rest are added up."""
    schedule, earnings, until = edit.definition.schedule, edit.earnings, encode_time(begun.time_us)

    def is_reached(period: bytes) -> bool:
        return edit.is_open(period) and begun.reach.includes(schedule.of(period))

    forgotten = encode_time(edit.definition.forgets_before_us(begun.time_us))
    yield from edit.start_from_bases()
    newest, held = deque[HistoryRow](), []
    rows = map(edit.parse, (yield from edit.rows(lambda row: received_of(row) < until)))
    while piece := list(islice(rows, edit.size)):
        for row in piece:
            if row.kind == history.HELD:
                held.append(row)
            elif row.kind in history.SUBMITS:
                newest.append(row)
            is_over = row.kind in REMOVALS or row.received < forgotten
            while len(newest) > (0 if is_over else limits.MERGED_SUBMITS):
                earnings.count(newest.popleft())
            if row.kind not in history.SUBMITS:
                earnings.count(row)
        yield None
    earned = Earned(home=edit.home.encode(), seat=_seats(edit).values[edit.player])
    for row in sorted((*newest, *held), key=lambda row: row.received):
        if periods := tuple(p for p in row.periods if is_reached(edit.leaderboard + p)):
            earned.rows.append(replace(row, player=b"", periods=periods).encode(edit.leaderboard))
    for slot, value in earnings.values.items():
        if is_reached(period_of(slot)):
            earned.boards.append(slot.partition(SEPARATOR)[2])
            earned.values.append(value)
    earned.active = Activity(edit.ledger, edit.definition, [edit.player]).values.get(
        edit.player, b""
    )
    return earned


def end(
    edit: PlayerEdit, merge: Merge, taken: Prerequisite | None, *, is_refused: bool
) -> Work[bool]:
    """Leaves a mark that has the entries worked out again, unless the merge was refused."""

    def step(turn: Turn) -> bool:
        edit.begin()
        if not (mark := mark_of(edit, merge)):
            return False
        mark.mark(edit.ledger, turn, False)
        if is_refused:
            return False
        begun, turn.prerequisite = Begun.of(mark), taken
        edit.write_removal(
            turn,
            history.REUSED + merge.id.encode(),
            encode_time(begun.time_us),
            begun.reach,
            merge=merge.id,
        )
        # The other player has the held submits now. Here the removal keeps them from counting.
        held = (
            edit.parse(edit.find(id_))
            for _, id_ in held_of(edit.ledger, edit.player, edit.leaderboard)
        )
        given = [row for row in held if row.received < encode_time(begun.time_us)]
        edit.change_rows(turn, [(row, replace(row, kind=history.SUBMIT)) for row in given])
        _leave_seat(edit, turn, begun)
        order_of(merge).note(edit, turn, merge=merge.id)
        Unfinished(edit.player, edit.definition.id, Task.RECOUNT).mark(edit.ledger, turn, True)
        return True

    has_ended: bool = yield step
    return has_ended


def _seats(edit: PlayerEdit) -> PlayerSlots:
    return PlayerSlots(edit.ledger, Table.SEATS, edit.leaderboard, [edit.player])


def _leave_seat(edit: PlayerEdit, turn: Turn, begun: Begun) -> None:
    """The other player may have it now. The old id keeps its division."""
    seats = _seats(edit)
    if (stored := seats.values[edit.player]) and (seat := Seat.parse(stored)).period != NO_PERIOD:
        span = edit.definition.schedule.of(edit.leaderboard + seat.period)
        if span.end_us > begun.reach.after_us:
            seats.values[edit.player] = Seat.in_division(seat.division).encode()
            seats.write(turn.edits)
