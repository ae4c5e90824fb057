"""The calls that write teams' entries in their partition, and the one that waits for them."""

from functools import partial

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import InvalidArgument, Pending, quoted
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import END_OF_KEYS, after_key
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.transport import reference
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_coordinator.catalog.teams import has_backlog
from rankband_coordinator.metadata import records
from rankband_node.auth.token_scope import by_name
from rankband_node.host import Host
from rankband_node.ledger.entry_overlay import Entries, is_open, period_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import bans_of, disqualified_in
from rankband_node.ledger.work import Turn, logged_definition
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_node.teams.feeds import Feeds
from rankband_node.teams.members import Members, partition_of_member, team_of
from rankband_node.teams.progress import Fences
from rankband_protos.internal import methods
from rankband_protos.internal import players_pb2 as pb
from rankband_protos.internal.audit_pb2 import PutRequest
from rankband_protos.internal.client_pb2 import Position
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.leaderboard_pb2 import CatchUpRequest, CatchUpResponse

_WAIT_SECONDS = 1.0


class TeamService:
    def __init__(self, host: Host, partitions: Partitions, feeds: Feeds) -> None:
        self._host = host
        self._partitions = partitions
        self._feeds = feeds

    @rpc(v1.CATCH_UP, "read", by_name)
    async def catch_up(self, request: CatchUpRequest) -> CatchUpResponse:
        """The memo has the positions to reach, so that later submits cannot keep it waiting."""
        call, metadata, router = current_call(), self._host.metadata, self._host.session.router
        teams = leaderboards.find(await metadata.current(records.CATALOG), request.leaderboard)
        if not teams.teams:
            raise InvalidArgument(f"{quoted(teams.name)} is not a leaderboard of teams")

        async def newest() -> tuple[int, ...]:
            return (await logged_everywhere(router, teams.revision)).cut

        cut = await call.once(tuple[int, ...], newest)
        asked = [
            pb.FeedTeamsRequest(definition=reference(teams), partition=number, position=position)
            for number, position in zip(metadata.state.partitions, cut, strict=False)
        ]
        unwrap(
            await settle([router.call_partition(r.partition, methods.FEED_TEAMS, r) for r in asked])
        )
        state = await metadata.current(records.CATALOG)
        teams = leaderboards.find(state, request.leaderboard)
        source = state.catalog.by_id[teams.timeline.source_id]
        if (
            source.timeline.amending
            or teams.timeline.stale
            or teams.timeline.amending
            or has_backlog(teams)
        ):
            raise Pending("a final period is being recounted; see `rankband cluster status`")
        await logged_everywhere(router, 0)
        call.cut, call.redefined = router.known.token, teams.name
        return CatchUpResponse(cut=call.cut)

    @rpc(methods.FEED_TEAMS, "node")
    async def feed_teams(self, request: pb.FeedTeamsRequest) -> Position:
        def is_fed() -> bool:
            feed = self._feeds.of(request.partition, request.definition.id)
            return bool(
                feed and feed.fed and feed.fed[0] >= request.position and not feed.is_broken
            )

        primary = self._partitions.primary(request.partition)
        if not await self._feeds.pushed.until(is_fed, _WAIT_SECONDS):
            raise Pending(f"the teams are still catching up with partition {request.partition}")
        return Position(position=primary.ledger.position)

    async def _logged(
        self, request: pb.PushMembersRequest | pb.ReadMembersRequest | PutRequest
    ) -> Primary:
        """These calls go by the partition's own definitions, which must be no older."""
        primary = self._partitions.primary(request.partition)
        if primary.ledger.catalog.revision < request.definition.revision:
            await primary.barrier(request.definition.revision)
        return primary

    @rpc(methods.PUSH_MEMBERS, "node")
    async def push_members(self, request: pb.PushMembersRequest) -> pb.PushMembersReply:
        primary = await self._logged(request)
        too_late = await primary.decide(None, partial(_take_push, primary.ledger, request))
        return pb.PushMembersReply(position=primary.ledger.position, too_late=sorted(too_late))

    @rpc(methods.READ_MEMBERS, "node")
    async def read_members(self, request: pb.ReadMembersRequest) -> pb.ReadMembersReply:
        ledger, count = (
            (await self._logged(request)).ledger,
            len(self._host.metadata.state.partitions),
        )
        teams, source = _both(ledger, request.definition.id)
        members, size = Members(teams, source), 4 * self._host.storage.settings.compaction_rows
        rows = ledger.view(Table.MEMBERS).walk(request.cursor, END_OF_KEYS, size).tolist()
        own = (
            r
            for r in rows
            if partition_of_member(r, count) == request.source and members.is_member(r)
        )
        return pb.ReadMembersReply(
            position=ledger.position,
            rows=(row for row in own if _is_followed(source, period_of(row))),
            cursor=after_key(rows[-1]) if len(rows) == size else None,
        )

    @rpc(methods.PUT_TEAMS, "node")
    async def put_teams(self, request: PutRequest) -> Position:
        primary = await self._logged(request)
        marks = {each.player + SEPARATOR + each.board: each.mark for each in request.entries}

        def decide() -> tuple[Record | None, None]:
            teams, turn = (
                logged_definition(primary.ledger, request.definition.id),
                Turn(primary.ledger, 0),
            )
            schedule = teams.schedule
            kept = {
                s: mark
                for s, mark in marks.items()
                if not schedule.is_expired(schedule.of(period_of(s)))
            }
            _write(primary.ledger, teams, turn, kept)
            return turn.record(), None

        await primary.decide(None, decide)
        return Position(position=primary.ledger.position)


def _both(ledger: Ledger, teams: int) -> tuple[Definition, Definition]:
    definition = logged_definition(ledger, teams)
    return definition, logged_definition(ledger, definition.timeline.source_id)


def _is_followed(source: Definition, period: bytes) -> bool:
    """Once a period is final in the source, no partition takes pushes for it: it is recounted."""
    return is_open(source, source.schedule.leaderboard + period[LEADERBOARD_BYTES:])


def _take_push(ledger: Ledger, request: pb.PushMembersRequest) -> tuple[Record | None, set[bytes]]:
    """Also returns the periods whose rows it has left out."""
    (teams, source), turn = _both(ledger, request.definition.id), Turn(ledger, 0)
    fences, wanted = (
        Fences(ledger, teams.id, [part.source for part in request.parts]),
        dict[bytes, bool](),
    )
    for part in request.parts:
        if fences.admits(part.source, part.position):
            wanted |= dict.fromkeys(part.removed, False) | dict.fromkeys(part.added, True)
    if too_late := {p for p in set(map(period_of, wanted)) if not _is_followed(source, p)}:
        wanted = {
            row: is_there for row, is_there in wanted.items() if period_of(row) not in too_late
        }
    _write(ledger, teams, turn, Members(teams, source).apply(ledger, turn.edits, wanted))
    fences.table.write(turn.edits)
    return turn.record(), too_late


def _write(ledger: Ledger, teams: Definition, turn: Turn, marks: dict[bytes, bytes]) -> None:
    """A team may have been disqualified."""
    disqualified = disqualified_in(bans_of(ledger, teams, map(team_of, marks)))
    final = [slot for slot in marks if not is_open(teams, period_of(slot))]
    Entries(ledger, teams, disqualified, turn.time_us).put(turn.edits, marks, final)
