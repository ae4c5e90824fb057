"""A caller that vanishes without closing its connection."""

import asyncio
import contextlib

import grpc

from rankband.model.map import split_address
from rankband.transport import protocol
from rankband_node.server import ServerOptions, running_server
from rankband_node.settings import Settings
from tests.node.api.stub import CHANNEL_OPTIONS, Stub


class Relay:
    """Carries one connection. Once `silent`, it drops all bytes and closes neither end."""

    def __init__(self, target):
        self._target = split_address(target)
        self.silent = False
        self.node_hung_up = asyncio.Event()

    async def carry(self, from_caller, to_caller):
        from_node, to_node = await asyncio.open_connection(*self._target)
        upstream = asyncio.create_task(self._copy(from_caller, to_node))
        await self._copy(from_node, to_caller)
        self.node_hung_up.set()
        upstream.cancel()
        to_node.close()
        to_caller.close()

    async def _copy(self, reader, writer):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(65_536):
                if not self.silent:
                    writer.write(data)


def calls_served():
    """gRPC runs each call's handler in a task of this name."""
    return sum(task.get_coro().__name__ == "_handle_exceptions" for task in asyncio.all_tasks())


def test_the_streams_of_a_vanished_caller_are_freed(tmp_path):
    settings = Settings(ping_after_seconds=0.2, ping_timeout_seconds=1.5)

    async def run():
        options = ServerOptions(tmp_path, "127.0.0.1:0", settings=settings)
        async with asyncio.timeout(30), running_server(options) as running:
            relay = Relay(running.address)
            listener = await asyncio.start_server(relay.carry, "127.0.0.1", 0)
            address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            async with listener, grpc.aio.insecure_channel(address, CHANNEL_OPTIONS) as channel:
                await Stub(channel).CreateLeaderboard(definition={"name": "arena"})
                watch = Stub(channel).WatchTop(board={"leaderboard": "arena"})
                exchange = channel.stream_stream(f"/{protocol.SERVICE}/Exchange")(
                    metadata=[protocol.HEADER]
                )
                await exchange.write(b"")
                await asyncio.gather(watch.read(), exchange.read())
                assert calls_served() == 2
                relay.silent = True
                await relay.node_hung_up.wait()
                while calls_served():  # noqa: ASYNC110
                    await asyncio.sleep(0.01)

    asyncio.run(run())
