"""The real network: one long-lived gRPC stream to each node, shared by all calls."""

import asyncio
import contextlib
import time
from typing import Any

import grpc

from rankband import limits
from rankband.concurrency import forks
from rankband.errors import HandshakeFailed, PermissionDenied, Unauthenticated, Unreachable
from rankband.timing import TICK_SECONDS
from rankband.transport import protocol
from rankband.transport.credentials import Credentials
from rankband.transport.handshake import tls_trouble
from rankband.transport.line import Line
from rankband.transport.outbox import StreamOutbox
from rankband_protos import Method, Reply, Request
from rankband_protos.internal.exchange_pb2 import Frames

CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),  # Otherwise `http_proxy` would be used even for loopback.
    ("grpc.enable_retries", 0),  # The client has its own, and gRPC's cost time for each message.
    ("grpc.enable_channelz", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),  # A new channel does not inherit an old one's backoff.
    ("grpc.max_send_message_length", limits.MESSAGE_BYTES),
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
)

_RENEW_SECONDS = 5.0  # Between looks at the token file.
_CLOSED = "the connection was closed"
_REFUSALS = {
    grpc.StatusCode.UNAUTHENTICATED: Unauthenticated,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDenied,
}


def reason_of(error: grpc.aio.AioRpcError) -> str:
    """The last and most telling part of gRPC's long message, such as "Connection refused"."""
    return (error.details() or error.code().name).rpartition(": ")[2]


# A child never frees its parent's streams, which would call into the parent's gRPC.
_inherited: list["_Stream"] = []


class GrpcNetwork:
    def __init__(self, credentials: Credentials | None = None) -> None:
        self._credentials = credentials or Credentials()
        self._may_lack_tls = True  # Until some node has answered.
        self._streams: dict[str, _Stream] = {}
        self._renewed_at = time.monotonic()
        self._ending: set[asyncio.Task[None]] = set()
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        _inherited.extend(self._streams.values())
        self._streams, self._ending = {}, set()

    async def call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        if self._credentials.token_file and time.monotonic() > self._renewed_at + _RENEW_SECONDS:
            self._renew()
        stream = self._streams.get(address)
        if stream is None or stream.line.failure or stream.is_hanging_up:
            stream = await self._connect(address)
        line = stream.line
        if len(line.unanswered) >= limits.STREAM_CALLS:
            await line.answered.until(lambda: len(line.unanswered) < limits.STREAM_CALLS)
        try:
            reply = await line.call(cluster, method, request)
        except Unauthenticated as error:
            self._renew()
            if stream.credentials.token == self._credentials.token:
                raise
            raise Unreachable(f"{error}; trying the new one in its file") from None
        self._may_lack_tls = False
        return reply

    def _renew(self) -> None:
        """Streams that were opened with an old token end, so that it is soon out of use."""
        self._renewed_at, self._credentials = time.monotonic(), self._credentials.renewed()
        for stream in self._streams.values():
            if stream.credentials.token != self._credentials.token and not stream.is_hanging_up:
                stream.is_hanging_up = True
                self._ending.add(task := asyncio.create_task(stream.hang_up()))
                task.add_done_callback(self._ending.discard)

    async def _connect(self, address: str) -> "_Stream":
        self._credentials.check_safe_for(address)
        async with forks.connecting():
            old = self._streams.get(address)
            if old and not (old.line.failure or old.is_hanging_up):
                return old  # Another call has made it, after waiting for the same fork.
            new = self._streams[address] = _Stream(
                address, old, self._credentials, self._may_lack_tls
            )
            return new

    async def close(self) -> None:
        streams, self._streams = self._streams, {}
        await asyncio.gather(*(stream.close() for stream in streams.values()), *self._ending)


class _Stream:
    def __init__(
        self, address: str, before: "_Stream | None", credentials: Credentials, may_lack_tls: bool
    ) -> None:
        self._outbox = StreamOutbox()
        self._silent = asyncio.Event()
        self.line: Line = Line(
            address, self._outbox, self._silent.set, before.line if before else None
        )
        self._address, self.credentials = address, credentials
        self._may_be_tls_trouble = credentials.tls or may_lack_tls  # Until the node admits it.
        self.is_hanging_up = False
        self.loop = asyncio.get_running_loop()
        self._outbox.heartbeat()
        channel = credentials.channel(address, CHANNEL_OPTIONS)
        self._rpc: Any = channel.stream_stream(
            f"/{protocol.SERVICE}/Exchange", Frames.SerializeToString, Frames.FromString
        )(metadata=(protocol.HEADER, *credentials.metadata))
        self.task = asyncio.create_task(self._run(channel))
        self.task.add_done_callback(lambda _: self.line.lose(_CLOSED))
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
        """For a fork or a new token. Calls that are not answered soon are sent again."""
        self.is_hanging_up = True
        await self.line.answered.until(lambda: not self.line.unanswered, TICK_SECONDS)
        await self.close()

    async def close(self) -> None:
        """Lets the node end the stream, or gRPC's last events might find their loop closed."""
        self.line.lose(_CLOSED)
        if not self.is_open:
            return
        with contextlib.suppress(TimeoutError, grpc.RpcError, asyncio.InvalidStateError):
            async with asyncio.timeout(TICK_SECONDS):
                await self._rpc.done_writing()
                await asyncio.wait([self.task])
        self.task.cancel()
        await asyncio.wait([self.task])

    async def _run(self, channel: grpc.aio.Channel) -> None:
        async with channel:
            # A failed write also ends the reader, which learns the reason.
            writer = asyncio.create_task(self._write())
            ends = [asyncio.create_task(self._read()), asyncio.create_task(self._silent.wait())]
            try:
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                self.line.lose(_CLOSED)
            finally:
                for task in (writer, *ends):
                    task.cancel()
                await asyncio.gather(writer, *ends, return_exceptions=True)

    async def _write(self) -> None:
        """A write to a stream that has been refused would make gRPC drop the reason."""
        if any(key == protocol.HEADER[0] for key, _ in await self._rpc.initial_metadata()):
            self._may_be_tls_trouble = False
            await self._outbox.drain(self._rpc.write)

    async def _read(self) -> None:
        try:
            async for message in self._rpc:
                self.line.receive(message)
        except grpc.aio.AioRpcError as error:
            await self._explain(error)
        self.line.lose("the node closed the connection")

    async def _explain(self, error: grpc.aio.AioRpcError) -> None:
        code, details = error.code(), error.details() or ""
        if code == grpc.StatusCode.UNIMPLEMENTED:
            self.line.lose("what listens there is not a rankband node")
        elif code in _REFUSALS:
            self.line.fail(details, _REFUSALS[code])
        elif code == grpc.StatusCode.FAILED_PRECONDITION:
            self.line.lose(details, HandshakeFailed)
        elif self._may_be_tls_trouble and (
            why := await tls_trouble(self._address, self.credentials)
        ):
            self.line.lose(why, HandshakeFailed)
        else:
            self.line.lose(reason_of(error))
