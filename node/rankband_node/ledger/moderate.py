"""A moderator's orders about one player. Like the judge, these only return the record."""

import itertools
from dataclasses import dataclass

from rankband import history
from rankband.boards import leaderboard_prefix
from rankband.definition import Definition
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband.history import HistoryRow
from rankband.periods import Reach
from rankband_node.ledger.dossier import Dossier
from rankband_node.ledger.held import held_of
from rankband_node.ledger.judge import history_horizon
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Record
from rankband_node.ledger.recount import REMOVALS

ACTIONS = ("retract", "approve", "reject", "ban", "unban", "remove")


@dataclass(frozen=True)
class Order:
    action: str
    player: bytes
    match_id: bytes  # For a removal, the id of the request.
    by: str
    reason: str
    since_us: int = 0  # A ban that is replayed spares the periods that had ended by then.


def moderate(
    ledger: Ledger, definition: Definition, order: Order, now_us: int
) -> tuple[Record | None, bool]:
    """Also says whether anything changed. An order that is already met changes nothing."""
    times_us = itertools.count(ledger.next_time_us(now_us))
    dossier = Dossier(ledger, definition, order.player, times_us)
    action, match_id, changed = order.action, None, True
    if action == "remove":
        if earlier := dossier.find(order.match_id):
            if earlier.kind not in REMOVALS:
                raise InvalidArgument("the id of the removal is the match id of a submit")
            return None, earlier.kind == history.REMOVAL
        changed = _remove(ledger, definition, dossier, order)
    elif action in ("ban", "unban"):
        if dossier.bans.in_force == (action == "ban"):
            return None, False
        _toggle_ban(definition, dossier, order.since_us)
    else:
        row, match_id = _submit_of(definition, dossier, order, now_us), order.match_id.decode()
        if not (action := _decide(dossier, row, action)):
            return None, False
    dossier.note(kind=action, match_id=match_id, by=order.by, reason=order.reason)
    return dossier.edits().record(next(times_us) - 1), changed


def _remove(ledger: Ledger, definition: Definition, dossier: Dossier, order: Order) -> bool:
    for _, match_id in held_of(ledger, order.player, leaderboard_prefix(definition.id)):
        if row := dossier.find(match_id):
            dossier.change(row, kind=history.DECLINED)
    reach = definition.schedule.reach
    had_entries = dossier.clear(reach) or (dossier.bans.in_force and dossier.has_earned(reach))
    dossier.add_removal(order.match_id, had_entries)
    return had_entries


def _toggle_ban(definition: Definition, dossier: Dossier, since_us: int) -> None:
    reach = definition.schedule.reach
    reach = Reach(max(reach.after_us, since_us), reach.waiting)
    dossier.bans = dossier.bans.toggled(reach)
    if dossier.bans.in_force:
        dossier.clear(reach)
    else:
        dossier.recount(dossier.every_slot())


def _submit_of(definition: Definition, dossier: Dossier, order: Order, now_us: int) -> HistoryRow:
    row, horizon = dossier.find(order.match_id), history_horizon(definition, now_us)
    # What was held for longer than history can still be decided, and the decision repeated.
    reachable = row and (row.received >= horizon or row.kind == history.HELD or row.rule)
    if not (row and reachable and row.kind in history.SUBMITS):
        raise NotFound(
            f"player {quoted(order.player.decode())} has no submit with match id "
            f"{quoted(order.match_id.decode())} in history, which reaches back {definition.history}"
        )
    return row


def _decide(dossier: Dossier, row: HistoryRow, action: str) -> str:
    """Returns what it did, if anything. Retracting a held submit rejects it."""
    what = f"submit {quoted(row.match_id.decode())}"
    if action != "retract" and not row.rule:
        raise Conflict(f"{what} was never held")
    if row.kind == history.HELD and action == "approve":
        dossier.change(row, kind=history.SUBMIT)
        moves = dossier.recount(dossier.counter.slots(row)).values()
        if any(new and (not old or new < old) for old, new in moves):
            dossier.change(row, kind=history.IMPROVING_SUBMIT)
        return "approve"
    if row.kind == history.HELD:
        dossier.change(row, kind=history.DECLINED)
        return "reject"
    if action == "retract" and row.kind in history.COUNTED:
        dossier.change(row, kind=history.RETRACTED[row.kind])
        dossier.recount(dossier.counter.slots(row))
        return "retract"
    if action == "retract" and row.rollback:  # Undoing that rollback must not bring it back.
        dossier.change(row, rollback=b"")
        return "retract"
    if action != "retract" and (row.kind == history.DECLINED) != (action == "reject"):
        raise Conflict(f"{what} was already {'approved' if action == 'reject' else 'rejected'}")
    return ""
