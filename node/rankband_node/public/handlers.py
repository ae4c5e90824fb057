"""What happens around every RPC: parsing, admission, the deadline and the status."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from rankband.errors import InvalidArgument, Unavailable
from rankband_node.public.admission import Allowance, Capacity
from rankband_node.public.deadline import Deadline
from rankband_node.public.requests import rows_of
from rankband_node.public.service import LeaderboardService
from rankband_node.public.status import Stalled, status_of

Unary = Callable[[Any, Deadline], Awaitable[Message]]
Streaming = Callable[[Any, Deadline], AsyncGenerator[Message, None]]


class Handlers:
    """They take and give bytes: gRPC would report a request that it cannot parse as UNKNOWN."""

    def __init__(self, service: LeaderboardService, capacity: Capacity) -> None:
        self._service = service
        self._calls = Allowance(capacity.calls, "calls")
        self._rows = Allowance(capacity.rows, "rows")
        self._streams = Allowance(capacity.streams, "streams")
        self._stalled_seconds = capacity.stalled_seconds

    def of(self, method: MethodDescriptor) -> Any:
        """The handler of an RPC. `RankOfScore` is answered by the service's `rank_of_score`."""
        answer = getattr(self._service, re.sub(r"\B(?=[A-Z])", "_", method.name).lower())
        kind = GetMessageClass(method.input_type)
        serve = partial(self._stream if method.server_streaming else self._unary, answer)

        async def handle(body: bytes, context: Any) -> bytes | None:
            try:
                return await serve(_parse(kind, body), context)
            except Exception as error:
                code, details = status_of(error)
            await context.abort(code, details)
            return None

        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(handle)
        return grpc.unary_unary_rpc_method_handler(handle)

    async def _unary(self, answer: Unary, request: Message, context: Any) -> bytes | None:
        with self._calls.take(), self._rows.take(rows_of(request)):
            response = await answer(request, Deadline(context.time_remaining()))
            return response.SerializeToString()

    async def _stream(self, answer: Streaming, request: Message, context: Any) -> bytes | None:
        with self._streams.take():
            responses = answer(request, Deadline(context.time_remaining()))
            async with contextlib.aclosing(responses):
                async for response in responses:
                    await self._write(response, context)
        return None

    async def _write(self, response: Message, context: Any) -> None:
        try:
            async with asyncio.timeout(self._stalled_seconds):
                await context.write(response.SerializeToString())
        except TimeoutError:
            raise Stalled(f"the caller took no message for {self._stalled_seconds:g} s") from None
        except grpc.aio.InternalError:
            raise Unavailable("the caller has closed the stream") from None


def _parse(kind: type[Message], body: bytes) -> Message:
    try:
        request = kind.FromString(body)
    except DecodeError:
        raise InvalidArgument(f"the request is not a valid {kind.__name__}") from None
    # To ignore a field, such as one that selects another board, would answer another question.
    size = request.ByteSize()
    request.DiscardUnknownFields()
    if request.ByteSize() != size:
        raise InvalidArgument(
            "the request sets a field that this node does not know; is it older than the client?"
        )
    return request
