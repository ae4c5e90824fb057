"""The HTTP port for metrics and probes.

It runs on the node's own event loop, so an answer shows that the loop turns.
"""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from aiohttp import web

from rankband import limits

_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_HEADERS = {"Content-Type": _TYPE, "Allow": "GET, HEAD", "Server": "rankband"}
_OPTIONS: dict[str, Any] = {"access_log": None, "auto_decompress": False, "lingering_time": 0}


@contextlib.asynccontextmanager
async def serving(
    listener: socket.socket,
    why_not_ready: Callable[[], str],
    scrape: Callable[[bool], Awaitable[bytes]],
) -> AsyncIterator[None]:
    async def answer(request: web.BaseRequest) -> web.Response:
        match request.method in ("GET", "HEAD"), request.path, why_not_ready():
            case False, _, _:
                return _reply(405, b"use GET\n")
            case _, "/livez", _:
                return _reply(200, b"alive\n")
            case _, "/readyz", reason:
                return _reply(503, f"{reason}\n".encode()) if reason else _reply(200, b"ready\n")
            case _, "/metrics", reason:
                return _reply(200, await scrape(not reason))
        return _reply(404, b"the paths are /metrics, /livez and /readyz\n")

    loop, http = asyncio.get_running_loop(), web.Server(answer)
    server = await loop.create_server(lambda: _Connection(http), sock=listener)
    try:
        yield
    finally:
        server.close()
        await http.shutdown(0.01)


def _reply(status: int, body: bytes) -> web.Response:
    response = web.Response(status=status, body=body, headers=_HEADERS)
    response.force_close()
    return response


class _Connection(web.RequestHandler):
    """aiohttp bounds no connections, so strangers could take the ledger's file descriptors."""

    def __init__(self, http: web.Server) -> None:
        super().__init__(http, loop=asyncio.get_running_loop(), **_OPTIONS)
        self._http = http
        self._room = limits.MONITORING_REQUEST_BYTES

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """The oldest gives way. If the newest did, idle connections could fail a probe."""
        super().connection_made(transport)
        self._deadline = self._loop.call_later(limits.MONITORING_SECONDS, self._abort)
        for oldest in self._http.connections[: -limits.MONITORING_CONNECTIONS]:
            if isinstance(oldest, _Connection):
                oldest._abort()

    def data_received(self, data: bytes) -> None:
        """aiohttp bounds only each line. Past the limit it is fed a byte that it must refuse."""
        self._room -= len(data)
        super().data_received(data if self._room >= 0 else b"\0\r\n\r\n")

    def connection_lost(self, exc: BaseException | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _abort(self) -> None:
        if self.transport:
            self.transport.abort()

    def handle_error(self, request: web.BaseRequest, status: int = 500, *details: Any) -> Any:
        """A stranger's bad request does not belong in the log."""
        if status != 400:
            return super().handle_error(request, status, *details)
        most = limits.MONITORING_REQUEST_BYTES
        return _reply(
            400, f"expected a well-formed HTTP request of at most {most:,} bytes\n".encode()
        )
