"""The RPCs of `rankband.v1.LeaderboardService`. The .proto file says what each means."""

from collections.abc import AsyncGenerator

from rankband import aio
from rankband.errors import InvalidArgument
from rankband.scores import format_score
from rankband_node.access.caller import current_caller
from rankband_node.public import definitions, requests, responses
from rankband_node.public.deadline import Deadline
from rankband_node.public.shared_pages import SharedPages
from rankband_node.public.submits import submit_row, submit_rows
from rankband_protos.v1 import leaderboard_pb2 as pb


class LeaderboardService:
    """All callers share one client, so calls that wait together travel in one batch.

    They share its cache too. A watch takes no deadline: each of its reads has the default timeout.
    """

    def __init__(self, client: aio.Client) -> None:
        self._client = client
        self._pages = SharedPages()

    async def create_leaderboard(
        self, request: pb.CreateLeaderboardRequest, deadline: Deadline
    ) -> pb.CreateLeaderboardResponse:
        name, options = request.definition.name, definitions.create_options(request.definition)
        leaderboard = await self._client.create(name, timeout=deadline.timeout, **options)
        created = await leaderboard.definition(timeout=deadline.timeout)
        return pb.CreateLeaderboardResponse(definition=responses.definition(created))

    async def get_leaderboard(
        self, request: pb.GetLeaderboardRequest, deadline: Deadline
    ) -> pb.GetLeaderboardResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        definition = await leaderboard.definition(timeout=deadline.timeout)
        return pb.GetLeaderboardResponse(definition=responses.definition(definition))

    async def update_leaderboard(
        self, request: pb.UpdateLeaderboardRequest, deadline: Deadline
    ) -> pb.UpdateLeaderboardResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        options = definitions.update_options(request)
        updated = await leaderboard.update(timeout=deadline.timeout, **options)
        return pb.UpdateLeaderboardResponse(definition=responses.definition(updated))

    async def list_leaderboards(
        self, request: pb.ListLeaderboardsRequest, deadline: Deadline
    ) -> pb.ListLeaderboardsResponse:
        listed = await self._client.leaderboards(timeout=deadline.timeout)
        listed = [each for each in listed if current_caller().may_use(each.name)]
        return pb.ListLeaderboardsResponse(definitions=map(responses.definition, listed))

    async def delete_leaderboard(
        self, request: pb.DeleteLeaderboardRequest, deadline: Deadline
    ) -> pb.DeleteLeaderboardResponse:
        await self._client.delete(request.leaderboard, timeout=deadline.timeout)
        return pb.DeleteLeaderboardResponse()

    async def get_period(
        self, request: pb.GetPeriodRequest, deadline: Deadline
    ) -> pb.GetPeriodResponse:
        period = await self._board(request.board).period(timeout=deadline.timeout)
        return pb.GetPeriodResponse(period=responses.period(period))

    async def list_periods(
        self, request: pb.ListPeriodsRequest, deadline: Deadline
    ) -> pb.ListPeriodsResponse:
        periods = await self._client.leaderboard(request.leaderboard).periods(
            request.window or None,
            before=request.before or None,
            size=requests.size(request),
            timeout=deadline.timeout,
        )
        return pb.ListPeriodsResponse(periods=map(responses.period, periods))

    async def list_boards(
        self, request: pb.ListBoardsRequest, deadline: Deadline
    ) -> pb.ListBoardsResponse:
        boards = await self._client.leaderboard(request.leaderboard).boards(
            after=request.after if request.HasField("after") else None,
            size=requests.size(request),
            timeout=deadline.timeout,
            **requests.period_choice(request),
        )
        return pb.ListBoardsResponse(
            boards=map(responses.board_info, boards), next=boards.next or ""
        )

    async def end_season(
        self, request: pb.EndSeasonRequest, deadline: Deadline
    ) -> pb.EndSeasonResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        if not request.period:
            raise InvalidArgument('period is required; the first season is "1"')
        at = requests.instant(request.at, "at") if request.HasField("at") else None
        season = await leaderboard.end_season(request.period, at=at, timeout=deadline.timeout)
        return pb.EndSeasonResponse(period=responses.period(season))

    async def submit(self, request: pb.SubmitRequest, deadline: Deadline) -> pb.SubmitResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        receipt = await submit_row(leaderboard, request.submission, request.with_ranks, deadline)
        return pb.SubmitResponse(receipt=responses.receipt(receipt), cut=receipt.cut or "")

    async def submit_many(
        self, request: pb.SubmitManyRequest, deadline: Deadline
    ) -> pb.SubmitManyResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        receipts = await submit_rows(leaderboard, request.submissions, deadline)
        return pb.SubmitManyResponse(
            receipts=map(responses.receipt, receipts), cut=responses.joint_cut(receipts)
        )

    async def remove(self, request: pb.RemoveRequest, deadline: Deadline) -> pb.RemoveResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        had_entries = await leaderboard.remove(request.player, timeout=deadline.timeout)
        return pb.RemoveResponse(had_entries=had_entries)

    async def top(self, request: pb.TopRequest, deadline: Deadline) -> pb.TopResponse:
        page = await self._board(request.board).top(
            requests.size(request),
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        convert = self._pages.message if request.options.HasField("max_age") else responses.page
        return pb.TopResponse(page=convert(page))

    async def page(self, request: pb.PageRequest, deadline: Deadline) -> pb.PageResponse:
        place = request.WhichOneof("place")
        page = await self._board(request.board).page(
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
        standing = await self._board(request.board).rank(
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
        standings = await self._board(request.board).ranks(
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
        page = await self._board(request.board).around(
            request.player,
            requests.each_side(request),
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.AroundResponse(page=responses.page(page))

    async def friends(self, request: pb.FriendsRequest, deadline: Deadline) -> pb.FriendsResponse:
        page = await self._board(request.board).friends(
            request.players,
            with_data=request.options.with_data,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.FriendsResponse(page=responses.page(page))

    async def count(self, request: pb.CountRequest, deadline: Deadline) -> pb.CountResponse:
        count = await self._board(request.board).count(
            min_score=request.min_score or None,
            max_score=request.max_score or None,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.CountResponse(count=count)

    async def rank_of_score(
        self, request: pb.RankOfScoreRequest, deadline: Deadline
    ) -> pb.RankOfScoreResponse:
        rank = await self._board(request.board).rank_of_score(
            requests.required_score(request.score),
            subscores=list(request.subscores) or None,
            timeout=deadline.timeout,
            **requests.read_options(request.options),
        )
        return pb.RankOfScoreResponse(rank=rank)

    async def score_at(self, request: pb.ScoreAtRequest, deadline: Deadline) -> pb.ScoreAtResponse:
        board, options = self._board(request.board), requests.read_options(request.options)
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
        pages = self._board(request.board).scan(
            size=requests.size(request),
            ties=options["ties"],
            min_cut=options["min_cut"],
            timeout=deadline.timeout,
        )
        async for page in pages:
            yield pb.ScanResponse(page=responses.page(page))

    async def watch_top(
        self, request: pb.WatchTopRequest
    ) -> AsyncGenerator[pb.WatchTopResponse, None]:
        pages = self._board(request.board).watch_top(
            requests.size(request), with_data=request.with_data, **requests.watch_options(request)
        )
        async for page in pages:
            yield pb.WatchTopResponse(page=self._pages.message(page))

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

    async def watch_finals(
        self, request: pb.WatchFinalsRequest
    ) -> AsyncGenerator[pb.WatchFinalsResponse, None]:
        finals = self._client.leaderboard(request.leaderboard).finals(
            after=request.after or None, follow=request.follow or not request.HasField("follow")
        )
        async for final in finals:
            yield pb.WatchFinalsResponse(
                id=final.id, period=responses.period(final.period), cut=final.cut
            )

    def _board(self, board: pb.Board) -> aio.Board:
        leaderboard = self._client.leaderboard(board.leaderboard)
        scope = dict(sorted(board.scope.items()))  # In one order, as it is part of a cache key.
        return leaderboard.board(scope=scope or None, **requests.period_choice(board))
