"""The RPCs with which moderators deal with one player or one submit."""

from rankband import aio
from rankband_node.public import events, requests
from rankband_node.public.deadline import Deadline
from rankband_protos.v1 import moderation_pb2 as pb


class ModerationRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client

    async def retract(self, request: pb.RetractRequest, deadline: Deadline) -> pb.RetractResponse:
        changed = await self._client.leaderboard(request.leaderboard).retract(
            request.player, request.match_id, reason=request.reason, timeout=deadline.timeout
        )
        return pb.RetractResponse(changed=changed)

    async def ban(self, request: pb.BanRequest, deadline: Deadline) -> pb.BanResponse:
        changed = await self._client.leaderboard(request.leaderboard).ban(
            request.player, reason=request.reason, timeout=deadline.timeout
        )
        return pb.BanResponse(changed=changed)

    async def unban(self, request: pb.UnbanRequest, deadline: Deadline) -> pb.UnbanResponse:
        changed = await self._client.leaderboard(request.leaderboard).unban(
            request.player, reason=request.reason, timeout=deadline.timeout
        )
        return pb.UnbanResponse(changed=changed)

    async def disqualify(
        self, request: pb.DisqualifyRequest, deadline: Deadline
    ) -> pb.DisqualifyResponse:
        changed = await self._client.leaderboard(request.leaderboard).disqualify(
            request.player,
            request.window or None,
            period=request.period or None,
            reason=request.reason,
            timeout=deadline.timeout,
        )
        return pb.DisqualifyResponse(changed=changed)

    async def reinstate(
        self, request: pb.ReinstateRequest, deadline: Deadline
    ) -> pb.ReinstateResponse:
        changed = await self._client.leaderboard(request.leaderboard).reinstate(
            request.player,
            request.window or None,
            period=request.period or None,
            reason=request.reason,
            timeout=deadline.timeout,
        )
        return pb.ReinstateResponse(changed=changed)

    async def erase(self, request: pb.EraseRequest, deadline: Deadline) -> pb.EraseResponse:
        await self._client.erase(
            request.player, reason=request.reason, wait=request.wait, timeout=deadline.timeout
        )
        return pb.EraseResponse()

    async def list_held(
        self, request: pb.ListHeldRequest, deadline: Deadline
    ) -> pb.ListHeldResponse:
        held = await self._client.leaderboard(request.leaderboard).held(
            after=request.after or None, size=requests.size(request), timeout=deadline.timeout
        )
        return pb.ListHeldResponse(submits=map(events.event, held))

    async def approve_held(
        self, request: pb.ApproveHeldRequest, deadline: Deadline
    ) -> pb.ApproveHeldResponse:
        changed = await self._client.leaderboard(request.leaderboard).approve(
            request.player, request.match_id, reason=request.reason, timeout=deadline.timeout
        )
        return pb.ApproveHeldResponse(changed=changed)

    async def reject_held(
        self, request: pb.RejectHeldRequest, deadline: Deadline
    ) -> pb.RejectHeldResponse:
        changed = await self._client.leaderboard(request.leaderboard).reject(
            request.player, request.match_id, reason=request.reason, timeout=deadline.timeout
        )
        return pb.RejectHeldResponse(changed=changed)

    async def history(self, request: pb.HistoryRequest, deadline: Deadline) -> pb.HistoryResponse:
        history = await self._client.leaderboard(request.leaderboard).history(
            request.player,
            before=request.before or None,
            size=requests.size(request),
            timeout=deadline.timeout,
        )
        return pb.HistoryResponse(events=map(events.event, history))
