"""Telling who a caller is by its token, and ending the streams of a token that has lapsed."""

import contextlib
import hmac
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from rankband.concurrency.batching import Gatherer
from rankband.errors import Unauthenticated, quoted
from rankband.model.times import from_us
from rankband_coordinator.catalog.tokens import ISSUED, digest_of
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.state import ClusterState
from rankband_node.auth.caller import ANONYMOUS, ROOT, Caller
from rankband_node.concurrency.timers import Interrupter

_INVALID = "the token is not valid: it is mistyped, revoked or of another cluster"
_LOOK_SECONDS = 1.0  # For tokens that have expired.


class Keyring:
    """Goes by the node's copy of the map, so known tokens work while etcd is away."""

    def __init__(
        self, metadata: MetadataCache, root_tokens: Sequence[str], clock: Callable[[], int]
    ) -> None:
        self._clock = clock
        self._metadata = metadata
        self._root_digests = list(map(digest_of, root_tokens))
        # However many strangers knock, etcd gets one read at a time.
        self._refreshes = Gatherer(self._refresh, window=1)
        self._streams: dict[int, Interrupter] = {}  # By the token's id.

    async def caller_with(self, secret: str) -> Caller:
        digest = digest_of(secret)
        if any(hmac.compare_digest(digest, root) for root in self._root_digests):
            return ROOT
        if digest not in self._metadata.state.tokens and ISSUED.fullmatch(secret):
            await self._refreshes.put(None, None)  # Another node may have just made it.
        if not (token := self._metadata.state.tokens.get(digest)):
            raise Unauthenticated(_INVALID)
        if why := self._why_ended(token.id):
            raise Unauthenticated(why)
        return Caller(token.name, token.role, frozenset(token.leaderboards), token.id)

    async def _refresh(self, _: None, callers: list[None]) -> list[ClusterState]:
        return [await self._metadata.current(records.TOKEN_IDS)] * len(callers)

    def _why_ended(self, token_id: int) -> str:
        if not (token := self._metadata.state.tokens_by_id.get(token_id)):
            return "the token has been revoked"
        if token.has_expired(self._clock()):
            at = f"{from_us(token.expires_us):%Y-%m-%d %H:%M:%S}Z"
            return f"token {quoted(token.name)} expired at {at}"
        return ""

    def while_valid(self, token_id: int) -> contextlib.AbstractAsyncContextManager[None]:
        if why := self._why_ended(token_id):
            raise Unauthenticated(why)
        new = Interrupter(lambda: Unauthenticated(self._why_ended(token_id)))
        return self._streams.setdefault(token_id, new).guard()

    async def run(self) -> NoReturn:
        while True:
            state = self._metadata.state
            for token_id in list(filter(self._why_ended, self._streams)):
                self._streams.pop(token_id).fire()
            await self._metadata.next_state(state, _LOOK_SECONDS)


class Gate:
    def __init__(self, keyring: Keyring | None) -> None:
        """Without a keyring any client may do anything. No client is ever a node."""
        self._keyring = keyring

    async def client(self, context: Any) -> Caller:
        if not self._keyring:
            return ANONYMOUS
        headers = context.invocation_metadata() or ()
        header = next((value for key, value in headers if key == "authorization"), "")
        scheme, _, secret = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated(
                "this node needs a token: give token=, --token-file or RANKBAND_TOKEN, "
                "or in gRPC the header `authorization: Bearer TOKEN`"
            )
        return await self._keyring.caller_with(secret.strip())

    def while_valid(self, caller: Caller) -> contextlib.AbstractAsyncContextManager[None]:
        """For a stream. The block raises `Unauthenticated` when the caller's token ends."""
        if self._keyring and caller.token_id:
            return self._keyring.while_valid(caller.token_id)
        return contextlib.nullcontext()
