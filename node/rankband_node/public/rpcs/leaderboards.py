"""The RPCs that create, change and list leaderboards."""

import asyncio

from rankband import aio
from rankband_node.access.caller import current_caller
from rankband_node.public import definitions, responses
from rankband_node.public.deadline import Deadline
from rankband_protos.v1 import leaderboard_pb2 as pb

_SLICE_DEFINITIONS = 100


class LeaderboardRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client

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
        response = pb.ListLeaderboardsResponse()
        for start in range(0, len(listed), _SLICE_DEFINITIONS):
            some = listed[start : start + _SLICE_DEFINITIONS]
            response.definitions.extend(map(responses.definition, some))
            await asyncio.sleep(0)
        return response

    async def delete_leaderboard(
        self, request: pb.DeleteLeaderboardRequest, deadline: Deadline
    ) -> pb.DeleteLeaderboardResponse:
        await self._client.delete(request.leaderboard, timeout=deadline.timeout)
        return pb.DeleteLeaderboardResponse()
