"""The calls that make, list and revoke access tokens."""

import logging

from rankband.admin.messages import numbers, timestamp, word_for
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband.model.checks import encode_text
from rankband.model.times import from_us
from rankband_coordinator.catalog import tokens
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Token
from rankband_node.auth.caller import current_caller
from rankband_node.host import Host
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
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
            lambda state: tokens.create(state, name, role, limited_to, digest, self._clock()),
        )
        if not (token := state.tokens.get(digest)):
            raise Conflict("the token was revoked meanwhile")
        log.info("%r created token %d, %r, for %s", current_caller().name, token.id, name, role)
        return pb.CreateTokenResponse(token=_message(token), secret=secret)

    @rpc(v1.LIST_TOKENS, "admin")
    async def list_all(self, _: pb.ListTokensRequest) -> pb.ListTokensResponse:
        listed = (await self._metadata.current(records.TOKEN_IDS)).tokens.values()
        return pb.ListTokensResponse(tokens=map(_message, sorted(listed, key=lambda t: t.name)))

    @rpc(v1.REVOKE_TOKEN, "admin")
    async def revoke(self, request: pb.RevokeTokenRequest) -> pb.RevokeTokenResponse:
        async def find() -> int:
            encode_text(request.name, "a token's name")
            for token in (await self._metadata.current(records.TOKEN_IDS)).tokens.values():
                if token.name == request.name:
                    return token.id
            # Not the name itself, in case a secret was given in its place.
            shown = "that" if request.name.startswith("rb_") else quoted(request.name)
            raise NotFound(f"there is no token named {shown}")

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
    )
