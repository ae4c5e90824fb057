"""The server's end of the stream that carries the calls of clients and of other nodes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from rankband import limits
from rankband.errors import Error, HandshakeFailed, InvalidArgument, Unreachable
from rankband.wire import protocol
from rankband.wire.methods import to_failure
from rankband.wire.outbox import MOST_BODY_BYTES, Outbox
from rankband_node.access.caller import Caller
from rankband_node.access.gate import Gate
from rankband_node.public.admission import Allowance
from rankband_node.public.status import status_of
from rankband_node.services.dispatch import Dispatcher
from rankband_protos.internal.exchange_pb2 import Frame, Frames

log = logging.getLogger(__name__)


def add_exchange(
    server: grpc.aio.Server,
    service: str,
    dispatcher: Dispatcher,
    gate: Gate,
    stopping: asyncio.Event,
) -> None:
    """Streams end when `stopping` is set. Their callers then try again elsewhere."""
    streams = Allowance(limits.STREAMS, "streams")

    async def exchange(messages: AsyncIterator[Frames], context: Any) -> None:
        try:
            caller = await gate.client_or_node(service, context)
            version = protocol.agree(dict(context.invocation_metadata()).get(protocol.HEADER))
            with streams.take(0 if caller.is_node else 1):
                async with gate.while_valid(caller):
                    await context.send_initial_metadata([(protocol.HEADER, version)])
                    await _Exchange(service, dispatcher, caller, context).serve(messages, stopping)
        except HandshakeFailed as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        except Error as error:
            await context.abort(*status_of(error))

    handler: Any = grpc.stream_stream_rpc_method_handler(
        exchange, Frames.FromString, Frames.SerializeToString
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(service, {"Exchange": handler})]
    )


class _Exchange:
    def __init__(self, service: str, dispatcher: Dispatcher, caller: Caller, context: Any) -> None:
        self._caller = caller
        self._service = service
        self._dispatcher = dispatcher
        self._context = context
        self._outbox = Outbox()
        # A caller that exceeds its window, or does not read its replies, is no longer read from.
        self._window = asyncio.Semaphore(limits.STREAM_CALLS + 1)
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self, messages: AsyncIterator[Frames], stopping: asyncio.Event) -> None:
        jobs = (self._read(messages), self._outbox.drain(self._write), stopping.wait())
        ends = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            tasks = [*ends, *self._tasks]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, messages: AsyncIterator[Frames]) -> None:
        async for message in messages:
            if not message.frames:
                self._outbox.heartbeat()
            for frame in message.frames:
                await self._window.acquire()
                task = asyncio.create_task(self._answer(frame))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def _write(self, message: Frames) -> None:
        await self._context.write(message)
        for _ in message.frames:
            self._window.release()

    async def _answer(self, call: Frame) -> None:
        body, failure = b"", None
        try:
            method = self._dispatcher.method(self._service, call.method)
            request = method.request.FromString(call.body)
            reply = await self._dispatcher.handle(call.cluster, method, request, self._caller)
            body = reply.SerializeToString()
            if len(body) > MOST_BODY_BYTES:
                # The request was carried out, so to its caller this is a reply that got lost.
                body = b""
                raise Unreachable(f"the reply would be over {MOST_BODY_BYTES:,} bytes")
        except DecodeError:
            failure = to_failure(InvalidArgument("the request is malformed"))
        except Error as error:
            failure = to_failure(error)
        except Exception:
            log.exception("%s failed", call.method)
            failure = to_failure(Error("the node could not handle the request; its log says why"))
        self._outbox.put(Frame(id=call.id, body=body, failure=failure), len(body))
