"""Lookup and Count on archived periods. Any node answers them."""

from collections.abc import Callable
from typing import TypeVar

from rankband import limits
from rankband.definition import Definition
from rankband.errors import Busy, InvalidArgument, Outdated, Unavailable
from rankband.keys import Marks
from rankband.periods import Span
from rankband.text import SEPARATOR, split_texts
from rankband.wire import methods
from rankband_node.archive import names
from rankband_node.archive.reader import ArchivedTable, Archives
from rankband_node.archive.store import ArchiveStore, ArchiveUnavailable
from rankband_node.archive.turns import Turns
from rankband_node.host import Host
from rankband_node.ledger.keep import value_of
from rankband_node.ledger.lookup import check_board_count
from rankband_node.ledger.rows import key_of
from rankband_node.peers.methods import OPEN_ARCHIVE
from rankband_node.services import counting
from rankband_node.services.data import current_definition
from rankband_node.services.dispatch import Dispatcher
from rankband_protos.internal import client_pb2 as pb

Result = TypeVar("Result")


class _Reader:
    def __init__(self, store: ArchiveStore) -> None:
        self.archives = Archives(store)
        self.reads = Turns(store, limits.ARCHIVE_READS)
        self.openings = Turns(store, 1)  # So that readers cannot keep a period in memory.


class ArchiveService:
    def __init__(self, host: Host, store: ArchiveStore | None) -> None:
        self._host = host
        self._reader = _Reader(store) if store else None

    def register(self, dispatcher: Dispatcher) -> None:
        self._calls = dispatcher.calls
        dispatcher.add(methods.ARCHIVE_LOOKUP, self._lookup)
        dispatcher.add(methods.ARCHIVE_COUNT, self._count)
        dispatcher.add_json(OPEN_ARCHIVE, self._open)

    async def _lookup(self, request: pb.LookupRequest) -> pb.LookupReply:
        reply = await self._read(request, names.INDEX, lambda t, d: _look_up(t, d, request))
        reply.time_us = self._host.clock()
        self._calls.lookups += request.players.count(SEPARATOR) + 1
        return reply

    async def _count(self, request: pb.CountRequest) -> pb.CountReply:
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
        mirror = self._host.mirror
        if mirror.isolation:
            raise Busy(f"the node may lack an amendment or an erasure: {mirror.isolation}")
        # A scan outlives a change of the definition, and a rewrite of any period but its own.
        if is_scan := isinstance(request, pb.CountRequest) and request.pinned:
            await mirror.reach(request.definition.revision)
        else:
            await current_definition(mirror, request.definition)
        try:
            reader, definition, folder = self._find(request.definition.id, request.period)
        except Outdated as error:
            raise Unavailable(f"{error} during the scan") if is_scan else error from None
        wanted = folder, table, definition.timeline.rewrites, mirror.state.erased_ids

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
        await self._host.mirror.reach(definition.revision)
        reader, definition, folder = self._find(definition.id, span.prefix)
        width = Marks(definition).mark_bytes

        def work() -> dict[bytes, bytes]:
            index = reader.archives.table(folder, names.INDEX, definition.timeline.rewrites)
            places = index.starting_with(player + SEPARATOR)
            found = zip(index.take(places).tolist(), index.data(places), strict=True)
            return {row[:-width]: value_of(row[-width:], data) for row, data in found}

        return await reader.reads.take(work)

    async def _open(self, id: int, period: str) -> None:
        reader, definition, folder = self._find(id, bytes.fromhex(period))
        uncached, rewrites = Archives(reader.archives.store), definition.timeline.rewrites
        try:
            await reader.openings.take(lambda: uncached.table(folder, names.RANKS, rewrites))
        except ArchiveUnavailable as error:
            name = self._host.mirror.state.name_of(self._host.node_id)
            raise ArchiveUnavailable(
                f"all nodes must share one archive, but on {name}: {error}"
            ) from None

    def _find(self, id_: int, period: bytes) -> tuple[_Reader, Definition, str]:
        state = self._host.mirror.state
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
