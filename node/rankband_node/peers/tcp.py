"""Links on real sockets, with mutual TLS where the node has a certificate."""

import asyncio
import contextlib
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator

from rankband import limits
from rankband.errors import HandshakeFailed, Unreachable
from rankband.model.map import split_address
from rankband_node.auth.security import NODE_NAME, Security
from rankband_node.peers.link import AnsweringEnd
from rankband_node.rpc.dispatch import Dispatcher

log = logging.getLogger(__name__)

_HANDSHAKE_SECONDS = 10.0


class Tcp:
    def __init__(self, security: Security) -> None:
        self._security = security
        self._calling = _context(security, ssl.PROTOCOL_TLS_CLIENT)
        self._answering: set[AnsweringEnd] = set()

    async def connect(self, address: str, protocol: asyncio.Protocol) -> None:
        if not address:
            raise HandshakeFailed("it runs release 0.1.0, which speaks protocol version 1")
        host, port = split_address(address)
        try:
            await asyncio.get_running_loop().create_connection(
                lambda: protocol,
                host.strip("[]"),
                port,
                ssl=self._calling,
                server_hostname=NODE_NAME if self._calling else None,
            )
        except ssl.SSLCertVerificationError as error:
            raise HandshakeFailed(f"its certificate is refused: {error.verify_message}") from None
        except ssl.SSLError as error:
            raise HandshakeFailed(f"TLS with {address} failed: {error.reason}") from None
        except OSError as error:
            is_plain = error.errno and not isinstance(error, socket.gaierror)
            reason = os.strerror(error.errno or 0) if is_plain else error.strerror
            raise Unreachable(f"{reason or 'Connection reset'} at its port {address}") from None
        except UnicodeError:
            raise Unreachable(f"{address} does not have a host's name") from None

    @contextlib.asynccontextmanager
    async def listening(
        self, listener: socket.socket, node_id: str, dispatcher: Dispatcher
    ) -> AsyncIterator[None]:
        # Accepted sockets inherit this. It frees the link of a peer that has vanished.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        context = _context(self._security, ssl.PROTOCOL_TLS_SERVER)
        server = await asyncio.get_running_loop().create_server(
            lambda: AnsweringEnd(node_id, dispatcher, self._admit, self._answering.discard),
            sock=listener,
            ssl=context,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS if context else None,
        )
        try:
            yield
        finally:
            server.close()
            for end in list(self._answering):
                end.close()

    def _admit(self, end: AnsweringEnd, transport: asyncio.BaseTransport) -> bool:
        """The same CA may have issued certificates to clients, which are no nodes."""
        names = (transport.get_extra_info("peercert") or {}).get("subjectAltName", ())
        if self._security.own and ("DNS", NODE_NAME) not in names:
            log.warning("a caller at the port for nodes has no certificate for %s", NODE_NAME)
            return False
        if len(self._answering) >= limits.LINKS:
            return False
        self._answering.add(end)
        return True


def _context(security: Security, side: int) -> ssl.SSLContext | None:
    if not (security.own and security.ca):
        return None
    context = ssl.SSLContext(side)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    context.load_cert_chain(*security.own.files)
    context.load_verify_locations(cadata=security.ca.decode("ascii", errors="ignore"))
    return context
