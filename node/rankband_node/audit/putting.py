"""Setting a leaderboard's rows outright, during a replay."""

from collections.abc import Sequence

import msgspec

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.model.boards import NOWHERE, board_of, leaderboard_prefix, scope_for, scope_of
from rankband.model.checks import NOBODY, SEPARATOR, split_texts
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, Marks, is_time
from rankband_node.ledger import extras
from rankband_node.ledger.entry_overlay import BASES, ENTRIES, WITHHELD, EntryOverlay
from rankband_node.ledger.homes import decode_home
from rankband_node.ledger.keep import value_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import (
    NO_PERIOD,
    SEAT_BYTES,
    Counts,
    Seat,
    note_seat,
    raise_counts,
)
from rankband_node.ledger.slots import PlayerSlots
from rankband_protos.internal.audit_pb2 import PutRequest

_HOME_BYTES = 2**18


def put(ledger: Ledger, definition: Definition, request: PutRequest) -> tuple[Record | None, None]:
    if not definition.timeline.replaying:
        raise Conflict(f"leaderboard {quoted(definition.name)} is not being replayed")
    for entry in request.entries:
        _check_entry(definition, entry)
    for player in request.players:
        _check_player(definition, player)
    edits, cleared = Edits(), [entry.player for entry in request.entries if not entry.board]
    _put_entries(ledger, definition, edits, request.entries)
    _put_players(ledger, definition, edits, request.players, cleared)
    return edits.record(ledger.time_us), None


def _put_entries(
    ledger: Ledger, definition: Definition, edits: Edits, given: Sequence[PutRequest.Entry]
) -> None:
    """They become bases too, as if history had expired."""
    shown, kept, bases = (
        EntryOverlay(ledger, definition, each) for each in (ENTRIES, WITHHELD, BASES)
    )
    changes: list[tuple[EntryOverlay, bytes, bytes]] = []
    for entry in given:
        if entry.board:
            value = value_of(entry.mark, entry.data, entry.state) if entry.mark else b""
            changes.append(
                (kept if entry.withheld else shown, entry.player + SEPARATOR + entry.board, value)
            )
        else:
            changes += [
                (each, s, b"") for each in (shown, kept) for s in each.slots_of(entry.player)
            ]
    for overlay in (shown, kept, bases):
        overlay.load(slot for _, slot, _ in changes)
    for overlay, slot, value in changes:
        overlay.values[slot] = value
    bases.values = {slot: kept.values[slot] or value for slot, value in shown.values.items()}
    for overlay in (shown, kept, bases):
        overlay.write(edits)


def _put_players(
    ledger: Ledger,
    definition: Definition,
    edits: Edits,
    given: Sequence[PutRequest.Player],
    cleared: list[bytes],
) -> None:
    leaderboard, counts = leaderboard_prefix(definition.id), Counts()
    for table, field in ((Table.ACTIVITY, "active"), (Table.HOMES, "home"), (Table.SEATS, "seat")):
        values = {p.player: v for p in given if (v := getattr(p, field)) and p.player != NOBODY}
        slots = PlayerSlots(ledger, table, leaderboard, [*values, *cleared])
        if table is Table.ACTIVITY:
            values = {player: max(time, slots.values[player]) for player, time in values.items()}
        slots.values |= values | dict.fromkeys(cleared, b"")
        slots.write(edits)
    for seat in (Seat.parse(player.seat) for player in given if player.seat):
        if seat.period != NO_PERIOD:
            note_seat(counts, seat)
    raise_counts(ledger, edits, leaderboard, counts)


def _check_entry(definition: Definition, entry: PutRequest.Entry) -> None:
    mark, state, width = entry.mark, entry.state, Marks(definition).mark_bytes
    if any(len(part) > limits.KEY_BYTES for part in (entry.player, entry.board, mark)):
        raise InvalidArgument(f"a key is at most {limits.KEY_BYTES:,} bytes")
    split_texts(entry.player, "player ids", 1)
    if entry.board and not _is_board(definition, entry.board, entry.withheld):
        raise InvalidArgument("the batch has a malformed board")
    is_whole = len(mark) == width and is_time(mark[-TIME_BYTES:]) and entry.board
    count, rest = divmod(len(state) - 3, width)
    has_marks = (
        not rest and 0 < count <= definition.best_count and extras.split_tail(state)[1] == state
    )
    if (mark and not is_whole) or len(entry.data) > limits.DATA_BYTES or (state and not has_marks):
        raise InvalidArgument("the batch has a malformed entry")


def _is_board(definition: Definition, board: bytes, is_withheld: bool) -> bool:
    try:
        scope = scope_of(definition, board_of(definition, board))
    except (IndexError, ValueError):
        return False
    ending = scope_for(definition, scope, allow_nowhere=is_withheld)
    return board == definition.schedule.of(board).prefix + ending


def _check_player(definition: Definition, given: PutRequest.Player) -> None:
    if given.player != NOBODY:
        split_texts(given.player, "player ids", 1)
    if (given.active and not is_time(given.active)) or not (
        _is_seat(definition, given.seat) and _is_home(given.home)
    ):
        raise InvalidArgument("the batch has a malformed state of a player")


def _is_seat(definition: Definition, value: bytes) -> bool:
    if not (definition.leagues and len(value) == SEAT_BYTES and value[-1]):
        return not value
    seat = Seat.parse(value)
    is_known = max(seat.division, seat.following or 0) < len(definition.leagues.divisions)
    if seat.period == NO_PERIOD:
        return is_known and seat.following is not None
    span = definition.schedule.of(definition.schedule.leaderboard + seat.period)
    return is_known and span.prefix.endswith(seat.period)


def _is_home(value: bytes) -> bool:
    try:
        home = decode_home(value[:_HOME_BYTES])
    except (msgspec.DecodeError, RecursionError):
        return False
    for own in (own for _, values in home.stays for own in values.values() if own != NOWHERE):
        split_texts(own, "scope values", 1)
    return home.encode() == value
