"""Telling who is at the other end of a gRPC call."""

import contextlib
from typing import Any

from rankband.errors import PermissionDenied, Unauthenticated
from rankband_node.access.caller import ANONYMOUS, NODE, Caller
from rankband_node.access.keyring import Keyring
from rankband_node.access.security import NODE_NAME
from rankband_node.peer_methods import PEERS


class Gate:
    def __init__(self, keyring: Keyring | None, *, tls: bool) -> None:
        """Without a keyring any client may do anything. Without TLS too, so may any peer."""
        self._keyring = keyring
        self._tls = tls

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

    async def client_or_node(self, service: str, context: Any) -> Caller:
        """For the internal streams. Only the peer port asks for certificates, and checks them."""
        names = context.auth_context().get("x509_subject_alternative_name", ()) if self._tls else ()
        if NODE_NAME.encode() in names:
            return NODE
        if service != PEERS:
            return await self.client(context)
        if self._tls or self._keyring:
            raise PermissionDenied(f"only a node may call this, with a certificate for {NODE_NAME}")
        return NODE

    def while_valid(self, caller: Caller) -> contextlib.AbstractAsyncContextManager[None]:
        """For a stream. The block raises `Unauthenticated` when the caller's token is revoked."""
        if self._keyring and caller.token_id:
            return self._keyring.until_revoked(caller.token_id)
        return contextlib.nullcontext()
