"""The console's HTTP server: the page's files, and its calls under /api/."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from rankband import errors
from rankband.model.map import split_address
from rankband_ops.console.calls import CALLS
from rankband_ops.console.calls.arguments import Arguments
from rankband_ops.console.clients import Clients
from rankband_ops.console.guard import RESPONSE_HEADERS, Guard

log = logging.getLogger(__name__)

BODY_BYTES = 16 * 2**10
BODY_SECONDS = 10.0
MOST_CALLS = 256

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATUSES = {  # The first that fits.
    errors.Unauthenticated: 401,
    errors.PermissionDenied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Unavailable: 503,
    errors.Error: 400,
}


class _Handlers:
    def __init__(self, guard: Guard, clients: Clients) -> None:
        self._guard = guard
        self._clients = clients
        self._calls = asyncio.Semaphore(MOST_CALLS)
        # Read once, so that no request ever names a path on the disk.
        self._files = {
            path.name: (path.read_text("utf-8"), _TYPES[path.suffix])
            for path in _STATIC.iterdir()
            if path.suffix in _TYPES
        }

    @web.middleware
    async def guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._guard.check(request.method, request.headers)
            response = await handler(request)
        except errors.Error as error:
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            response = _failure(status, str(error))
        except web.HTTPException as error:
            response = _failure(error.status, error.text or error.reason)
        except Exception as error:
            log.exception("a request failed")
            response = _failure(500, f"unexpected {type(error).__name__}; see the console's log")
        response.headers.update(RESPONSE_HEADERS)
        return response

    async def file(self, request: web.Request) -> web.Response:
        if not (found := self._files.get(request.match_info["name"] or "index.html")):
            raise errors.NotFound("there is no such page")
        return web.Response(text=found[0], content_type=found[1])

    async def call(self, request: web.Request) -> web.Response:
        if not (call := CALLS.get(request.match_info["name"])):
            raise errors.NotFound("there is no such call")
        if self._calls.locked():
            raise errors.Unavailable(f"the console is busy with {MOST_CALLS} calls")
        async with self._calls:
            arguments = Arguments.parse(await _body(request))
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            async with self._clients.using(token) as client:
                return web.json_response(await call(client, arguments))


async def _body(request: web.Request) -> bytes:
    if request.content_type != "application/json":
        raise errors.InvalidArgument("a call's Content-Type must be application/json")
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except (TimeoutError, web.RequestPayloadError):
        raise errors.InvalidArgument("the call's body did not arrive whole") from None


def _failure(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


@contextlib.asynccontextmanager
async def running_console(
    listen: str, tls: ssl.SSLContext | None, guard: Guard, clients: Clients
) -> AsyncIterator[str]:
    """Serves until the block ends, and yields its URL."""
    handlers = _Handlers(guard, clients)
    app = web.Application(middlewares=[handlers.guarded], client_max_size=BODY_BYTES)
    app.router.add_get("/{name:[^/]*}", handlers.file)
    app.router.add_post("/api/{name}", handlers.call)
    # aiohttp would log a malformed header as it came, and that may be a token.
    logging.getLogger("aiohttp.server").disabled = True
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, handler_cancellation=True, shutdown_timeout=0.5
    )
    await runner.setup()
    chores: list[asyncio.Task[None]] = []
    try:
        host, port = split_address(listen)
        try:
            await web.TCPSite(runner, host.strip("[]"), port, ssl_context=tls).start()
        except OSError as error:
            cause = (error.strerror or "").rpartition(": ")[2]
            raise errors.Error(f"cannot listen on {listen}: {cause}") from None
        chores += (asyncio.create_task(job()) for job in (clients.forget_idle, clients.learn_nodes))
        yield f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}"
    finally:
        for chore in chores:
            chore.cancel()
        await asyncio.gather(*chores, return_exceptions=True)
        await runner.cleanup()
        await clients.close()
