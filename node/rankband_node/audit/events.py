"""Events from the ledger's rows, and as messages."""

import functools
import json
from collections.abc import Iterator

from rankband.admin.messages import definition_message, numbers, subscore_fields, timestamp
from rankband.model.boards import decode_scope
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband.model.keys import TIME_BYTES, decode_time, marks_of
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.model.scores import typed_text
from rankband.model.times import from_us
from rankband_node.ledger import history
from rankband_node.ledger.history import HistoryRow
from rankband_protos.v1 import events_pb2 as pb

_MESSAGE_BYTES = 2**20  # Most gRPC clients refuse 4 MiB, and one commit can make far more.
_STATUSES = {
    **dict.fromkeys(history.COUNTED, "applied"),
    **dict.fromkeys(history.RESTORED, "retracted"),
    history.HELD: "held",
    history.DECLINED: "rejected",
}
_IMPROVING = (history.IMPROVING_SUBMIT, history.RETRACTED[history.IMPROVING_SUBMIT])


def event_of(definition: Definition, row: HistoryRow, event_id: str) -> Event | None:
    """None for a row that only a note tells of, and for a note about a window that is gone."""
    event = Event(
        id=event_id,
        kind="submit",
        time=from_us(decode_time(row.received)),
        leaderboard=definition.name,
        leaderboard_id=definition.id,
        player=row.player.decode(),
    )
    if row.kind in (history.NOTE, history.BULK_NOTE):
        told, schedule = json.loads(row.data), definition.schedule
        period = bytes.fromhex(told.pop("period", ""))
        if period and schedule.window_of(period) not in schedule.places:
            return None
        for name, value in told.items():
            setattr(event, name, value)
        return event
    if row.kind not in history.SUBMITS:
        return None
    set_mark(event, definition, row.mark)
    event.match_id = None if row.match_id.startswith(history.REUSED) else row.match_id.decode()
    event.scope, event.data = decode_scope(definition, row.scope), row.data
    leaderboard = definition.id.to_bytes(LEADERBOARD_BYTES)
    event.periods, event.merge = {}, row.merge.decode() or None
    for period in row.periods:  # Of a rolling window's, the first.
        event.periods.setdefault(*period_of(definition, leaderboard + period))
    event.status, event.improved = _STATUSES[row.kind], row.kind in _IMPROVING
    event.rule, event.rollback = row.rule.decode() or None, row.rollback.decode() or None
    return event


def set_mark(event: Event, definition: Definition, mark: bytes) -> None:
    event.score, event.subscores = marks_of(definition).values_of(mark)
    event.at = from_us(decode_time(mark[-TIME_BYTES:]))


@functools.lru_cache(maxsize=1024)
def period_of(definition: Definition, prefix: bytes) -> tuple[str, str]:
    """Its window, and its id."""
    span = definition.schedule.of(prefix)
    return definition.schedule.names[span.window], span.id


def event_message(source: Event) -> pb.Event:
    return pb.Event(
        id=source.id,
        kind=numbers(pb.EventKind)[source.kind],
        time=timestamp(source.time) if source.time else None,
        leaderboard=source.leaderboard or "",
        leaderboard_id=source.leaderboard_id or 0,
        player=source.player or "",
        match_id=source.match_id or "",
        score=None if source.score is None else typed_text(source.score),
        **subscore_fields(source.subscores),
        at=timestamp(source.at) if source.at else None,
        scope=source.scope,
        periods=source.periods,
        data=source.data or b"",
        status=numbers(pb.SubmitState).get(source.status, pb.SUBMIT_STATE_UNSPECIFIED),
        improved=bool(source.improved),
        rule=source.rule or "",
        by=source.by or "",
        reason=source.reason or "",
        rollback=source.rollback or "",
        merge=source.merge or "",
        name=source.name or "",
        state=source.state or b"",
        definition=definition_message(Definition.from_json(source.definition))
        if source.definition
        else None,
    )


def pieces(events: list[Event]) -> Iterator[tuple[list[Event], list[pb.Event]]]:
    """Some events at a time, with their messages. There is always at least one piece."""
    messages: list[pb.Event] = []
    start = size = 0
    for message in map(event_message, events):
        if messages and size + message.ByteSize() > _MESSAGE_BYTES:
            yield events[start : start + len(messages)], messages
            start, messages, size = start + len(messages), [], 0
        messages.append(message)
        size += message.ByteSize()
    yield events[start:], messages
