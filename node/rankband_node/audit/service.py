"""The calls that read the audit stream, and those that fill a leaderboard from one."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace

from rankband import limits
from rankband.admin.definitions import foreign_definition
from rankband.errors import Busy, InvalidArgument, Unavailable
from rankband.model.checks import check_number, checked_text, parse_json
from rankband.model.definition import Definition
from rankband.transport import pack_definition
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata import records
from rankband_node.audit.events import pieces
from rankband_node.audit.putting import put
from rankband_node.audit.stream import event_batches
from rankband_node.concurrency.retained import Retained
from rankband_node.host import Host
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
        loop = asyncio.get_running_loop()
        for number, after in zip(
            request.partitions[: limits.PARTITIONS], request.after, strict=False
        ):
            primary = self._partitions.serving(number)
            if not primary or primary.ledger.position < after:
                continue
            wal, newest = primary.replica.wal, primary.ledger.position
            now_us, primary.replica.streamed_at = self._host.clock(), loop.time()
            start = after if wal.holds(after) else wal.latest_within(after) or wal.earliest
            records = await primary.replica.records_after(start) if room > 0 else []
            if records is not None:
                log = reply.logs.add(partition=number, start=start, newest=newest, time_us=now_us)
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
        if max(len(request.entries), len(request.players)) > 2 * limits.SUBMIT_ROWS:
            raise InvalidArgument(f"a batch holds at most {2 * limits.SUBMIT_ROWS:,} entries")
        await primary.decide(definition, lambda: put(primary.ledger, definition, request))
        return Position(position=primary.ledger.position)
