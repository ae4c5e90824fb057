"""The one writer of a stream."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import NoReturn

from rankband import limits
from rankband.waiting import Signal
from rankband_protos.internal.exchange_pb2 import Frame, Frames

_MESSAGE_BYTES = 2**20
# A larger one could overfill its message, and gRPC would end the stream with everyone's calls.
MOST_BODY_BYTES = limits.MESSAGE_BYTES - 2 * _MESSAGE_BYTES


class Outbox:
    """Sends the frames that are waiting as one message, and never waits for more to come."""

    def __init__(self) -> None:
        self._frames: deque[tuple[Frame, int]] = deque()
        self._heartbeat_due = False
        self._changed = Signal()

    def put(self, frame: Frame, body_bytes: int) -> None:
        self._frames.append((frame, body_bytes))
        self._changed.notify()

    def heartbeat(self) -> None:
        """Makes sure that a message goes out soon, even an empty one."""
        self._heartbeat_due = True
        self._changed.notify()

    async def drain(self, write: Callable[[Frames], Awaitable[None]]) -> NoReturn:
        while True:
            await self._changed.until(lambda: self._frames or self._heartbeat_due)
            self._heartbeat_due = False
            frames, size = [], 0
            while self._frames and size < _MESSAGE_BYTES:
                frame, body_bytes = self._frames.popleft()
                frames.append(frame)
                size += body_bytes
            await write(Frames(frames=frames))
