"""Lookup and Count on archived periods. Any node answers them."""

from collections.abc import Callable
from typing import TypeVar

from google.protobuf.empty_pb2 import Empty

from rankband import limits
from rankband.errors import Busy, InvalidArgument, Outdated, Unavailable
from rankband.model.checks import SEPARATOR, split_texts
from rankband.model.definition import Definition
from rankband.model.keys import Marks
from rankband.model.periods import Span
from rankband_node.api.internal import counting
from rankband_node.archives import names
from rankband_node.archives.reader import ArchivedTable, Archives
from rankband_node.archives.store import ArchiveStore, ArchiveUnavailable, BoundedExecutor
from rankband_node.auth.token_scope import by_board, by_keys
from rankband_node.host import Host
from rankband_node.ledger.keep import value_of
from rankband_node.ledger.lookup import check_board_count
from rankband_node.ledger.rows import key_of
from rankband_node.rpc.call_stats import Calls
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.peer_pb2 import OpenArchiveRequest

Result = TypeVar("Result")


class _Reader:
    def __init__(self, store: ArchiveStore) -> None:
        self.archives = Archives(store)
        self.reads = BoundedExecutor(store, limits.ARCHIVE_READS)
        self.openings = BoundedExecutor(store, 1)  # Readers must not hold up archiving.


class ArchiveService:
    def __init__(self, host: Host, store: ArchiveStore | None, calls: Calls) -> None:
        self._calls = calls
        self._host = host
        self._reader = _Reader(store) if store else None

    @rpc(methods.ARCHIVE_LOOKUP, "read", by_board, time="tells")
    async def lookup(self, request: pb.LookupRequest) -> pb.LookupReply:
        reply = await self._read(request, names.INDEX, lambda t, d: _look_up(t, d, request))
        reply.time_us = self._host.clock()
        self._calls.lookups += request.players.count(SEPARATOR) + 1
        return reply

    @rpc(methods.ARCHIVE_COUNT, "read", by_keys, time="tells")
    async def count(self, request: pb.CountRequest) -> pb.CountReply:
        if len(request.bands) != 1:
            raise InvalidArgument("an archive answers as one band")
        reply = await self._read(request, names.RANKS, lambda t, d: counting.count([t], d, request))
        reply.exact, reply.time_us = True, self._host.clock()
        return reply

    async def _read(
        self,
        request: pb.LookupRequest | pb.CountRequest,
        table: str,
        read: Callable[[ArchivedTable, Definition], Result],
    ) -> Result:
        metadata = self._host.metadata
        if metadata.isolation:
            raise Busy(f"the node may lack an amendment or an erasure: {metadata.isolation}")
        # A scan outlives a change of the definition, and a rewrite of any period but its own.
        if is_scan := isinstance(request, pb.CountRequest) and request.retained:
            await metadata.reach(request.definition.revision)
        else:
            await metadata.definition(request.definition)
        try:
            reader, definition, folder = self._find(request.definition.id, request.period)
        except Outdated as error:
            raise Unavailable(f"{error} during the scan") if is_scan else error from None
        erased = metadata.state.erased_in(definition)
        wanted = folder, table, definition.timeline.rewrites, erased

        def work() -> Result:
            found = reader.archives.hiding(*wanted)
            if found.revision.number > request.rewrites:
                raise Unavailable("the archive was rewritten during the scan; start it again")
            return read(found, definition)

        return await reader.reads.take(work)

    async def entries_of(
        self, definition: Definition, span: Span, player: bytes
    ) -> dict[bytes, bytes]:
        """A player's values in an archived period, by slot."""
        await self._host.metadata.reach(definition.revision)
        reader, definition, folder = self._find(definition.id, span.prefix)
        width = Marks(definition).mark_bytes

        def work() -> dict[bytes, bytes]:
            index = reader.archives.table(folder, names.INDEX, definition.timeline.rewrites)
            places = index.starting_with(player + SEPARATOR)
            found = zip(index.take(places).tolist(), index.data(places), strict=True)
            return {row[:-width]: value_of(row[-width:], data) for row, data in found}

        return await reader.reads.take(work)

    @rpc(methods.OPEN_ARCHIVE, "node")
    async def open(self, request: OpenArchiveRequest) -> Empty:
        reader, definition, folder = self._find(request.leaderboard, request.period)
        uncached, rewrites = Archives(reader.archives.store), definition.timeline.rewrites
        try:
            await reader.openings.take(lambda: uncached.table(folder, names.RANKS, rewrites))
        except ArchiveUnavailable as error:
            name = self._host.metadata.state.name_of(self._host.node_id)
            raise ArchiveUnavailable(
                f"all nodes must share one archive, but on {name}: {error}"
            ) from None
        return Empty()

    def _find(self, id_: int, period: bytes) -> tuple[_Reader, Definition, str]:
        state = self._host.metadata.state
        definition = state.catalog.by_id.get(id_)
        if not (definition and state.cluster):
            raise Outdated("the leaderboard has been deleted")
        if definition.schedule.is_expired(span := definition.schedule.of(period)):
            raise Outdated("the period has expired")
        if not self._reader:
            raise ArchiveUnavailable(f"{state.name_of(self._host.node_id)} has no --archive")
        return self._reader, definition, names.period_folder(state.cluster.id, definition, span)


def _look_up(
    index: ArchivedTable, definition: Definition, request: pb.LookupRequest
) -> pb.LookupReply:
    players = split_texts(request.players, "player ids", limits.READ_PLAYERS)
    slots = [player + SEPARATOR + request.board for player in players]
    if request.every_board:
        places = index.starting_with(slots[0])
        check_board_count(len(places))
        keys = map(key_of, index.take(places).tolist())
        return pb.LookupReply(keys=keys, data=index.data(places) if request.with_data else ())
    found, width = index.find(slots), Marks(definition).mark_bytes
    reply = pb.LookupReply(marks=b"".join([row[-width:] or bytes(width) for _, row in found]))
    if request.with_data:
        hits = sorted({place for place, row in found if row})
        data = dict(zip(hits, index.data(hits), strict=True))
        reply.data.extend(data[place] if row else b"" for place, row in found)
    return reply
