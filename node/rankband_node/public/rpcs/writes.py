"""The RPCs that submit and remove scores."""

from rankband import aio
from rankband_node.public import responses
from rankband_node.public.deadline import Deadline
from rankband_node.public.submits import submit_row, submit_rows
from rankband_protos.v1 import leaderboard_pb2 as pb


class WriteRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client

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
        had_entries = await leaderboard.remove(
            request.player, reason=request.reason, timeout=deadline.timeout
        )
        return pb.RemoveResponse(had_entries=had_entries)
