"""The RPCs that submit scores. Each submission is accepted or refused by itself."""

from rankband.errors import InvalidArgument
from rankband.results import Receipt, Submit
from rankband_node.api.public import responses
from rankband_node.api.public.admission import Deadline
from rankband_node.api.public.handlers import Rpcs
from rankband_node.auth.token_scope import by_name
from rankband_node.rpc import requests
from rankband_node.rpc.routes import rpc
from rankband_protos.v1 import leaderboard_pb2 as pb
from rankband_protos.v1 import methods as v1


class WriteRpcs(Rpcs):
    @rpc(v1.SUBMIT, "submit", by_name)
    async def submit(self, request: pb.SubmitRequest, deadline: Deadline) -> pb.SubmitResponse:
        receipt = await self._client.leaderboard(request.leaderboard).submit(
            **requests.submit_arguments(request.submission),
            ranks=request.with_ranks,
            timeout=deadline.timeout,
        )
        return pb.SubmitResponse(receipt=responses.receipt(receipt), cut=receipt.cut or "")

    @rpc(v1.SUBMIT_MANY, "submit", by_name)
    async def submit_many(
        self, request: pb.SubmitManyRequest, deadline: Deadline
    ) -> pb.SubmitManyResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        submits: list[Submit] = []
        refused: dict[int, Receipt] = {}
        for index, row in enumerate(request.submissions):
            try:
                submits.append(Submit(**requests.submit_arguments(row)))
            except InvalidArgument as error:
                refused[index] = Receipt("rejected", False, row.player, row.match_id, error=error)
        sent = iter(await leaderboard.submit_many(submits, timeout=deadline.timeout))
        receipts = [refused.get(index) or next(sent) for index in range(len(request.submissions))]
        return pb.SubmitManyResponse(
            receipts=map(responses.receipt, receipts), cut=responses.joint_cut(receipts)
        )
