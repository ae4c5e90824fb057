"""The RPCs that read boards."""

from collections.abc import AsyncGenerator

from rankband import aio
from rankband.errors import InvalidArgument
from rankband.scores import format_score
from rankband_node.public import requests, responses
from rankband_node.public.deadline import Deadline
from rankband_node.public.shared_pages import SharedPages
from rankband_protos.v1 import leaderboard_pb2 as pb


class ReadRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client
        self._pages = SharedPages()

    async def top(self, request: pb.TopRequest, deadline: Deadline) -> pb.TopResponse:
        page = await requests.board(self._client, request.board).top(
            requests.size(request),
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        convert = self._pages.message if request.options.HasField("max_age") else responses.page
        return pb.TopResponse(page=convert(page))

    async def page(self, request: pb.PageRequest, deadline: Deadline) -> pb.PageResponse:
        place = request.WhichOneof("place")
        page = await requests.board(self._client, request.board).page(
            start=request.start if place == "start" else None,
            after=request.after if place == "after" else None,
            before=request.before if place == "before" else None,
            min_score=request.min_score or None,
            max_score=request.max_score or None,
            size=requests.size(request),
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.PageResponse(page=responses.page(page))

    async def rank(self, request: pb.RankRequest, deadline: Deadline) -> pb.RankResponse:
        standing = await requests.board(self._client, request.board).rank(
            request.player,
            approximate=request.approximate,
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.RankResponse(
            standing=responses.standing(standing), cut=standing.cut if standing else ""
        )

    async def ranks(self, request: pb.RanksRequest, deadline: Deadline) -> pb.RanksResponse:
        standings = await requests.board(self._client, request.board).ranks(
            request.players,
            approximate=request.approximate,
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        rows = (
            pb.PlayerStanding(player=player, standing=responses.standing(standing))
            for player, standing in zip(request.players, standings, strict=True)
        )
        return pb.RanksResponse(players=rows, cut=responses.joint_cut(standings))

    async def standings(
        self, request: pb.StandingsRequest, deadline: Deadline
    ) -> pb.StandingsResponse:
        options = requests.read_options(request.options)
        standings = await self._client.leaderboard(request.leaderboard).standings(
            request.player,
            ties=options["ties"],
            with_data=request.options.with_data,
            min_cut=options["min_cut"],
            timeout=deadline.timeout,
            **requests.period_choice(request),
        )
        return pb.StandingsResponse(
            boards=map(responses.board_standing, standings), cut=responses.joint_cut(standings)
        )

    async def around(self, request: pb.AroundRequest, deadline: Deadline) -> pb.AroundResponse:
        page = await requests.board(self._client, request.board).around(
            request.player,
            requests.each_side(request),
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.AroundResponse(page=responses.page(page))

    async def friends(self, request: pb.FriendsRequest, deadline: Deadline) -> pb.FriendsResponse:
        page = await requests.board(self._client, request.board).friends(
            request.players,
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.FriendsResponse(page=responses.page(page))

    async def count(self, request: pb.CountRequest, deadline: Deadline) -> pb.CountResponse:
        count = await requests.board(self._client, request.board).count(
            min_score=request.min_score or None,
            max_score=request.max_score or None,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.CountResponse(count=count)

    async def rank_of_score(
        self, request: pb.RankOfScoreRequest, deadline: Deadline
    ) -> pb.RankOfScoreResponse:
        rank = await requests.board(self._client, request.board).rank_of_score(
            requests.required_score(request.score),
            subscores=list(request.subscores) or None,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.RankOfScoreResponse(rank=rank)

    async def score_at(self, request: pb.ScoreAtRequest, deadline: Deadline) -> pb.ScoreAtResponse:
        board, options = (
            requests.board(self._client, request.board),
            requests.read_options(request.options),
        )
        if not request.HasField("percentile"):
            raise InvalidArgument("percentile is required")
        score = await board.score_at(
            request.percentile,
            min_cut=options["min_cut"],
            max_age=options["max_age"],
            timeout=deadline.timeout,
        )
        return pb.ScoreAtResponse(score=None if score is None else format_score(score))

    async def scan(
        self, request: pb.ScanRequest, deadline: Deadline
    ) -> AsyncGenerator[pb.ScanResponse, None]:
        if request.options.with_data:
            raise InvalidArgument("a scan cannot fetch data; use Page")
        options = requests.read_options(request.options)
        pages = requests.board(self._client, request.board).scan(
            size=requests.size(request),
            ties=options["ties"],
            min_cut=options["min_cut"],
            timeout=deadline.timeout,
        )
        async for page in pages:
            yield pb.ScanResponse(page=responses.page(page))
