"""The calls that make, list, limit and revoke access tokens."""

import logging

from google.protobuf.empty_pb2 import Empty

from rankband.admin.messages import numbers, timestamp, word_for
from rankband.errors import Conflict, InvalidArgument
from rankband.model.times import from_us
from rankband_coordinator.catalog import tokens
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Token
from rankband_node.auth.caller import current_caller
from rankband_node.auth.token_scope import anywhere
from rankband_node.host import Host
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal.operators_pb2 import CallerReply
from rankband_protos.v1 import methods as v1
from rankband_protos.v1 import tokens_pb2 as pb

log = logging.getLogger(__name__)


class TokenService:
    def __init__(self, host: Host) -> None:
        self._metadata = host.metadata
        self._clock = host.clock

    @rpc(v1.CREATE_TOKEN, "admin", time="stores")
    async def create(self, request: pb.CreateTokenRequest) -> pb.CreateTokenResponse:
        """The secret is the call's memo, so that a retry makes no second token."""
        name, role = request.name, word_for(pb.Role, request.role, "role")
        if (secret := current_call().recall(str)) is None:
            raise current_call().note(tokens.new_secret())
        if not tokens.ISSUED.fullmatch(secret):
            raise InvalidArgument("the call's memo is malformed")
        limited_to, digest = list(request.leaderboards), tokens.digest_of(secret)
        state = await self._metadata.change(
            records.TOKEN_IDS,
            lambda state: tokens.create(
                state, name, role, limited_to, digest, self._clock(), request.expires, request.rate
            ),
        )
        if not (token := state.tokens.get(digest)):
            raise Conflict("the token was revoked meanwhile")
        log.info("%r created token %d, %r, for %s", current_caller().name, token.id, name, role)
        return pb.CreateTokenResponse(token=_message(token), secret=secret)

    @rpc(v1.LIST_TOKENS, "admin")
    async def list_all(self, _: pb.ListTokensRequest) -> pb.ListTokensResponse:
        listed = (await self._metadata.current(records.TOKEN_IDS)).tokens.values()
        return pb.ListTokensResponse(tokens=map(_message, sorted(listed, key=lambda t: t.name)))

    @rpc(v1.LIMIT_TOKEN, "admin")
    async def limit(self, request: pb.LimitTokenRequest) -> pb.LimitTokenResponse:
        name, rate = request.name, request.rate
        state = await self._metadata.change(
            records.TOKEN_IDS, lambda state: tokens.limit(state, name, rate)
        )
        log.info("%r set the rate of token %r to %d", current_caller().name, name, rate)
        return pb.LimitTokenResponse(token=_message(tokens.find(state, name)))

    @rpc(methods.CALLER, "read", anywhere)
    async def caller(self, _: Empty) -> CallerReply:
        caller = current_caller()
        return CallerReply(
            name=caller.name, role=caller.role, leaderboards=sorted(caller.leaderboards)
        )

    @rpc(v1.REVOKE_TOKEN, "admin")
    async def revoke(self, request: pb.RevokeTokenRequest) -> pb.RevokeTokenResponse:
        async def find() -> int:
            return tokens.find(await self._metadata.current(records.TOKEN_IDS), request.name).id

        # Going by the id keeps a retry from failing, or from revoking a new token of the same name.
        doomed = await current_call().once(int, find)
        await self._metadata.change(records.TOKEN_IDS, lambda state: tokens.revoke(state, doomed))
        log.info("%r revoked token %r", current_caller().name, doomed)
        return pb.RevokeTokenResponse()


def _message(token: Token) -> pb.Token:
    return pb.Token(
        name=token.name,
        role=numbers(pb.Role)[token.role],
        leaderboards=token.leaderboards,
        created=timestamp(from_us(token.created_us)),
        expires=timestamp(from_us(token.expires_us)) if token.expires_us else None,
        rate=token.rate,
    )
