"""A caller's end of one connection to a node, whatever carries it. It does no I/O."""

import asyncio
import itertools
from collections.abc import Callable

from google.protobuf.message import Message

from rankband.concurrency.waiting import Signal
from rankband.errors import Error, InvalidArgument, Unreachable
from rankband.timing import SILENT_TICKS, TICK_SECONDS
from rankband.transport.messages import from_failure
from rankband.transport.outbox import MOST_BODY_BYTES, Outbox
from rankband_protos import Method, Reply, Request
from rankband_protos.internal.exchange_pb2 import Frame, Frames

# gRPC's keepalive takes a minute to notice a frozen peer, and TCP's longer. Silence is counted in
# ticks, not in seconds, so that a stall of the caller's own loop is not blamed on the node.
# A node that has just been silent gets less time, so that a retry does not sit out a failover.
_SILENT_TICKS_AFTER = {10: 2, 2: 3, 3: 4}


class Line:
    """Lives until its first failure, which fails every call that it has not answered."""

    def __init__(
        self, address: str, outbox: Outbox, hang_up: Callable[[], object], before: "Line | None"
    ) -> None:
        """`hang_up` is called when the node is silent. `before` is the line that this replaces."""
        self.failure = ""
        self.unanswered: dict[int, asyncio.Future[Frame]] = {}
        self.answered = Signal()
        self._address = address
        self._outbox = outbox
        self._hang_up = hang_up
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._failure_kind: type[Error] = Unreachable
        self._silent_ticks = 0
        self._patience_ticks: int = _SILENT_TICKS_AFTER.get(
            before._silent_ticks if before else 0, SILENT_TICKS
        )
        self._is_ticking = False

    async def call(self, cluster: str, method: Method[Request, Reply], request: Request) -> Reply:
        if self.failure:
            raise self._failure_kind(self.failure)
        self._send(number := next(self._ids), cluster, method.name, request)
        self.unanswered[number] = reply = self._loop.create_future()
        if not self._is_ticking:
            self._is_ticking = True
            self._loop.call_later(TICK_SECONDS, self._tick)
        frame = await reply
        if frame.HasField("failure"):
            raise from_failure(frame.failure)
        return method.reply.FromString(frame.body)

    def tell(self, cluster: str, method: Method[Request, Reply], request: Request) -> None:
        """Sends a request that gets no reply."""
        self._send(0, cluster, method.name, request)

    def _send(self, number: int, cluster: str, method: str, request: Message) -> None:
        body = request.SerializeToString()
        if len(body) > MOST_BODY_BYTES:
            raise InvalidArgument(f"a request is at most {MOST_BODY_BYTES:,} bytes")
        frame = self._outbox.put(number, body)
        frame.method, frame.cluster = method, cluster

    def heard(self) -> None:
        self._silent_ticks, self._patience_ticks = 0, SILENT_TICKS

    def receive(self, message: Frames) -> None:
        self.heard()
        for frame in message.frames:
            reply = self.unanswered.pop(frame.id, None)
            if reply and not reply.done():
                reply.set_result(frame)
        self.answered.notify()

    def _tick(self) -> None:
        self._is_ticking = bool(self.unanswered)
        if self.failure:
            return
        self._silent_ticks = self._silent_ticks + 1 if self.unanswered else 0
        if self._silent_ticks >= self._patience_ticks:
            self.lose("it does not answer")
            self._hang_up()
        elif self.unanswered:
            if self._silent_ticks > 2:
                self._outbox.heartbeat()
            self._loop.call_later(TICK_SECONDS, self._tick)

    def lose(self, reason: str, kind: type[Error] = Unreachable) -> None:
        self.fail(f"cannot reach {self._address}: {reason}", kind)

    def fail(self, message: str, kind: type[Error]) -> None:
        if not self.failure:
            self.failure, self._failure_kind = message, kind
        for reply in self.unanswered.values():
            if not reply.done():
                reply.set_exception(self._failure_kind(self.failure))
        self.unanswered.clear()
        self.answered.notify()
