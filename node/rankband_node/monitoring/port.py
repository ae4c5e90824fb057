"""The HTTP port for metrics and probes.

It runs on the node's own event loop, so an answer shows that the loop turns. It is not
aiohttp's, which cannot bound its connections: strangers could take the ledger's file descriptors.
"""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from http import HTTPStatus

from rankband import limits

log = logging.getLogger(__name__)

_REPLY = (
    "HTTP/1.1 {0.value} {0.phrase}\r\n"
    "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
    "Content-Length: {1}\r\n"
    "Allow: GET, HEAD\r\n"
    "Connection: close\r\n\r\n"
)


class MonitoringPort:
    def __init__(
        self, why_not_ready: Callable[[], str], scrape: Callable[[bool], Awaitable[bytes]]
    ) -> None:
        self._why_not_ready = why_not_ready
        self._scrape = scrape
        self._connections: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}  # Oldest first.

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        server = await asyncio.start_server(
            self._accept, sock=listener, limit=limits.MONITORING_REQUEST_BYTES
        )
        try:
            yield
        finally:
            server.close()
            for writer in list(self._connections):
                self._drop(writer)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The oldest gives way. If the newest did, idle connections could fail a probe."""
        if len(self._connections) >= limits.MONITORING_CONNECTIONS:
            self._drop(next(iter(self._connections)))
        self._connections[writer] = asyncio.create_task(self._converse(reader, writer))

    def _drop(self, writer: asyncio.StreamWriter) -> None:
        if conversation := self._connections.pop(writer, None):
            conversation.cancel()
            writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with asyncio.timeout(limits.MONITORING_SECONDS):
                writer.write(await self._reply(reader))
                writer.close()
                await writer.wait_closed()
        except (OSError, EOFError):  # The caller is gone, or too slow.
            pass
        except Exception:
            log.exception("a request for metrics failed")
        finally:
            self._drop(writer)

    async def _reply(self, reader: asyncio.StreamReader) -> bytes:
        try:
            method, target, _ = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
        except (asyncio.LimitOverrunError, ValueError):
            most = limits.MONITORING_REQUEST_BYTES
            method, status = b"GET", HTTPStatus.BAD_REQUEST
            body = f"expected an HTTP request of at most {most:,} bytes\n".encode()
        else:
            status, body = await self._answer(method, target.partition(b"?")[0])
        return _REPLY.format(status, len(body)).encode() + (b"" if method == b"HEAD" else body)

    async def _answer(self, method: bytes, path: bytes) -> tuple[HTTPStatus, bytes]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, b"use GET\n"
        match path, self._why_not_ready():
            case b"/livez", _:
                return HTTPStatus.OK, b"alive\n"
            case b"/readyz", "":
                return HTTPStatus.OK, b"ready\n"
            case b"/readyz", reason:
                return HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode()
            case b"/metrics", reason:
                return HTTPStatus.OK, await self._scrape(not reason)
        return HTTPStatus.NOT_FOUND, b"the paths are /metrics, /livez and /readyz\n"
