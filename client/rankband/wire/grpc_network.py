"""The real network: one long-lived gRPC stream to each node, shared by all calls."""

import asyncio
import contextlib
import itertools
from typing import Any

import grpc

from rankband import forks, limits
from rankband.errors import (
    Error,
    HandshakeFailed,
    InvalidArgument,
    PermissionDenied,
    Unauthenticated,
    Unreachable,
)
from rankband.waiting import Signal
from rankband.wire import protocol
from rankband.wire.credentials import Credentials
from rankband.wire.handshake import NEEDS_TLS, is_hang_up, speaks_tls, tls_trouble
from rankband.wire.methods import Method, Reply, Request, from_failure
from rankband.wire.outbox import MOST_BODY_BYTES, Outbox
from rankband_protos.internal.exchange_pb2 import Frame, Frames

CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),  # Or `http_proxy` would be used even for loopback.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),  # A new channel does not inherit an old one's backoff.
    ("grpc.max_send_message_length", limits.MESSAGE_BYTES),
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
)

# gRPC's keepalive takes a minute to notice a frozen peer. Silence is counted in ticks, not in
# seconds, so that a stall of the caller's own loop is not blamed on the node.
_TICK_SECONDS = 0.25
_CLOSED = "the connection was closed"
_SILENT_TICKS = 10
# A node that has just been silent gets less time, so that a retry does not sit out a failover.
_SILENT_TICKS_AFTER = {10: 2, 2: 3, 3: 4}
_REFUSALS = {
    grpc.StatusCode.UNAUTHENTICATED: Unauthenticated,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDenied,
}


def reason_of(error: grpc.aio.AioRpcError) -> str:
    """The last and most telling part of gRPC's long message, such as "Connection refused"."""
    details = error.details() or error.code().name
    return tls_trouble(details) or details.rpartition(": ")[2]


# A child never frees its parent's streams, which would call into the parent's gRPC.
_inherited: list["_Stream"] = []


class GrpcNetwork:
    def __init__(self, credentials: Credentials | None = None) -> None:
        self._credentials = credentials or Credentials()
        self._may_lack_tls = not self._credentials.tls  # Until some node has answered.
        self._streams: dict[tuple[str, str], _Stream] = {}
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        _inherited.extend(self._streams.values())
        self._streams = {}

    async def call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        body = request.SerializeToString()
        if len(body) > MOST_BODY_BYTES:
            raise InvalidArgument(f"a request is at most {MOST_BODY_BYTES:,} bytes")
        stream = self._streams.get((address, method.service))
        if stream is None or stream.failure or stream.is_hanging_up:
            stream = await self._connect(address, method.service)
        try:
            frame = await stream.call(method.name, cluster, body)
        except Unreachable:
            if self._may_lack_tls and stream.was_hung_up_on and await speaks_tls(address):
                raise HandshakeFailed(f"cannot reach {address}: {NEEDS_TLS}") from None
            raise
        self._may_lack_tls = False
        if frame.HasField("failure"):
            raise from_failure(frame.failure)
        return method.reply.FromString(frame.body)

    async def _connect(self, address: str, service: str) -> "_Stream":
        self._credentials.check_safe_for(address)
        async with forks.connecting():
            old = self._streams.get((address, service))
            if old and not (old.failure or old.is_hanging_up):
                return old  # Another call has made it, after waiting for the same fork.
            patience = _SILENT_TICKS_AFTER.get(old.silent_ticks if old else 0, _SILENT_TICKS)
            new = _Stream(address, service, patience, self._credentials)
            self._streams[address, service] = new
            return new

    async def close(self) -> None:
        streams, self._streams = self._streams, {}
        await asyncio.gather(*(stream.close() for stream in streams.values()))


