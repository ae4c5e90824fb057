"""A moderator's orders about one player. Each is work that says whether it changed anything."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband.model.boards import NOWHERE, values_by_key
from rankband.model.periods import Reach
from rankband_node.ledger import history
from rankband_node.ledger.evaluate import history_horizon
from rankband_node.ledger.held import held_of
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.recount import REMOVALS, as_they_are
from rankband_node.ledger.roster import Roster
from rankband_node.ledger.rows import Table
from rankband_node.ledger.unfinished import Task, Unfinished
from rankband_node.ledger.work import Turn, Work
from rankband_node.moderation.player_edit import PlayerEdit, by_period

Slots = Iterator[bytes]


@dataclass(frozen=True)
class Order:
    action: str
    by: str
    reason: str
    match_id: bytes = b""  # For a removal, the id of the request.
    # Names the note that the order leaves, so that a retry can be told what the first try did.
    request_id: bytes = b""
    since_us: int = 0  # A ban that is replayed spares the periods that had ended by then.

    def is_done(self, edit: PlayerEdit) -> bool:
        return bool(self.request_id and edit.find(history.NOTED + self.request_id))

    def note(self, edit: PlayerEdit, turn: Turn, **fields: object) -> None:
        told = {"kind": self.action, **fields, "by": self.by, "reason": self.reason}
        edit.note(turn, told, self.request_id)


def _in_pieces(edit: PlayerEdit, task: Task, first: Callable[[Turn], Slots | None]) -> Work[bool]:
    """`first` writes the decision, and returns the slots to rewrite; or None if there is no need.

    Most players have so few that the decision and all its effects are one record.
    """
    unfinished = Unfinished(edit.player, edit.definition.id, task)
    slots: Slots | None = None

    def step(turn: Turn) -> bool:
        nonlocal slots
        edit.begin()
        if not (slots := slots or first(turn)):
            return False
        piece = list(islice(slots, edit.size))
        (_hide if task is Task.HIDE else PlayerEdit.recount)(edit, turn, piece)
        unfinished.mark(edit.ledger, turn, is_full := len(piece) == edit.size)
        return is_full

    while (yield step):
        pass
    return slots is not None


def _hide(edit: PlayerEdit, turn: Turn, slots: list[bytes]) -> None:
    """Hiding needs no history, so a ban waits for no other work. The ban may have been lifted."""
    span_of = edit.definition.schedule.of
    groups = by_period(slots).items()
    hidden = (each for p, each in groups if edit.is_open(p) and edit.bans.hide(span_of(p)))
    edit.put(turn, dict.fromkeys(chain(*hidden), b""), ())


def finish_hiding(edit: PlayerEdit) -> Work[bool]:
    return _in_pieces(edit, Task.HIDE, lambda _: edit.open_slots())


def finish_recount(edit: PlayerEdit) -> Work[bool]:
    yield from edit.work_out()
    return (yield from _in_pieces(edit, Task.RECOUNT, lambda _: _every_slot(edit)))


def _every_slot(edit: PlayerEdit) -> Slots:
    edit.count_arrivals()
    earned = edit.earnings.values.copy()
    return chain(earned, (slot for slot in edit.open_slots() if slot not in earned))


def ban(edit: PlayerEdit, order: Order) -> Work[bool]:
    is_done = False

    def first(turn: Turn) -> Slots:
        nonlocal is_done
        if not (is_done := order.is_done(edit)) and not edit.bans.in_force:
            _toggle_ban(edit, turn, order)
            is_done = True
        return edit.open_slots()

    yield from _in_pieces(edit, Task.HIDE, first)
    return is_done


def unban(edit: PlayerEdit, order: Order) -> Work[bool]:
    edit.begin()
    if order.is_done(edit) or not edit.bans.in_force:
        return order.is_done(edit)

    def first(turn: Turn) -> Slots:
        _toggle_ban(edit, turn, order)
        return _every_slot(edit)

    yield from edit.work_out()
    return (yield from _in_pieces(edit, Task.RECOUNT, first))


def _toggle_ban(edit: PlayerEdit, turn: Turn, order: Order) -> None:
    reach = edit.definition.schedule.reach
    reach = Reach(max(reach.after_us, order.since_us), reach.waiting)
    edit.set_bans(turn, edit.bans.toggled(reach))
    order.note(edit, turn)


def remove(edit: PlayerEdit, order: Order) -> Work[bool]:
    edit.begin()
    if earlier := edit.find(order.match_id):
        if history.kind_of(earlier) not in REMOVALS:
            raise InvalidArgument("the id of the removal is the match id of a submit")
        return history.kind_of(earlier) == history.REMOVAL
    if edit.bans.in_force:  # Only history tells whether the ban hides any entries.
        yield from edit.work_out()
    had_entries = False

    def first(turn: Turn) -> Slots | None:
        nonlocal had_entries
        if not _decline_held(edit, turn):
            return None
        slots = edit.open_slots()
        found = list(islice(slots, 1))
        had_entries = bool(found) or any(map(edit.is_open, edit.earnings.periods_of(edit.player)))
        edit.add_removal(turn, order.match_id, had_entries)
        order.note(edit, turn)
        return chain(found, slots)

    while not (yield from _in_pieces(edit, Task.RECOUNT, first)):
        pass
    return had_entries


def _decline_held(edit: PlayerEdit, turn: Turn) -> bool:
    """False if the player has more held submits than one step takes."""
    held = held_of(edit.ledger, edit.player, edit.leaderboard)
    prefixes = [history.row_prefix(edit.leaderboard, edit.player, id_) for _, id_ in held]
    rows = map(edit.parse, edit.ledger.view(Table.HISTORY).find(prefixes[: edit.size]))
    edit.change_rows(turn, [(row, replace(row, kind=history.DECLINED)) for row in rows])
    return len(held) <= edit.size


def decide_on_submit(edit: PlayerEdit, order: Order, now_us: int) -> Work[bool]:
    """Retracts, approves or rejects one submit."""
    if order.is_done(edit):
        return True
    stored = _submit_of(edit, order, now_us)
    action, changed = _decision(row := edit.parse(stored), order.action)
    if not action:
        return False
    recounts = (row.kind in history.COUNTED) != (changed.kind in history.COUNTED)
    slots = set(edit.earnings.boards.slots(row) if recounts else ())
    if slots or edit.definition.max_attempts:
        yield from edit.work_out(slots, {row.received: changed.kind})
    if row.received < edit.merged_at:
        raise Conflict(
            "the submit has gone to another player in a merge; retract it there, if it was among "
            f"the newest {limits.MERGED_SUBMITS:,}"
        )
    if action == "approve" and (edit.definition.follow or edit.definition.tracks_activity):
        yield partial(_admit, edit, row)
    yield partial(_write_decision, edit, replace(order, action=action), stored, changed, slots)
    return True


def _admit(edit: PlayerEdit, row: HistoryRow, turn: Turn) -> None:
    """An approved submit is activity, and gives its values to a player who has never had any."""
    edit.begin()
    player, definition, entries = edit.player, edit.definition, edit.entries(turn, ())
    roster = Roster(edit.ledger, definition, [player], entries, {})
    if definition.follow:
        present, home = roster.completed(player, {}), roster.home_of(player).values
        given = values_by_key(definition, row.scope).items()
        roster.move(player, {k: v for k, v in given if present.get(k) == NOWHERE and k not in home})
    roster.note_submit(player, row.received)
    entries.idle = roster.activity.idle(turn.time_us)
    entries.write(turn.edits)
    roster.write(turn.edits)


def _write_decision(
    edit: PlayerEdit, order: Order, stored: bytes, new: HistoryRow, slots: set[bytes], turn: Turn
) -> None:
    edit.begin()
    if not (found := as_they_are(edit.ledger.view(Table.HISTORY), [stored])[0]):
        raise _no_submit(edit, order)
    old, moves = edit.parse(found), edit.recount(turn, slots).values()
    improved = order.action == "approve" and any(b and (not a or b < a) for a, b in moves)
    kind = history.IMPROVING_SUBMIT if improved else new.kind
    changes = [(old, replace(new, kind=kind, match_id=old.match_id))]
    edit.change_rows(turn, changes)
    edit.move_attempts(turn, changes)
    order.note(edit, turn, match_id=order.match_id.decode())


def _submit_of(edit: PlayerEdit, order: Order, now_us: int) -> bytes:
    if stored := edit.find(order.match_id):
        row, horizon = edit.parse(stored), history_horizon(edit.definition, now_us)
        # What was held for longer than history can still be decided, and the decision repeated.
        if row.kind in history.SUBMITS and (row.received >= horizon or row.rule):
            return stored
    raise _no_submit(edit, order)


def _no_submit(edit: PlayerEdit, order: Order) -> NotFound:
    return NotFound(
        f"player {quoted(edit.player.decode())} has no submit with match id "
        f"{quoted(order.match_id.decode())} in history, "
        f"which reaches back {edit.definition.history}"
    )


def _decision(row: HistoryRow, action: str) -> tuple[str, HistoryRow]:
    """What is done, if anything, and the row after it. Retracting a held submit rejects it."""
    what = f"submit {quoted(row.match_id.decode())}"
    if action != "retract" and not row.rule:
        raise Conflict(f"{what} was never held")
    if row.kind == history.HELD and action == "approve":
        return "approve", replace(row, kind=history.SUBMIT)
    if row.kind == history.HELD:
        return "reject", replace(row, kind=history.DECLINED)
    if action == "retract" and row.kind in history.COUNTED:
        return "retract", replace(row, kind=history.RETRACTED[row.kind])
    if action == "retract" and row.rollback:  # Undoing that rollback must not bring it back.
        return "retract", replace(row, rollback=b"")
    if action != "retract" and (row.kind == history.DECLINED) != (action == "reject"):
        raise Conflict(f"{what} was already {'approved' if action == 'reject' else 'rejected'}")
    return "", row
