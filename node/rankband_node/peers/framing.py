"""The bytes on a link: a line of greeting each way, and then messages after their lengths."""

import re

from google.protobuf.message import DecodeError

from rankband import limits
from rankband.transport import VERSION
from rankband_protos.internal.exchange_pb2 import Frames

_LENGTH_BYTES = 4
_GREETING_BYTES = 256
_GREETING_START = b"rankband link "
_GREETING = re.compile(rb"rankband link ([0-9]{1,9}) ([!-~]*)\n")


class Malformed(Exception):
    """The other end has broken the protocol, so the connection must end."""


def greeting(listener: str) -> bytes:
    """Both ends name the node that listens, as another may have taken over its port."""
    return b"%b%d %b\n" % (_GREETING_START, VERSION, listener.encode())


def framed(message: Frames) -> bytes:
    body = message.SerializeToString()
    return len(body).to_bytes(_LENGTH_BYTES) + body


class FrameReader:
    """Keeps at most one message that is not whole, and no more of it than has arrived."""

    def __init__(self, listener: str) -> None:
        self.is_greeted = False
        self._listener = listener
        self._parts: list[bytes] = []
        self._lacking = 0  # The bytes that must arrive before the parts are worth a look.

    def feed(self, data: bytes) -> list[Frames]:
        """The messages that are now whole."""
        if self._parts:
            self._parts.append(data)
            self._lacking -= len(data)
            if self._lacking > 0:
                return []
            data, self._parts = b"".join(self._parts), []
        start = 0 if self.is_greeted else self._read_greeting(data)
        messages, end = [], 0
        while self.is_greeted and (end := start + _LENGTH_BYTES) <= len(data):
            size = int.from_bytes(data[start:end])
            if size > limits.MESSAGE_BYTES:
                raise Malformed(f"it sent a message of over {limits.MESSAGE_BYTES:,} bytes")
            if (end := end + size) > len(data):
                break
            try:
                messages.append(Frames.FromString(data[start + _LENGTH_BYTES : end]))
            except DecodeError:
                raise Malformed("it sent a malformed message") from None
            start = end
        if start < len(data):
            self._parts, self._lacking = [data[start:]], end - len(data)
        return messages

    def _read_greeting(self, data: bytes) -> int:
        """Its length, or 0 if it is not whole yet."""
        line, newline, _ = data[:_GREETING_BYTES].partition(b"\n")
        may_be_one = _GREETING_START.startswith(line[: len(_GREETING_START)])
        if may_be_one and not newline and len(line) < _GREETING_BYTES:
            return 0
        if not (match := _GREETING.match(line + newline)):
            raise Malformed("it does not speak the protocol between rankband nodes")
        if int(match[1]) != VERSION:
            raise Malformed(f"it speaks protocol version {int(match[1])}, and this node {VERSION}")
        if match[2].decode() != self._listener:
            raise Malformed("another node has taken over the port")
        self.is_greeted = True
        return match.end()
