"""The RPCs that read boards, and those that watch. A watch takes no deadline: each of its reads
has the default timeout.
"""

from collections.abc import AsyncGenerator

from rankband.aio.client import session_of
from rankband.errors import InvalidArgument
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.scores import format_score
from rankband_node.api.public import responses
from rankband_node.api.public.admission import Deadline
from rankband_node.api.public.handlers import Rpcs
from rankband_node.audit.events import pieces
from rankband_node.audit.stream import event_batches
from rankband_node.auth.token_scope import by_board_name, by_name
from rankband_node.rpc import requests
from rankband_node.rpc.routes import rpc, stream_rpc
from rankband_protos.v1 import leaderboard_pb2 as pb
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.events_pb2 import WatchEventsRequest, WatchEventsResponse


class ReadRpcs(Rpcs):
    @rpc(v1.TOP, "read", by_board_name)
    async def top(self, request: pb.TopRequest, deadline: Deadline) -> pb.TopResponse:
        page = await self._board(request.board).top(
            requests.size(request),
            timeout=deadline.timeout,
            **requests.entry_options(request.options),
        )
        convert = self._pages.message if request.options.HasField("max_age") else responses.page
        return pb.TopResponse(page=convert(page))

    @rpc(v1.PAGE, "read", by_board_name)
    async def page(self, request: pb.PageRequest, deadline: Deadline) -> pb.PageResponse:
        place = request.WhichOneof("place")
        page = await self._board(request.board).page(
            start=request.start if place == "start" else None,
            after=request.after if place == "after" else None,
            before=request.before if place == "before" else None,
            min_score=request.min_score or None,
            max_score=request.max_score or None,
            size=requests.size(request),
            timeout=deadline.timeout,
            **requests.entry_options(request.options),
        )
        return pb.PageResponse(page=responses.page(page))

    @rpc(v1.RANK, "read", by_board_name)
    async def rank(self, request: pb.RankRequest, deadline: Deadline) -> pb.RankResponse:
        standing = await self._board(request.board).rank(
            request.player,
            approximate=request.approximate,
            timeout=deadline.timeout,
            **requests.entry_options(request.options),
        )
        return pb.RankResponse(
            standing=responses.standing(standing), cut=standing.cut if standing else ""
        )

    @rpc(v1.RANKS, "read", by_board_name)
    async def ranks(self, request: pb.RanksRequest, deadline: Deadline) -> pb.RanksResponse:
        standings = await self._board(request.board).ranks(
            request.players,
            approximate=request.approximate,
            timeout=deadline.timeout,
            **requests.entry_options(request.options),
        )
        rows = (
            pb.PlayerStanding(player=player, standing=responses.standing(standing))
            for player, standing in zip(request.players, standings, strict=True)
        )
        return pb.RanksResponse(players=rows, cut=responses.joint_cut(standings))

    @rpc(v1.STANDINGS, "read", by_name)
    async def standings(
        self, request: pb.StandingsRequest, deadline: Deadline
    ) -> pb.StandingsResponse:
        options = requests.read_options(request.options)
        standings = await self._client.leaderboard(request.leaderboard).standings(
            request.player,
            ties=options["ties"],
            with_data=request.options.with_data,
            with_profile=request.options.with_profile,
            min_cut=options["min_cut"],
            timeout=deadline.timeout,
            **requests.period_choice(request),
        )
        return pb.StandingsResponse(
            boards=map(responses.board_standing, standings), cut=responses.joint_cut(standings)
        )

    @rpc(v1.AROUND, "read", by_board_name)
    async def around(self, request: pb.AroundRequest, deadline: Deadline) -> pb.AroundResponse:
        page = await self._board(request.board).around(
            request.player,
            requests.each_side(request),
            timeout=deadline.timeout,
            **requests.entry_options(request.options),
        )
        return pb.AroundResponse(page=responses.page(page))

    @rpc(v1.FRIENDS, "read", by_board_name)
    async def friends(self, request: pb.FriendsRequest, deadline: Deadline) -> pb.FriendsResponse:
        page = await self._board(request.board).friends(
            request.players, timeout=deadline.timeout, **requests.entry_options(request.options)
        )
        return pb.FriendsResponse(page=responses.page(page))

    @rpc(v1.COUNT, "read", by_board_name)
    async def count(self, request: pb.CountRequest, deadline: Deadline) -> pb.CountResponse:
        count = await self._board(request.board).count(
            min_score=request.min_score or None,
            max_score=request.max_score or None,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.CountResponse(count=count)

    @rpc(v1.RANK_OF_SCORE, "read", by_board_name)
    async def rank_of_score(
        self, request: pb.RankOfScoreRequest, deadline: Deadline
    ) -> pb.RankOfScoreResponse:
        rank = await self._board(request.board).rank_of_score(
            requests.required_score(request.score),
            subscores=requests.subscores(request),
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.RankOfScoreResponse(rank=rank)

    @rpc(v1.SCORE_AT, "read", by_board_name)
    async def score_at(self, request: pb.ScoreAtRequest, deadline: Deadline) -> pb.ScoreAtResponse:
        board = self._board(request.board)
        options = requests.read_options(request.options)
        if not request.HasField("percentile"):
            raise InvalidArgument("percentile is required")
        score = await board.score_at(
            request.percentile,
            min_cut=options["min_cut"],
            max_age=options["max_age"],
            timeout=deadline.timeout,
        )
        return pb.ScoreAtResponse(score=None if score is None else format_score(score))

    @stream_rpc(v1.SCAN, "read", by_board_name)
    async def scan(
        self, request: pb.ScanRequest, deadline: Deadline
    ) -> AsyncGenerator[pb.ScanResponse, None]:
        if request.options.with_data:
            raise InvalidArgument("a scan cannot fetch data; use Page")
        options = requests.read_options(request.options)
        pages = self._board(request.board).scan(
            size=requests.size(request),
            ties=options["ties"],
            with_profile=request.options.with_profile,
            min_cut=options["min_cut"],
            timeout=deadline.timeout,
        )
        async for page in pages:
            yield pb.ScanResponse(page=responses.page(page))


class WatchRpcs(Rpcs):
    @stream_rpc(v1.WATCH_TOP, "read", by_board_name)
    async def watch_top(
        self, request: pb.WatchTopRequest
    ) -> AsyncGenerator[pb.WatchTopResponse, None]:
        pages = self._board(request.board).watch_top(
            requests.size(request), with_data=request.with_data, **requests.watch_options(request)
        )
        async for page in pages:
            yield pb.WatchTopResponse(page=self._pages.message(page))

    @stream_rpc(v1.WATCH_RANK, "read", by_board_name)
    async def watch_rank(
        self, request: pb.WatchRankRequest
    ) -> AsyncGenerator[pb.WatchRankResponse, None]:
        board = self._board(request.board)
        async for update in board.watch_rank(request.player, **requests.watch_options(request)):
            yield pb.WatchRankResponse(
                standing=responses.standing(update.standing),
                moved=update.moved,
                cut=update.standing.cut if update.standing else "",
            )

    @stream_rpc(v1.WATCH_FINALS, "read", by_name)
    async def watch_finals(
        self, request: pb.WatchFinalsRequest
    ) -> AsyncGenerator[pb.WatchFinalsResponse, None]:
        finals = self._client.leaderboard(request.leaderboard).finals(
            after=request.after or None, follow=requests.follow(request)
        )
        async for final in finals:
            yield pb.WatchFinalsResponse(
                id=final.id, period=responses.period(final.period), cut=final.cut
            )

    @stream_rpc(v1.WATCH_EVENTS, "admin")
    async def watch_events(
        self, request: WatchEventsRequest
    ) -> AsyncGenerator[WatchEventsResponse, None]:
        """Only a batch's last message has its cursor, so that resuming from any skips nothing."""
        router, cursor = session_of(self._client).router, request.after
        follow, timeout = requests.follow(request), DEFAULT_TIMEOUT_SECONDS
        async for batch in event_batches(router, cursor or None, follow, timeout):
            left = len(batch.events) if batch else 0
            for _, messages in pieces(batch.events) if batch else ():
                left -= len(messages)
                cursor = batch.cursor if batch and not left else cursor
                yield WatchEventsResponse(events=messages, cursor=cursor)
