"""The calls that read the audit stream, and those that fill a leaderboard from one."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace

from rankband import limits
from rankband.admin.definitions import foreign_definition
from rankband.errors import Busy, Conflict, InvalidArgument, Unavailable, quoted
from rankband.model.boards import board_of, scope_for, scope_of
from rankband.model.checks import SEPARATOR, check_number, checked_text, parse_json, split_texts
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, Marks, is_time
from rankband.transport import pack_definition
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata import records
from rankband_node.audit.events import pieces
from rankband_node.audit.stream import event_batches
from rankband_node.concurrency.retained import Retained
from rankband_node.host import Host
from rankband_node.ledger.entry_overlay import BASES, ENTRIES, EntryOverlay
from rankband_node.ledger.keep import value_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import audit_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import Position, StoredDefinition

Replies = AsyncGenerator[pb.ReadEventsReply, None]


class AuditService:
    def __init__(self, host: Host, partitions: Partitions) -> None:
        self._host = host
        self._partitions = partitions
        settings = replace(host.storage.settings, most_retained=limits.EVENT_READERS)
        self._readers: Retained[Replies] = Retained(settings, evicts=True)

    @rpc(methods.READ_EVENTS, "admin")
    async def read_events(self, request: pb.ReadEventsRequest) -> pb.ReadEventsReply:
        reader, replies = checked_text(request.reader, "a reader's name"), request.replies
        check_number("the timeout", request.timeout_seconds, 0, 1e9)
        if not (stream := self._readers.get(f"{reader} {replies}")):
            stream, replies = self._replies(request), 0
        self._readers.drop(f"{reader} {request.replies}")
        try:
            reply = await anext(stream, None)
        except Unavailable as error:  # This node may be the one at fault, so let the caller go on.
            raise Busy(f"at the node, {error}") from None
        if not reply:
            return pb.ReadEventsReply(ended=True)
        self._readers.put(f"{reader} {replies + 1}", stream)
        reply.replies = replies
        return reply

    async def _replies(self, request: pb.ReadEventsRequest) -> Replies:
        after = request.after if request.HasField("after") else None
        router, timeout = self._host.session.router, request.timeout_seconds
        async for batch in event_batches(router, after, request.follow, timeout):
            reply = pb.ReadEventsReply()
            for events, messages in pieces(batch.events) if batch else ():
                if reply.events:
                    yield reply
                defined = (Definition.from_json(e.definition) for e in events if e.definition)
                reply = pb.ReadEventsReply(
                    events=messages, definitions=map(pack_definition, defined)
                )
            reply.cursor = batch.cursor if batch else ""
            yield reply

    @rpc(methods.LOGS, "admin")
    async def logs(self, request: pb.LogsRequest) -> pb.LogsReply:
        reply, room = pb.LogsReply(), self._host.storage.settings.feed_bytes
        for number, after in zip(
            request.partitions[: limits.PARTITIONS], request.after, strict=False
        ):
            primary = self._partitions.serving(number)
            if not primary or primary.ledger.position < after:
                continue
            wal, newest = primary.replica.wal, primary.ledger.position
            start = after if wal.holds(after) else wal.latest_within(after) or wal.earliest
            records = await primary.replica.records_after(start) if room > 0 else []
            if records is not None:
                log = reply.logs.add(partition=number, start=start, newest=newest)
                log.positions.extend(position for position, _ in records if position <= newest)
                log.records.extend(payload for position, payload in records if position <= newest)
                room -= log.ByteSize()
        return reply

    @rpc(methods.REPLAY, "admin", time="stores")
    async def replay(self, request: pb.ReplayRequest) -> StoredDefinition:
        host = self._host
        await host.metadata.mapped()
        source = foreign_definition(parse_json(request.definition.json))
        current_call().redefined = source.name
        state = await host.metadata.change(
            records.CATALOG, lambda s: leaderboards.replay(s, source, request.done, host.clock())
        )
        return pack_definition(leaderboards.find(state, source.name))

    @rpc(methods.PUT, "admin")
    async def put(self, request: pb.PutRequest) -> Position:
        definition = await self._host.metadata.definition(request.definition)
        primary = self._partitions.primary(request.partition)
        if len(request.entries) > limits.SUBMIT_ROWS + 1:
            raise InvalidArgument(f"a batch holds at most {limits.SUBMIT_ROWS:,} entries")
        entries = [(each.player, each.board, each.mark, each.data) for each in request.entries]
        if any(len(part) > limits.KEY_BYTES for entry in entries for part in entry[:3]):
            raise InvalidArgument(f"a key is at most {limits.KEY_BYTES:,} bytes")
        await primary.decide(definition, lambda: put_entries(primary.ledger, definition, entries))
        return Position(position=primary.ledger.position)


def put_entries(
    ledger: Ledger, definition: Definition, rows: Sequence[Sequence[bytes]]
) -> tuple[Record | None, None]:
    """Sets entries outright, during a replay. They become bases too, as if history had expired.

    A row is a player, board, mark and data. With no board, the player loses every entry.
    """
    if not definition.timeline.replaying:
        raise Conflict(f"leaderboard {quoted(definition.name)} is not being replayed")
    for row in rows:
        _check(definition, *row)
    edits = Edits()
    for tables in (ENTRIES, BASES):
        overlay, values = EntryOverlay(ledger, definition, tables), {}
        for player, board, mark, data in rows:
            slots = [player + SEPARATOR + board] if board else list(overlay.slots_of(player))
            values.update(dict.fromkeys(slots, value_of(mark, data) if mark else b""))
        overlay.load(values)
        overlay.values = values
        overlay.write(edits)
    return edits.record(ledger.time_us), None


def _check(definition: Definition, player: bytes, board: bytes, mark: bytes, data: bytes) -> None:
    split_texts(player, "player ids", 1)
    if board and not _is_board(definition, board):
        raise InvalidArgument("the batch has a malformed board")
    whole = len(mark) == Marks(definition).mark_bytes and is_time(mark[-TIME_BYTES:])
    if (mark and not (whole and board)) or len(data) > limits.DATA_BYTES:
        raise InvalidArgument("the batch has a malformed entry")


def _is_board(definition: Definition, board: bytes) -> bool:
    try:
        scope = scope_of(definition, board_of(definition, board))
    except (IndexError, ValueError):
        return False
    return board == definition.schedule.of(board).prefix + scope_for(definition, scope)
