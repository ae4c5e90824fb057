"""The RPCs that make, list and revoke access tokens."""

from rankband import aio
from rankband.access import Role, TokenInfo
from rankband_node.public.deadline import Deadline
from rankband_node.public.enums import word_for
from rankband_protos.v1 import tokens_pb2 as pb

_ROLES: dict[Role, pb.Role.ValueType] = {
    "read": pb.ROLE_READ,
    "submit": pb.ROLE_SUBMIT,
    "admin": pb.ROLE_ADMIN,
}


class TokenRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._cluster = client.cluster()

    async def create_token(
        self, request: pb.CreateTokenRequest, deadline: Deadline
    ) -> pb.CreateTokenResponse:
        token = await self._cluster.create_token(
            request.name,
            word_for(request.role, _ROLES, "role"),
            leaderboards=list(request.leaderboards) or None,
            timeout=deadline.timeout,
        )
        return pb.CreateTokenResponse(token=_message(token), secret=token.secret)

    async def list_tokens(
        self, request: pb.ListTokensRequest, deadline: Deadline
    ) -> pb.ListTokensResponse:
        listed = await self._cluster.tokens(timeout=deadline.timeout)
        return pb.ListTokensResponse(tokens=map(_message, listed))

    async def revoke_token(
        self, request: pb.RevokeTokenRequest, deadline: Deadline
    ) -> pb.RevokeTokenResponse:
        await self._cluster.revoke_token(request.name, timeout=deadline.timeout)
        return pb.RevokeTokenResponse()


def _message(token: TokenInfo) -> pb.Token:
    message = pb.Token(name=token.name, role=_ROLES[token.role], leaderboards=token.leaderboards)
    message.created.FromDatetime(token.created)
    return message
