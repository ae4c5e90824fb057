"""The RPCs about one player: a profile, a move and a league."""

from rankband.aio.client import session_of
from rankband.model.leagues import LEAGUE
from rankband_node.api.public import responses
from rankband_node.api.public.admission import Deadline
from rankband_node.api.public.handlers import Rpcs
from rankband_node.auth.token_scope import anywhere, by_name
from rankband_node.rpc.routes import rpc
from rankband_protos.v1 import methods as v1
from rankband_protos.v1 import players_pb2 as pb
from rankband_protos.v1.leaderboard_pb2 import Board


class PlayerRpcs(Rpcs):
    @rpc(v1.SET_PROFILE, "submit")
    async def set_profile(
        self, request: pb.SetProfileRequest, deadline: Deadline
    ) -> pb.SetProfileResponse:
        name, data = request.profile.name or None, request.profile.data
        await self._client.set_profile(
            request.player, name=name, data=data, timeout=deadline.timeout
        )
        return pb.SetProfileResponse(cut=session_of(self._client).router.known.token)

    @rpc(v1.GET_PROFILE, "read", anywhere)
    async def get_profile(
        self, request: pb.GetProfileRequest, deadline: Deadline
    ) -> pb.GetProfileResponse:
        found = await self._client.profile(
            request.player, min_cut=request.min_cut or None, timeout=deadline.timeout
        )
        return pb.GetProfileResponse(profile=responses.profile(found) if found else None)

    @rpc(v1.MOVE_PLAYER, "submit", by_name)
    async def move_player(
        self, request: pb.MovePlayerRequest, deadline: Deadline
    ) -> pb.MovePlayerResponse:
        changed = await self._client.leaderboard(request.leaderboard).move(
            request.player,
            scope={key: value or None for key, value in request.scope.items()},
            timeout=deadline.timeout,
        )
        cut = session_of(self._client).router.known.token
        return pb.MovePlayerResponse(changed=changed, cut=cut)

    @rpc(v1.GET_LEAGUE, "read", by_name)
    async def get_league(
        self, request: pb.GetLeagueRequest, deadline: Deadline
    ) -> pb.GetLeagueResponse:
        league = await self._client.leaderboard(request.leaderboard).league(
            request.player,
            periods_ago=request.periods_ago,
            period=request.period or None,
            min_cut=request.min_cut or None,
            timeout=deadline.timeout,
        )
        if not league:
            return pb.GetLeagueResponse()
        board = Board(
            leaderboard=request.leaderboard, scope={LEAGUE: league.id}, period=league.period
        )
        return pb.GetLeagueResponse(
            league=pb.League(id=league.id, division=league.division, board=board)
        )
