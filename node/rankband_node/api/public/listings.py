"""The RPCs that describe and list leaderboards, their periods and their boards."""

import asyncio

from rankband.admin.messages import definition_message
from rankband_node.api.public import responses
from rankband_node.api.public.admission import Deadline
from rankband_node.api.public.handlers import Rpcs
from rankband_node.auth.caller import current_caller
from rankband_node.auth.token_scope import anywhere, by_board_name, by_name
from rankband_node.rpc import requests
from rankband_node.rpc.routes import rpc
from rankband_protos.v1 import leaderboard_pb2 as pb
from rankband_protos.v1 import methods as v1

_SLICE_DEFINITIONS = 100


class ListingRpcs(Rpcs):
    @rpc(v1.GET_LEADERBOARD, "read", by_name)
    async def get_leaderboard(
        self, request: pb.GetLeaderboardRequest, deadline: Deadline
    ) -> pb.GetLeaderboardResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        definition = await leaderboard.definition(timeout=deadline.timeout)
        return pb.GetLeaderboardResponse(definition=definition_message(definition))

    @rpc(v1.LIST_LEADERBOARDS, "read", anywhere)
    async def list_leaderboards(
        self, request: pb.ListLeaderboardsRequest, deadline: Deadline
    ) -> pb.ListLeaderboardsResponse:
        listed = await self._client.leaderboards(timeout=deadline.timeout)
        listed = [each for each in listed if current_caller().may_use(each.name)]
        response = pb.ListLeaderboardsResponse()
        for start in range(0, len(listed), _SLICE_DEFINITIONS):
            some = listed[start : start + _SLICE_DEFINITIONS]
            response.definitions.extend(map(definition_message, some))
            await asyncio.sleep(0)
        return response

    @rpc(v1.GET_PERIOD, "read", by_board_name)
    async def get_period(
        self, request: pb.GetPeriodRequest, deadline: Deadline
    ) -> pb.GetPeriodResponse:
        period = await self._board(request.board).period(timeout=deadline.timeout)
        return pb.GetPeriodResponse(period=responses.period(period))

    @rpc(v1.LIST_PERIODS, "read", by_name)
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

    @rpc(v1.LIST_BOARDS, "read", by_name)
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
