"""The calls about access tokens. Any node answers them."""

import logging
from typing import Any

from rankband.access import Role
from rankband.errors import Conflict
from rankband.wire import methods
from rankband_coordinator import records, tokens
from rankband_coordinator.records import Token
from rankband_node.access.caller import current_caller
from rankband_node.host import Host
from rankband_node.services.dispatch import Dispatcher

log = logging.getLogger(__name__)


class TokenService:
    def __init__(self, host: Host) -> None:
        self._mirror = host.mirror
        self._clock = host.clock

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.CREATE_TOKEN, self._create)
        dispatcher.add_json(methods.LIST_TOKENS, self._list)
        dispatcher.add_json(methods.REVOKE_TOKEN, self._revoke)

    async def _create(
        self, name: str, role: Role, leaderboards: list[str], digest: str
    ) -> dict[str, Any]:
        state = await self._mirror.change(
            records.TOKEN_IDS,
            lambda state: tokens.create(state, name, role, leaderboards, digest, self._clock()),
        )
        if not (token := state.tokens.get(digest)):
            raise Conflict("the token was revoked meanwhile")
        log.info("%r created token %d, %r, for %s", current_caller().name, token.id, name, role)
        return _shown(token)

    async def _list(self) -> list[dict[str, Any]]:
        state = await self._mirror.current(records.TOKEN_IDS)
        return [_shown(token) for token in sorted(state.tokens.values(), key=lambda t: t.name)]

    async def _revoke(self, id: int) -> None:
        await self._mirror.change(records.TOKEN_IDS, lambda state: tokens.revoke(state, id))
        log.info("%r revoked token %r", current_caller().name, id)


def _shown(token: Token) -> dict[str, Any]:
    return {key: value for key, value in vars(token).items() if key != "digest"}
