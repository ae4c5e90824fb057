"""The RPCs about periods and seasons."""

from rankband import aio
from rankband.errors import InvalidArgument
from rankband_node.public import requests, responses
from rankband_node.public.deadline import Deadline
from rankband_protos.v1 import leaderboard_pb2 as pb


class PeriodRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client

    async def get_period(
        self, request: pb.GetPeriodRequest, deadline: Deadline
    ) -> pb.GetPeriodResponse:
        period = await requests.board(self._client, request.board).period(timeout=deadline.timeout)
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
