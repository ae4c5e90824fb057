"""Telling who is at the other end of a gRPC call."""

import contextlib
from typing import Any

from rankband.errors import Unauthenticated
from rankband_node.access.caller import ANONYMOUS, Caller
from rankband_node.access.keyring import Keyring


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
        """For a stream. The block raises `Unauthenticated` when the caller's token is revoked."""
        if self._keyring and caller.token_id:
            return self._keyring.until_revoked(caller.token_id)
        return contextlib.nullcontext()
