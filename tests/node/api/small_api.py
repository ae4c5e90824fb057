"""The public API at its limits."""

import asyncio
import contextlib

import grpc

from rankband_node.api.public import PublicApi
from rankband_node.auth.keyring import Gate
from tests.node.api.stub import CHANNEL_OPTIONS, Stub
from tests.support.dispatchers import idle_node

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


@contextlib.asynccontextmanager
async def small_api(client, capacity):
    """The public API in this process, with a capacity that a test can fill."""
    server = grpc.aio.server()
    port = server.add_insecure_port("127.0.0.1:0")
    async with idle_node() as node:
        PublicApi(server, client, Gate(None), node.dispatcher, capacity)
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
