"""Events as messages."""

from collections.abc import Iterator

from rankband.definition import Definition
from rankband.events import Event, EventBatch
from rankband.scores import format_score
from rankband_node.public.responses import definition, timestamp
from rankband_protos.v1 import events_pb2 as pb

_MESSAGE_BYTES = 2**20  # Most gRPC clients refuse 4 MiB, and one commit can make far more.


def event(source: Event) -> pb.Event:
    return pb.Event(
        id=source.id,
        kind=pb.EventKind.Value(f"EVENT_KIND_{source.kind.upper()}"),
        time=timestamp(source.time) if source.time else None,
        leaderboard=source.leaderboard or "",
        leaderboard_id=source.leaderboard_id or 0,
        player=source.player or "",
        match_id=source.match_id or "",
        score=None if source.score is None else format_score(source.score),
        subscores=source.subscores,
        at=timestamp(source.at) if source.at else None,
        scope=source.scope,
        periods=source.periods,
        data=source.data or b"",
        status=pb.SubmitState.Value(f"SUBMIT_STATE_{(source.status or 'unspecified').upper()}"),
        improved=bool(source.improved),
        rule=source.rule or "",
        by=source.by or "",
        reason=source.reason or "",
        rollback=source.rollback or "",
        definition=definition(Definition.from_json(source.definition))
        if source.definition
        else None,
    )


def pieces(batch: EventBatch, earlier_cursor: str) -> Iterator[pb.WatchEventsResponse]:
    """Only the last has the batch's cursor, so that resuming from any of them skips nothing."""
    events: list[pb.Event] = []
    size = 0
    for message in map(event, batch.events):
        if events and size + message.ByteSize() > _MESSAGE_BYTES:
            yield pb.WatchEventsResponse(events=events, cursor=earlier_cursor)
            events, size = [], 0
        events.append(message)
        size += message.ByteSize()
    yield pb.WatchEventsResponse(events=events, cursor=batch.cursor)
