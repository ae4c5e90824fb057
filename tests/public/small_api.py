"""The public API at its limits."""

import asyncio
import contextlib

import grpc

from rankband_node.access.gate import Gate
from rankband_node.public import PublicApi
from tests.public.stub import CHANNEL_OPTIONS, Stub

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


@contextlib.asynccontextmanager
async def small_api(client, capacity):
    """The public API in this process, with a capacity that a test can fill."""
    server = grpc.aio.server()
    port = server.add_insecure_port("127.0.0.1:0")
    PublicApi(server, client, Gate(None), capacity)
    await server.start()
    # Without probing, the window stays small, and a caller that does not read soon blocks a write.
    options = [*CHANNEL_OPTIONS, ("grpc.http2.bdp_probe", 0)]
    try:
        async with client, grpc.aio.insecure_channel(f"127.0.0.1:{port}", options) as channel:
            yield Stub(channel)
    finally:
        await server.stop(None)


async def until_admitted(call):
    async with asyncio.timeout(30):
        while (code := await call().code()) == EXHAUSTED:
            pass
    return code
