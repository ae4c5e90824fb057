"""The frames that wait to be written to one connection."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import NoReturn

from rankband import limits
from rankband.concurrency.waiting import Signal
from rankband_protos.internal.exchange_pb2 import Frame, Frames

_MESSAGE_BYTES = 2**20
_FRAME_BYTES = 64  # Beside its body.
# A larger one could overfill its message, which would end the connection with everyone's calls.
MOST_BODY_BYTES = limits.MESSAGE_BYTES - 2 * _MESSAGE_BYTES


class Outbox:
    """The frames that are waiting go out as one message, and never wait for more to come."""

    def __init__(self, wake: Callable[[], None]) -> None:
        """`wake` is called when the outbox ceases to be empty."""
        self._wake = wake
        self.messages: deque[Frames] = deque()
        self.waiting_bytes = 0
        self._sizes: deque[int] = deque()  # Of the messages, roughly.

    def put(self, number: int, body: bytes) -> Frame:
        """Returns the frame, whose other fields the caller sets at once."""
        if not self.messages or self._sizes[-1] >= _MESSAGE_BYTES:
            self._begin_message()
        self._sizes[-1] += (size := len(body) + _FRAME_BYTES)
        self.waiting_bytes += size
        frame = self.messages[-1].frames.add()
        frame.id, frame.body = number, body
        return frame

    def heartbeat(self) -> None:
        """Makes sure that a message goes out soon, even an empty one."""
        if not self.messages:
            self._begin_message()

    def _begin_message(self) -> None:
        self.messages.append(Frames())
        self._sizes.append(0)
        if len(self.messages) == 1:
            self._wake()

    def take(self) -> Frames:
        self.waiting_bytes -= self._sizes.popleft()
        return self.messages.popleft()


class StreamOutbox(Outbox):
    """For a gRPC stream, which takes one write at a time."""

    def __init__(self) -> None:
        self._filled = Signal()
        super().__init__(self._filled.notify)

    async def drain(self, write: Callable[[Frames], Awaitable[None]]) -> NoReturn:
        while True:
            await self._filled.until(self.messages.__len__)
            await write(self.take())
