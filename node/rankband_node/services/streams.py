"""The gRPC streams that carry the calls of the client library."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc

from rankband import limits
from rankband.errors import Error, HandshakeFailed
from rankband.waiting import Signal
from rankband.wire import protocol
from rankband.wire.methods import CLIENTS
from rankband.wire.outbox import StreamOutbox
from rankband_node.access.caller import Caller
from rankband_node.access.gate import Gate
from rankband_node.public.admission import Allowance
from rankband_node.public.status import status_of
from rankband_node.services.dispatch import Dispatcher
from rankband_node.services.exchange import Exchange
from rankband_protos.internal.exchange_pb2 import Frames


def add_streams(
    server: grpc.aio.Server, dispatcher: Dispatcher, gate: Gate, stopping: asyncio.Event
) -> None:
    """Streams end when `stopping` is set. Their callers then try again elsewhere."""
    streams = Allowance(limits.STREAMS, "streams")

    async def exchange(_: AsyncIterator[Frames], context: Any) -> None:
        try:
            caller = await gate.client(context)
            version = protocol.agree(dict(context.invocation_metadata()).get(protocol.HEADER))
            with streams.take():
                async with gate.while_valid(caller):
                    await context.send_initial_metadata([(protocol.HEADER, version)])
                    await _serve(context, dispatcher, caller, stopping)
        except HandshakeFailed as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        except Error as error:
            await context.abort(*status_of(error))

    handler: Any = grpc.stream_stream_rpc_method_handler(
        exchange, Frames.FromString, Frames.SerializeToString
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(CLIENTS, {"Exchange": handler})]
    )


async def _serve(
    context: Any, dispatcher: Dispatcher, caller: Caller, stopping: asyncio.Event
) -> None:
    outbox, written = StreamOutbox(), Signal()
    exchange = Exchange(dispatcher, caller, outbox, limits.STREAM_CALLS + 1)

    async def read() -> None:
        while isinstance(message := await context.read(), Frames):
            exchange.receive(message)
            if exchange.is_full:  # The caller exceeds its window, or does not read its replies.
                await written.until(lambda: not exchange.is_full)

    async def write(message: Frames) -> None:
        await context.write(message)
        exchange.written(message)
        written.notify()

    ends = [asyncio.create_task(job) for job in (read(), outbox.drain(write), stopping.wait())]
    try:
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in ends:
            task.cancel()
        await asyncio.gather(*ends, *exchange.cancel(), return_exceptions=True)
