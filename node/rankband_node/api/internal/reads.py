"""Reads that clients hand over whole, and histograms. The node runs the client library on them."""

import itertools
from collections.abc import Sequence
from functools import lru_cache, partial

from rankband import limits
from rankband.concurrency.batching import Gatherer
from rankband.errors import InvalidArgument, Moved, Unreachable
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.boards import board_of
from rankband.model.checks import check_number, split_texts
from rankband.model.cut import Cut
from rankband.model.definition import Definition
from rankband.model.keys import marks_of
from rankband.model.map import Map
from rankband.reads.histogram import Histogram
from rankband.reads.pages import find_page
from rankband.reads.ranks import RankQuery, rank_players, spans_of
from rankband.reads.reading import ReadOptions, start_reading
from rankband.reads.target import Target
from rankband.session import Session
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_node.api.internal.data import DataService
from rankband_node.api.internal.local_reading import LocalReading
from rankband_node.auth.token_scope import by_board
from rankband_node.bands.bands import Bands
from rankband_node.host import Host
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import ReadReply, ReadRequest

_FAN_OUTS = 4  # In flight for one board. Further ranks wait, and then share one.


class ReadService:
    def __init__(self, host: Host, partitions: Partitions, bands: Bands, data: DataService) -> None:
        self._host = host
        self._partitions = partitions
        self._router = router = host.session.router
        self._reading = partial(LocalReading, data, partitions, bands, router)
        self._batches = Gatherer(
            self._rank_together, window=_FAN_OUTS, batch_rows=limits.READ_PLAYERS
        )

    @rpc(methods.RANKS, "read", by_board, time="tells", eager=True)
    async def ranks(self, request: ReadRequest) -> ReadReply:
        players = split_texts(request.players, "player ids", limits.READ_PLAYERS)
        map, target = await self._find(request)
        if not self._partitions.serving(number := map.partition_of(players[0])):
            self._partitions.primary(number)  # This raises why, and the caller fetches the map.
        query = RankQuery(target, self._options(map, request))
        # Calls that need another primary go apart, as they must wait if that one is frozen.
        is_local = len(players) == 1 or all(
            self._partitions.serving(n) for n in map.by_partition(players)
        )
        try:
            return self._timed(await self._batches.call((query, is_local), players, len(players)))
        except Unreachable:
            return ReadReply(cut_off=True)  # The caller may reach the bands that this node cannot.

    async def _rank_together(
        self, key: tuple[RankQuery, bool], calls: list[list[bytes]]
    ) -> list[ReadReply]:
        query, _ = key
        reading = self._reading(await self._router.map(), query.target, query.options)
        players = calls[0] if len(calls) == 1 else list(itertools.chain(*calls))
        reply = await rank_players(reading, players)
        if query.options.min_cut and not reply.total:
            # No band was asked, so nothing has shown that the logs reach the caller's positions.
            reply.cut[:] = list(map(min, reply.cut, self._router.known.positions))
        if len(calls) == 1:
            return [reply]
        width = marks_of(query.target.definition).mark_bytes
        return [_part_of(reply, start, end, width) for start, end in spans_of(calls)]

    @rpc(methods.PAGE, "read", by_board, time="tells", eager=True)
    async def page(self, request: ReadRequest) -> ReadReply:
        map, target = await self._find(request)
        if not target.board <= request.start <= request.anchor <= request.end <= target.end:
            raise InvalidArgument("the page's range is not within its board")
        if request.back + request.forth > limits.PAGE_ENTRIES or request.skip > 2**62:
            raise InvalidArgument("the request asks for too many keys")
        reading = self._reading(map, target, self._options(map, request))
        if request.players:
            (player,) = split_texts(request.players, "player ids", 1)
            self._partitions.primary(map.partition_of(player))
        elif not any(self._host.node_id in band.nodes for band in reading.bands):
            raise Moved("this node holds none of the board's bands")
        try:
            return self._timed(await find_page(reading, request))
        except Unreachable:
            return ReadReply(cut_off=True)

    async def _find(self, request: ReadRequest) -> tuple[Map, Target]:
        definition = await self._host.metadata.definition(request.definition)
        if not (map := self._host.metadata.state.map):
            raise Moved("the cluster is starting")
        return self._router.adopt(map), _target(definition, request.board)

    def _options(self, map: Map, request: ReadRequest) -> ReadOptions:
        floor = self._floor(map, request)
        return ReadOptions(
            request.shared_ties, request.with_data, floor, False, request.with_profile
        )

    def _floor(self, map: Map, request: ReadRequest) -> Cut | None:
        """The caller's positions, or None if every read on this node starts from them or later.

        Only such calls share a fan-out, so a cut that is far ahead delays nobody else.
        """
        router, positions = self._router, tuple(request.cut)
        if len(positions) != len(map.partitions):
            raise InvalidArgument("the cut does not have a position for each partition")
        if positions == router.known.positions:
            return None
        floor = None
        for number, (wanted, known) in enumerate(
            zip(positions, router.known.positions, strict=True)
        ):
            if wanted > known:
                primary = self._partitions.serving(number)
                if primary and primary.ledger.position >= wanted:
                    router.saw_position(map, number, primary.ledger.position)
                else:
                    floor = Cut(map.cluster, positions)
        return floor

    def _timed(self, reply: ReadReply) -> ReadReply:
        reply.time_us = self._router.time_us  # The latest that the ledger or a band has given.
        return reply


@lru_cache(maxsize=4_096)
def _target(definition: Definition, board: bytes) -> Target:
    target = Target(definition, definition.schedule.of(board), board)
    try:
        is_board = board_of(definition, board) == board and board[-1]
    except (ValueError, IndexError):
        is_board = False
    if not is_board or target.is_archived:
        raise InvalidArgument("the request names no board that the bands hold")
    return target


def _part_of(reply: ReadReply, start: int, end: int, mark_bytes: int) -> ReadReply:
    failed: Sequence[int] = range(start, end) if reply.failures else ()
    return ReadReply(
        cut=reply.cut,
        exact=reply.exact,
        cut_off=reply.cut_off,
        total=reply.total,
        ranks=reply.ranks[start:end],
        data=reply.data[start:end],
        profiles=reply.profiles[start:end],
        marks=reply.marks[start * mark_bytes : end * mark_bytes],
        failures={n - start: reply.failures[n] for n in failed if n in reply.failures},
    )


class HistogramService:
    def __init__(self, metadata: MetadataCache, session: Session) -> None:
        self._metadata = metadata
        self._session = session

    @rpc(methods.HISTOGRAM, "read", by_board)
    async def histogram(self, request: pb.HistogramRequest) -> pb.HistogramReply:
        check_number("max_age", request.max_age, 0, float("inf"))
        definition = await self._metadata.definition(request.definition)
        target = Target(definition, definition.schedule.of(request.board), request.board)
        router = self._session.router

        async def make(_: float) -> Histogram:
            await router.fresh_map()
            return await Histogram.of(await start_reading(router, target))

        histogram = await self._session.cache.get(
            request.board, request.max_age, DEFAULT_TIMEOUT_SECONDS, make
        )
        return histogram.pack()
