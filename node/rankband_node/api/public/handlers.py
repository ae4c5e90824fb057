"""What happens around every RPC: access, parsing, admission, the deadline and the status."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from rankband import aio
from rankband.errors import InvalidArgument, Unavailable
from rankband.transport import Router
from rankband_node.api.public import admission
from rankband_node.api.public.responses import SharedPages
from rankband_node.auth.caller import acting_for, current_caller
from rankband_node.auth.keyring import Gate
from rankband_node.concurrency.timers import Interrupter
from rankband_node.rpc.demand import MALFORMED
from rankband_node.rpc.dispatch import Dispatcher
from rankband_node.rpc.requests import period_choice, rows_of
from rankband_node.rpc.routes import routes_of
from rankband_protos import Method, Reply, Request
from rankband_protos.v1.leaderboard_pb2 import Board

Unary = Callable[[Any, admission.Deadline], Awaitable[Message]]
Scan = Callable[[Any, admission.Deadline], AsyncGenerator[Message, None]]
Watch = Callable[[Any], AsyncGenerator[Message, None]]

_STOPPING = "the node is stopping; open the stream again"
_CLOSED = "the caller has closed the stream"


class Rpcs:
    """A group of RPCs that the node answers through the client library."""

    def __init__(self, client: aio.Client) -> None:
        self._client = client
        self._pages = SharedPages()

    def _board(self, source: Board) -> aio.Board:
        scope = dict(sorted(source.scope.items()))  # In one order, as it is part of a cache key.
        leaderboard = self._client.leaderboard(source.leaderboard)
        return leaderboard.board(scope=scope or None, **period_choice(source))


class Handlers:
    """Handlers take and give bytes, as gRPC would report a malformed request as UNKNOWN."""

    def __init__(
        self,
        groups: Sequence[Rpcs],
        dispatcher: Dispatcher,
        router: Router,
        gate: Gate,
        capacity: admission.Capacity,
    ) -> None:
        self._answers = {r.method: (r, answer) for each in groups for r, answer in routes_of(each)}
        self._dispatcher = dispatcher
        self._router = router
        self._gate = gate
        self._calls = admission.Allowance(capacity.calls, "calls")
        self._rows = admission.Allowance(capacity.rows, "rows")
        self._scans = admission.Allowance(capacity.scans, "scans")
        self._stalled_seconds = capacity.stalled_seconds
        self._watches = admission.Allowance(capacity.watches, "watches")
        self._watched_rows = admission.Allowance(capacity.watched_rows, "watched rows")
        self._stopping = Interrupter(lambda: Unavailable(_STOPPING))

    def of(self, method: Method[Any, Any]) -> Any:
        """The handler of an RPC. One that no group answers is an administrative call."""
        route, answer = self._answers.get(method) or (
            self._dispatcher.route(method.name),
            partial(self._perform, method),
        )
        is_stream = inspect.isasyncgenfunction(answer)
        stream: Any = self._watch if method.rpc.startswith("Watch") else self._scan
        serve = partial(stream if is_stream else self._unary, answer)
        timing = partial(self._dispatcher.calls.timing, "public", method.rpc)

        async def handle(body: bytes, context: Any) -> bytes | None:
            try:
                # A stream lasts as long as its caller likes, so its time would say nothing.
                with contextlib.nullcontext() if is_stream else timing() as timed:
                    caller = await self._gate.client(context)
                    if timed:
                        timed.used = caller.name, MALFORMED
                    request = _parse(method.request, body)
                    demand = self._dispatcher.demand_of(request, is_public=True)
                    if timed:
                        timed.used = caller.name, demand
                    await self._dispatcher.authorise(caller, route, request)
                    self._dispatcher.charge(caller, demand.rows if timed else 1)
                    with acting_for(caller):
                        return await serve(request, context)
            except Exception as error:
                (code, details), trailers = admission.status_of(error), admission.trailers_of(error)
            await context.abort(code, details, trailers)
            return None

        if is_stream:
            return grpc.unary_stream_rpc_method_handler(handle)
        return grpc.unary_unary_rpc_method_handler(handle)

    async def _perform(
        self, method: Method[Request, Reply], request: Request, deadline: admission.Deadline
    ) -> Reply:
        """Does what the client library does, so that the call goes round a node that is cut off."""
        return await self._router.perform(method, request, deadline.timeout, current_caller().name)

    def end_watches(self) -> None:
        """Watches would never end by themselves, and their callers can go to another node."""
        self._stopping.fire()

    async def _unary(self, answer: Unary, request: Message, context: Any) -> bytes | None:
        with self._calls.take(), self._rows.take(rows_of(request)):
            response = await answer(request, admission.Deadline(context.time_remaining()))
            return response.SerializeToString()

    async def _scan(self, answer: Scan, request: Message, context: Any) -> bytes | None:
        with self._scans.take():
            responses = answer(request, admission.Deadline(context.time_remaining()))
            await _open(context)
            async with self._gate.while_valid(current_caller()):
                await _send(self._paced(request, responses), context, self._stalled_seconds)
        return None

    async def _watch(self, answer: Watch, request: Message, context: Any) -> bytes | None:
        """gRPC cancels it at the deadline. It retains no cut, so its caller may stall for ever."""
        with self._watches.take(), self._watched_rows.take(rows_of(request)):
            await _open(context)
            async with self._stopping.guard(), self._gate.while_valid(current_caller()):
                await _send(self._paced(request, answer(request)), context, None)
        return None

    async def _paced(
        self, request: Message, responses: AsyncGenerator[Message, None]
    ) -> AsyncGenerator[Message, None]:
        """Each message counts as a call that has asked for what the request did."""
        caller, demand = current_caller(), self._dispatcher.demand_of(request, is_public=True)
        async with contextlib.aclosing(responses):
            async for response in responses:
                await self._dispatcher.pace(caller, demand)
                yield response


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
                raise admission.Stalled(
                    f"the caller took no message for {stalled_seconds:g} s"
                ) from None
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
