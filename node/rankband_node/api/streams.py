"""The gRPC streams that carry the calls of the client library."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc

from rankband import limits
from rankband.concurrency.waiting import Signal
from rankband.errors import Error, HandshakeFailed
from rankband.transport import HEADER, SERVICE, StreamOutbox, check_version
from rankband_node.api.public.admission import Allowance, status_of
from rankband_node.auth.caller import Caller
from rankband_node.auth.keyring import Gate
from rankband_node.rpc.dispatch import Dispatcher
from rankband_node.rpc.exchange import Exchange
from rankband_protos.internal.exchange_pb2 import Frames


def add_streams(
    server: grpc.aio.Server, dispatcher: Dispatcher, gate: Gate, stopping: asyncio.Event
) -> None:
    """Streams end when `stopping` is set. Their callers then try again elsewhere."""
    streams = Allowance(limits.STREAMS, "streams")

    async def exchange(_: AsyncIterator[Frames], context: Any) -> None:
        try:
            caller = await gate.client(context)
            check_version(dict(context.invocation_metadata()).get(HEADER[0]))
            with streams.take():
                async with gate.while_valid(caller):
                    await context.send_initial_metadata([HEADER])
                    await _serve(context, dispatcher, caller, stopping)
        except HandshakeFailed as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        except Error as error:
            await context.abort(*status_of(error))

    handler: Any = grpc.stream_stream_rpc_method_handler(
        exchange, Frames.FromString, Frames.SerializeToString
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE, {"Exchange": handler})]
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
