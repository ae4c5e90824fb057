"""The RPCs that add, remove and list signing keys."""

from rankband import aio
from rankband_node.public.deadline import Deadline
from rankband_protos.v1 import signing_pb2 as pb


class SigningKeyRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client

    async def add_signing_key(
        self, request: pb.AddSigningKeyRequest, deadline: Deadline
    ) -> pb.AddSigningKeyResponse:
        key_ids = await self._client.leaderboard(request.leaderboard).add_signing_key(
            request.key_id, request.secret, timeout=deadline.timeout
        )
        return pb.AddSigningKeyResponse(key_ids=key_ids)

    async def remove_signing_key(
        self, request: pb.RemoveSigningKeyRequest, deadline: Deadline
    ) -> pb.RemoveSigningKeyResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        key_ids = await leaderboard.remove_signing_key(request.key_id, timeout=deadline.timeout)
        return pb.RemoveSigningKeyResponse(key_ids=key_ids)

    async def list_signing_keys(
        self, request: pb.ListSigningKeysRequest, deadline: Deadline
    ) -> pb.ListSigningKeysResponse:
        leaderboard = self._client.leaderboard(request.leaderboard)
        key_ids = await leaderboard.signing_keys(timeout=deadline.timeout)
        return pb.ListSigningKeysResponse(key_ids=key_ids)
