"""The tokens that a node accepts, and the end of the streams of one that is revoked."""

import asyncio
import contextlib
import hmac
from collections.abc import AsyncIterator, Sequence
from typing import NoReturn

from rankband.access import ISSUED, digest_of
from rankband.calls.gather import Gatherer
from rankband.errors import Unauthenticated
from rankband_coordinator import records
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.state import ClusterState
from rankband_node.access.caller import ROOT, Caller

_INVALID = "the token is not valid: it is mistyped, revoked or of another cluster"
_REVOKED = "the token has been revoked"


class Keyring:
    """Goes by the node's copy of the map, so known tokens work while etcd is away."""

    def __init__(self, mirror: Mirror, root_tokens: Sequence[str]) -> None:
        self._mirror = mirror
        self._root_digests = list(map(digest_of, root_tokens))
        # However many strangers knock, etcd gets one read at a time.
        self._refreshes = Gatherer(self._refresh, window=1)
        self._streams: dict[int, set[asyncio.Timeout]] = {}

    async def caller_with(self, secret: str) -> Caller:
        digest = digest_of(secret)
        if any(hmac.compare_digest(digest, root) for root in self._root_digests):
            return ROOT
        if digest not in self._mirror.state.tokens and ISSUED.fullmatch(secret):
            await self._refreshes.put(None, None)  # It may have just been made, on another node.
        if not (token := self._mirror.state.tokens.get(digest)):
            raise Unauthenticated(_INVALID)
        return Caller(token.name, token.role, frozenset(token.leaderboards), token.id)

    async def _refresh(self, _: None, callers: list[None]) -> list[ClusterState]:
        return [await self._mirror.current(records.TOKEN_IDS)] * len(callers)

    @contextlib.asynccontextmanager
    async def until_revoked(self, token_id: int) -> AsyncIterator[None]:
        """Then the block raises `Unauthenticated`, whatever it is waiting for."""
        if token_id not in self._mirror.state.token_ids:
            raise Unauthenticated(_REVOKED)
        limit, streams = asyncio.timeout(None), self._streams.setdefault(token_id, set())
        try:
            async with limit:
                streams.add(limit)
                yield
        except TimeoutError:
            if limit.expired():
                raise Unauthenticated(_REVOKED) from None
            raise
        finally:
            streams.discard(limit)

    async def run(self) -> NoReturn:
        while True:
            state = self._mirror.state
            for token_id in self._streams.keys() - state.token_ids:
                for limit in self._streams.pop(token_id):
                    limit.reschedule(0)
            await self._mirror.next_state(state)
