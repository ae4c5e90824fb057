"""One file of a log: its bytes, and what can be trusted in it after a crash."""

import struct
import zlib
from array import array
from bisect import bisect_left
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from rankband_node.storage.disk import Damaged, NewerFormat
from rankband_node.storage.position import epoch_of, index_of, position_of

SUFFIX = ".wal"

_MAGIC = b"rbandwal"
FORMAT = 2
_HEADER = struct.Struct(">8sIQQ")  # Magic, format, the log's id, the position before this segment.
_MARKER = b"\xf7rec"
_FRAME = struct.Struct(">4sIQQI")  # Marker, length, position, the last synced position, checksum.
_CHECKSUM_BYTES = 4
_HEADER_BYTES = _HEADER.size + _CHECKSUM_BYTES
_FRAME_BYTES = _FRAME.size + _CHECKSUM_BYTES


class _Frame(NamedTuple):
    position: int
    synced: int
    payload: bytes | None  # None if it is cut short or fails its checksum.
    end: int


@dataclass
class Segment:
    path: Path
    log_id: int
    previous: int  # The position of the record before this segment's first.
    positions: "array[int]" = field(default_factory=lambda: array("Q"))
    format: int = FORMAT
    # Where each record starts, and then where the last one ends.
    offsets: "array[int]" = field(default_factory=lambda: array("Q", [_HEADER_BYTES]))

    @classmethod
    def following(cls, folder: Path, log_id: int, previous: int) -> Self:
        return cls(folder / f"{index_of(previous) + 1:013d}{SUFFIX}", log_id, previous)

    @property
    def last(self) -> int:
        return self.positions[-1] if self.positions else self.previous

    @property
    def size(self) -> int:
        return self.offsets[-1]

    def header(self) -> bytes:
        return _sealed(_HEADER.pack(_MAGIC, self.format, self.log_id, self.previous), 0)

    def frame(self, position: int, synced: int, payload: bytes) -> bytes:
        frame = _FRAME.pack(_MARKER, len(payload), position, synced, zlib.crc32(payload))
        # Seeded with the log's id, which no client knows, so that data cannot pose as a frame.
        return _sealed(frame, self.log_id) + payload

    def note(self, position: int, size: int) -> None:
        self.positions.append(position)
        self.offsets.append(self.size + size)

    def keep_through(self, position: int) -> None:
        count = index_of(position) - index_of(self.previous)
        del self.positions[count:], self.offsets[count + 1 :]

    def latest_within(self, position: int) -> int | None:
        count = index_of(position) - index_of(self.previous)
        if count < 0 or epoch_of(self.previous) > epoch_of(position):
            return None
        count = min(count, bisect_left(self.positions, position_of(epoch_of(position) + 1, 0)))
        return self.positions[count - 1] if count else self.previous

    @classmethod
    def scan(cls, path: Path, data: bytes, *, is_last: bool) -> Self:
        """Indexes the records. Only the last segment may have a torn tail, which is left out."""
        if len(data) < _HEADER_BYTES or not data.startswith(_MAGIC):
            raise Damaged(f"{path} is damaged at offset 0: it has no header")
        _, found_format, log_id, previous = _HEADER.unpack_from(data)
        if data[:_HEADER_BYTES] != _sealed(data[: _HEADER.size], 0):
            raise Damaged(f"{path} is damaged at offset 0: its header fails its checksum")
        if found_format > FORMAT:
            raise NewerFormat(path, found_format, FORMAT)
        segment = cls(path, log_id, previous, format=found_format)
        while segment.size < len(data):
            frame = segment._frame_at(data, segment.size)
            if (
                not frame
                or frame.payload is None
                or index_of(frame.position) != index_of(segment.last) + 1
                or frame.position < segment.last
            ):
                if is_last and not segment._was_synced(data):
                    break
                raise segment._damage(segment.size)
            segment.note(frame.position, frame.end - segment.size)
        return segment

    def _was_synced(self, data: bytes) -> bool:
        """Does a later record say that the bad one had reached the disk? Then it was not torn."""
        offset = self.size
        while (offset := data.find(_MARKER, offset + 1)) >= 0:
            frame = self._frame_at(data, offset)
            if frame and frame.synced > self.last:
                return True
        return False

    def records(self, data: bytes, base: int) -> list[tuple[int, bytes]]:
        """The position and payload of the whole records that were read from offset `base`."""
        records = []
        offset = 0
        while offset < len(data):
            frame = self._frame_at(data, offset)
            if not frame or frame.payload is None:
                raise self._damage(base + offset)
            records.append((frame.position, frame.payload))
            offset = frame.end
        if not records:
            raise self._damage(base)
        return records

    def _frame_at(self, data: bytes, offset: int) -> _Frame | None:
        start = offset + _FRAME_BYTES
        frame = data[offset : offset + _FRAME.size]
        if len(frame) < _FRAME.size or data[offset:start] != _sealed(frame, self.log_id):
            return None
        _, length, position, synced, checksum = _FRAME.unpack(frame)
        payload = data[start : start + length]
        whole = len(payload) == length and zlib.crc32(payload) == checksum
        return _Frame(position, synced, payload if whole else None, start + length)

    def _damage(self, offset: int) -> Damaged:
        return Damaged(f"{self.path} is damaged at offset {offset}: a record fails its checksum")


def _sealed(data: bytes, seed: int) -> bytes:
    return data + zlib.crc32(data, seed & 0xFFFFFFFF).to_bytes(_CHECKSUM_BYTES)