class _Stream:
    """Lives until its first failure, which fails every call that it has not answered."""

    def __init__(
        self, address: str, service: str, patience_ticks: int, credentials: Credentials
    ) -> None:
        self._address = address
        self._is_node = bool(credentials.own)
        self._ids = itertools.count(1)
        self._unanswered: dict[int, asyncio.Future[Frame]] = {}
        self._changed = Signal()
        self._outbox = Outbox()
        self._patience_ticks = patience_ticks
        self.silent_ticks = 0
        self.failure = ""
        self.was_hung_up_on = False
        self.is_hanging_up = False
        self.loop = asyncio.get_running_loop()
        self._failure_kind: type[Error] = Unreachable
        self._outbox.heartbeat()
        channel = credentials.channel(address, CHANNEL_OPTIONS)
        self._rpc: Any = channel.stream_stream(
            f"/{service}/Exchange", Frames.SerializeToString, Frames.FromString
        )(metadata=(protocol.OFFER, *credentials.metadata))
        self.task = asyncio.create_task(self._run(channel))
        self.task.add_done_callback(lambda _: self._fail(_CLOSED))
        forks.close_before(self)

    @property
    def is_open(self) -> bool:
        return not self.task.done()

    def let_go(self) -> None:
        """gRPC runs for as long as any of its objects lives, if only in a traceback."""
        self._rpc = None
        with contextlib.suppress(asyncio.CancelledError):
            self.task.exception()  # A cancelled task keeps its traceback until it is asked.

    async def hang_up(self) -> None:
        """For a fork. Calls that are not answered soon are sent again after it."""
        self.is_hanging_up = True
        await self._changed.until(lambda: not self._unanswered, _TICK_SECONDS)
        await self.close()

    async def close(self) -> None:
        """Lets the node end the stream, or gRPC's last events might find their loop closed."""
        self._fail(_CLOSED)
        if not self.is_open:
            return
        with contextlib.suppress(TimeoutError, grpc.RpcError, asyncio.InvalidStateError):
            async with asyncio.timeout(_TICK_SECONDS):
                await self._rpc.done_writing()
                await asyncio.wait([self.task])
        self.task.cancel()
        await asyncio.wait([self.task])

    async def call(self, method: str, cluster: str, body: bytes) -> Frame:
        await self._changed.until(lambda: len(self._unanswered) < limits.STREAM_CALLS)
        if self.failure:
            raise self._failure_kind(self.failure)
        frame = Frame(id=next(self._ids), method=method, cluster=cluster, body=body)
        self._unanswered[frame.id] = asyncio.get_running_loop().create_future()
        self._outbox.put(frame, len(body))
        self._changed.notify()
        return await self._unanswered[frame.id]

    async def _run(self, channel: grpc.aio.Channel) -> None:
        async with channel:
            # A failed write also ends the reader, which learns the reason.
            writer = asyncio.create_task(self._write())
            ends = [asyncio.create_task(self._read()), asyncio.create_task(self._watch())]
            try:
                ended, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                self._fail(_CLOSED if (end := ended.pop()).cancelled() else end.result())
            finally:
                for task in (writer, *ends):
                    task.cancel()
                await asyncio.gather(writer, *ends, return_exceptions=True)

    async def _write(self) -> None:
        """A write to a stream that has been refused would make gRPC drop the reason."""
        if any(key == protocol.HEADER for key, _ in await self._rpc.initial_metadata()):
            await self._outbox.drain(self._rpc.write)

    async def _read(self) -> str:
        try:
            async for message in self._rpc:
                self.silent_ticks, self._patience_ticks = 0, _SILENT_TICKS
                for frame in message.frames:
                    reply = self._unanswered.pop(frame.id, None)
                    if reply and not reply.done():
                        reply.set_result(frame)
                self._changed.notify()
        except grpc.aio.AioRpcError as error:
            return self._explain(error)
        return "the node closed the connection"

    def _explain(self, error: grpc.aio.AioRpcError) -> str:
        details = error.details() or ""
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            return "what listens there is not a rankband node"
        if error.code() in _REFUSALS:
            # To a node, a peer that refuses it is one more that it cannot reach.
            if not (self._is_node or self.failure):
                self._failure_kind, self.failure = _REFUSALS[error.code()], details
            return details
        if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
            self._failure_kind = HandshakeFailed
            return details
        if tls_trouble(details):
            self._failure_kind = HandshakeFailed
        self.was_hung_up_on = is_hang_up(details)
        return reason_of(error)

    async def _watch(self) -> str:
        while self.silent_ticks < self._patience_ticks:
            await self._changed.until(lambda: self._unanswered)
            await asyncio.sleep(_TICK_SECONDS)
            self.silent_ticks = self.silent_ticks + 1 if self._unanswered else 0
            if self.silent_ticks > 2:
                self._outbox.heartbeat()
        return "it does not answer"

    def _fail(self, reason: str) -> None:
        self.failure = self.failure or f"cannot reach {self._address}: {reason}"
        for reply in self._unanswered.values():
            if not reply.done():
                reply.set_exception(self._failure_kind(self.failure))
        self._unanswered.clear()
        self._changed.notify()
