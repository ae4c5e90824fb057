"""The calls that write and read entries."""

from collections.abc import Sequence

from rankband import limits
from rankband.errors import InvalidArgument, Moved, Outdated, Unavailable
from rankband.model.checks import SEPARATOR, split_texts
from rankband.model.definition import Definition
from rankband.model.keys import marks_of
from rankband.writes.submits import unpack_submits
from rankband_coordinator.catalog.leaderboards import check_has_players
from rankband_node.api.internal import counting
from rankband_node.auth.caller import current_caller
from rankband_node.auth.token_scope import anywhere, by_board, by_keys, by_reference, confine_counts
from rankband_node.bands.bands import Answerable, Bands
from rankband_node.concurrency.retained import Retained
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.leagues.seating import Seating
from rankband_node.ledger.held import held_periods
from rankband_node.ledger.lookup import look_up, look_up_boards
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.submit_checks import Evidence
from rankband_node.moderation.changing import periods_being_changed
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.call_stats import Calls
from rankband_node.rpc.routes import rpc
from rankband_node.score_stats import ScoreStatsCache
from rankband_node.teams.feeds import Feeds
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods

_CHANGED = "the leaderboard has been changed or deleted"


class DataService:
    def __init__(
        self,
        host: Host,
        partitions: Partitions,
        bands: Bands,
        calls: Calls,
        seating: Seating,
        feeds: Feeds,
    ) -> None:
        self._seating = seating
        self._feeds = feeds
        self._calls = calls
        self._score_stats = ScoreStatsCache(host.session.router)
        self._metadata = host.metadata
        self._clock = host.clock
        self._capacity = host.capacity
        self._partitions = partitions
        self._bands = bands
        self._scans: Retained[tuple[Definition, Answerable]] = Retained(host.storage.settings)

    def time_us(self, primary: Primary | None = None) -> int:
        return max(self._clock(), primary.ledger.time_us if primary else 0)

    @rpc(methods.SUBMIT, "submit", by_reference, time="stores", eager=True)
    async def submit(self, request: pb.SubmitRequest) -> pb.SubmitReply:
        self._partitions.check_current(request.partition)  # A node that is cut off waits in vain.
        definition = await self._metadata.definition(request.definition)
        primary = self._partitions.primary(request.partition)
        primary.check_room()  # A refusal must cost next to nothing.
        if not request.begun:
            primary.check_room_to_begin(request.players.count(SEPARATOR) + 1)
        no_room = self._capacity.check_submit(request.partition, definition.id)
        check_has_players(definition, "submits")
        rows = unpack_submits(definition, request)
        map = self._metadata.state.map
        if map and not map.holds_all(request.partition, [row.player for row in rows]):
            raise InvalidArgument(f"the batch has a player outside partition {request.partition}")
        if any(request.skips_rules):
            current_caller().require("admin")
        score_stats = {}
        if definition.rules:
            scopes = (row.scope for row in rows if not row.skips_rules)
            score_stats = await self._score_stats.of(definition, scopes, self.time_us(primary))
        secrets = self._metadata.state.secrets_of(definition.id)
        evidence = Evidence(secrets, score_stats, lambda: self._metadata.state.erasing, no_room)
        if definition.leagues:
            verdicts = await self._seating.submit(primary, definition, rows, evidence)
        else:
            verdicts = await primary.submit(definition, rows, evidence)
        return verdicts.pack(primary.ledger.position, self.time_us(primary))

    @rpc(methods.BARRIER, "admin", anywhere)
    async def barrier(self, request: pb.BarrierRequest) -> pb.BarrierReply:
        primary = self._partitions.primary(request.partition)
        await primary.barrier(request.revision)
        ledger = primary.ledger
        held = held_periods(ledger) | periods_being_changed(ledger, self._metadata.state)
        fed_us, late = self._feeds.progress(request.partition)
        return pb.BarrierReply(position=ledger.position, held=held | late, fed_us=fed_us)

    @rpc(methods.LOOKUP, "read", by_board, time="tells", eager=True)
    async def lookup(self, request: pb.LookupRequest) -> pb.LookupReply:
        self._partitions.check_current(request.partition)
        definition = await self._metadata.definition(request.definition)
        board, with_data = request.board, request.with_data
        primary = self.primary_at(definition, board, request.partition, request.position)
        players = split_texts(request.players, "player ids", limits.READ_PLAYERS)
        position = request.position if request.fixed else primary.ledger.position
        reply = pb.LookupReply(position=position, time_us=self.time_us(primary))
        width = marks_of(definition).mark_bytes
        if request.every_board:
            self._calls.lookups += 1
            keys, data = look_up_boards(
                primary.ledger, board, players[0], width, with_data=with_data
            )
            reply.keys.extend(keys)
        else:
            marks, data = self.marks_at(primary, position, board, width, players, with_data)
            no_mark = bytes(width)
            reply.marks = b"".join([mark or no_mark for mark in marks])
        reply.data.extend(data)
        return reply

    def primary_at(
        self, definition: Definition, board: bytes, number: int, position: int
    ) -> Primary:
        """The primary of a partition, if it has reached this position and still has the board."""
        primary = self._partitions.primary(number)
        ledger = primary.ledger
        if ledger.position < position:
            raise Moved(f"partition {number} has not reached the position that was asked for")
        if ledger.catalog.revision > self._metadata.state.catalog.revision:
            logged = ledger.catalog.by_id.get(definition.id)
            if not logged or logged.schedule.is_gone(board):
                raise Outdated(_CHANGED)
        return primary

    def marks_at(
        self,
        primary: Primary,
        position: int,
        board: bytes,
        mark_bytes: int,
        players: Sequence[bytes],
        with_data: bool,
    ) -> tuple[list[bytes], list[bytes]]:
        self._calls.lookups += len(players)
        undone = primary.recent.after(position) if position < primary.ledger.position else ()
        return look_up(
            primary.ledger, board, players, mark_bytes, with_data=with_data, undone=undone
        )

    def is_sure_of(self, definition: Definition) -> bool:
        """The definition is the current one, and no failover can have passed this node by."""
        current = self._metadata.state.catalog.by_id.get(definition.id)
        is_current = current is not None and current.revision == definition.revision
        return is_current and self._partitions.isolation.is_leased()

    @rpc(methods.COUNT, "read", by_keys, time="tells", eager=True)
    async def count(self, request: pb.CountRequest) -> pb.CountReply:
        definition, bands = await self._at_cut(request)
        if counting.is_slow(request):
            reply = await offload(lambda: counting.count(bands.views, definition, request))
        else:
            reply = counting.count(bands.views, definition, request, bands.note_read)
        if current_caller().leaderboards:
            confine_counts(reply, bands.views, request)
        reply.cut.extend(bands.cut)
        reply.settled.extend(() if request.retained else bands.settled)
        reply.exact, reply.cut_off, reply.time_us = bands.exact, bands.cut_off, self._clock()
        return reply

    async def _at_cut(self, request: pb.CountRequest) -> tuple[Definition, Answerable]:
        ids = request.bands[:]
        view = request.view and f"{request.definition.id} {ids} {request.view}"
        if request.retained:  # A scan outlives a change of the definition.
            if retained := self._scans.get(view):
                return retained
            raise Unavailable("the scan paused for too long, or a node restarted; start it again")
        await self._metadata.reach(request.definition.revision)
        bands = await self._bands.at(ids, request.cut[:], request.fixed[:], request.rest)
        if await self._partitions.isolation.suspects_any():
            bands = bands._replace(exact=False)
        # Only now, as a period may have been dropped while the bands waited for the cut.
        found = await self._metadata.definition(request.definition), bands
        if view:
            self._scans.put(view, found)
        return found
