"""One connection between two nodes. One end makes calls on it, and the other answers them."""

import asyncio
import logging
from collections.abc import Callable
from typing import cast

from rankband import limits
from rankband.errors import Busy, Error, HandshakeFailed, Unreachable
from rankband.transport import Line, Outbox
from rankband_node.auth.caller import NODE
from rankband_node.peers.framing import FrameReader, Malformed, framed, greeting
from rankband_node.rpc.dispatch import Dispatcher
from rankband_node.rpc.exchange import Exchange
from rankband_protos import Method, Reply, Request
from rankband_protos.internal import methods
from rankband_protos.internal.exchange_pb2 import Frames

log = logging.getLogger(__name__)

_GREETING_SECONDS = 10.0
_BACKED_UP_BYTES = 8 * 2**20


class _End(asyncio.Protocol):
    """All that is put in the outbox in one turn of the event loop goes out in one write."""

    def __init__(self, listener: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._greeting = greeting(listener)
        self._reader = FrameReader(listener)
        self._outbox = Outbox(self._flush_soon)
        self._transport: asyncio.Transport | None = None
        self._is_writable = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(self._greeting)
        self.resume_writing()

    def pause_writing(self) -> None:
        self._is_writable = False

    def resume_writing(self) -> None:
        self._is_writable = True
        self._flush_soon()

    def _flush_soon(self) -> None:
        self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        transport, outbox = self._transport, self._outbox
        while outbox.messages and self._is_writable and transport and not transport.is_closing():
            transport.write(framed(message := outbox.take()))
            self._written(message)

    def data_received(self, data: bytes) -> None:
        try:
            messages = self._reader.feed(data)
        except Malformed as error:
            self._broke(str(error))
            self.close()
        else:
            self._received(messages)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def _written(self, message: Frames) -> None: ...
    def _received(self, messages: list[Frames]) -> None: ...
    def _broke(self, why: str) -> None: ...


class CallingEnd(_End):
    """Calls may be made at once. They wait in the outbox while the connection is being made."""

    def __init__(self, address: str, listener: str, before: "CallingEnd | None") -> None:
        super().__init__(listener)
        self.line: Line = Line(address, self._outbox, self.close, before.line if before else None)
        self.connecting: asyncio.Task[None] | None = None

    def check_room(self, method: Method[Request, Reply]) -> None:
        """Callers' reads and submits get half of the room, so that they never delay a commit."""
        share = 1 if method.service in (methods.APPEND.service, methods.REPORT.service) else 2
        if (
            len(self.line.unanswered) >= limits.LINK_CALLS // share
            or self._outbox.waiting_bytes >= limits.LINK_BYTES // share
        ):
            raise Busy("too many calls are waiting for another node")

    @property
    def is_backed_up(self) -> bool:
        return self._outbox.waiting_bytes >= _BACKED_UP_BYTES

    def _received(self, messages: list[Frames]) -> None:
        self.line.heard()  # A large message may take long to arrive.
        for message in messages:
            self.line.receive(message)

    def _broke(self, why: str) -> None:
        self.line.lose(why, HandshakeFailed)

    def connection_lost(self, exc: Exception | None) -> None:
        self.line.lose("the connection was closed")

    def close(
        self, why: str = "the connection was closed", kind: type[Error] = Unreachable
    ) -> None:
        self.line.lose(why, kind)
        if self.connecting:
            self.connecting.cancel()
        super().close()


class AnsweringEnd(_End):
    def __init__(
        self,
        node_id: str,
        dispatcher: Dispatcher,
        admit: Callable[["AnsweringEnd", asyncio.BaseTransport], bool],
        ended: Callable[["AnsweringEnd"], None],
    ) -> None:
        """`admit` says whether the other end is a node, and there is room for it."""
        super().__init__(node_id)
        self._admit, self._ended = admit, ended
        self._exchange = Exchange(dispatcher, NODE, self._outbox, limits.LINK_CALLS + 1)
        self._is_reading = True
        self._is_admitted = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if not self._admit(self, transport):
            cast(asyncio.Transport, transport).abort()
            return
        self._is_admitted = True
        super().connection_made(transport)
        self._loop.call_later(_GREETING_SECONDS, self._require_greeting)

    def _require_greeting(self) -> None:
        if not self._reader.is_greeted:
            self.close()

    def _received(self, messages: list[Frames]) -> None:
        for message in messages if self._is_admitted else ():
            self._exchange.receive(message)
        self._pace()

    def _written(self, message: Frames) -> None:
        self._exchange.written(message)
        self._pace()

    def _pace(self) -> None:
        """A peer that exceeds its window, or does not read its replies, is no longer read from."""
        transport = self._transport
        if self._is_reading == self._exchange.is_full and transport and not transport.is_closing():
            self._is_reading = not self._is_reading
            (transport.resume_reading if self._is_reading else transport.pause_reading)()

    def _broke(self, why: str) -> None:
        log.debug("closing a connection to the port for nodes: %s", why)

    def connection_lost(self, exc: Exception | None) -> None:
        self._exchange.cancel()
        self._ended(self)
