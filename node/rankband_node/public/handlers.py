"""What happens around every RPC: access, parsing, admission, the deadline and the status."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from rankband.errors import InvalidArgument, Unavailable
from rankband_node.access.caller import acting_for, current_caller
from rankband_node.access.gate import Gate
from rankband_node.access.needs import check_public
from rankband_node.monitoring.calls import Calls
from rankband_node.public.admission import Allowance, Capacity
from rankband_node.public.deadline import Deadline
from rankband_node.public.requests import rows_of
from rankband_node.public.status import Stalled, status_of, trailers_of
from rankband_node.public.stopping import Stopping

Unary = Callable[[Any, Deadline], Awaitable[Message]]
Scan = Callable[[Any, Deadline], AsyncGenerator[Message, None]]
Watch = Callable[[Any], AsyncGenerator[Message, None]]

_CLOSED = "the caller has closed the stream"


class Handlers:
    """They take and give bytes: gRPC would report a request that it cannot parse as UNKNOWN."""

    def __init__(self, gate: Gate, capacity: Capacity, calls: Calls) -> None:
        self._timing = calls.timing
        self._gate = gate
        self._calls = Allowance(capacity.calls, "calls")
        self._rows = Allowance(capacity.rows, "rows")
        self._scans = Allowance(capacity.scans, "scans")
        self._stalled_seconds = capacity.stalled_seconds
        self._watches = Allowance(capacity.watches, "watches")
        self._watched_rows = Allowance(capacity.watched_rows, "watched rows")
        self._stopping = Stopping()

    def of(self, groups: Sequence[object], method: MethodDescriptor) -> Any:
        """The handler of an RPC. `RankOfScore` is answered by the group with a `rank_of_score`."""
        name = re.sub(r"\B(?=[A-Z])", "_", method.name).lower()
        (answer,) = (getattr(group, name) for group in groups if hasattr(group, name))
        kind = GetMessageClass(method.input_type)
        stream = self._watch if method.name.startswith("Watch") else self._scan
        serve = partial(stream if method.server_streaming else self._unary, answer)
        timing = partial(self._timing, method.containing_service.full_name, method.name)

        async def handle(body: bytes, context: Any) -> bytes | None:
            try:
                # A stream lasts as long as its caller likes, so its time would say nothing.
                with contextlib.nullcontext() if method.server_streaming else timing():
                    caller = await self._gate.client(context)
                    check_public(caller, method.name, request := _parse(kind, body))
                    with acting_for(caller):
                        return await serve(request, context)
            except Exception as error:
                (code, details), trailers = status_of(error), trailers_of(error)
            await context.abort(code, details, trailers)
            return None

        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(handle)
        return grpc.unary_unary_rpc_method_handler(handle)

    def end_watches(self) -> None:
        """They would never end by themselves, and their callers can go to another node."""
        self._stopping.begin()

    async def _unary(self, answer: Unary, request: Message, context: Any) -> bytes | None:
        with self._calls.take(), self._rows.take(rows_of(request)):
            response = await answer(request, Deadline(context.time_remaining()))
            return response.SerializeToString()

    async def _scan(self, answer: Scan, request: Message, context: Any) -> bytes | None:
        with self._scans.take():
            responses = answer(request, Deadline(context.time_remaining()))
            await _open(context)
            async with self._gate.while_valid(current_caller()):
                await _send(responses, context, self._stalled_seconds)
        return None

    async def _watch(self, answer: Watch, request: Message, context: Any) -> bytes | None:
        """gRPC cancels it at the deadline. It pins no cut, so its caller may stall for ever."""
        with self._watches.take(), self._watched_rows.take(rows_of(request)):
            await _open(context)
            async with self._stopping.interrupts(), self._gate.while_valid(current_caller()):
                await _send(answer(request), context, None)
        return None


async def _open(context: Any) -> None:
    """Were the headers left to a first write that is interrupted, gRPC would send no status."""
    try:
        await context.send_initial_metadata(())
    except grpc.aio.InternalError:
        raise Unavailable(_CLOSED) from None


async def _send(
    responses: AsyncGenerator[Message, None], context: Any, stalled_seconds: float | None
) -> None:
    """A write waits for room in the caller's window, and only then is the next response made."""
    async with contextlib.aclosing(responses):
        async for response in responses:
            try:
                async with asyncio.timeout(stalled_seconds):
                    await context.write(response.SerializeToString())
            except TimeoutError:
                raise Stalled(f"the caller took no message for {stalled_seconds:g} s") from None
            except grpc.aio.InternalError:
                raise Unavailable(_CLOSED) from None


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
