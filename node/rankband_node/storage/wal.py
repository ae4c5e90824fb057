"""The write-ahead log of one partition. Its calls block, and may come from any thread."""

import logging
import secrets
import threading
from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from rankband_node.storage import segment as segment_file
from rankband_node.storage.disk import Damaged, Disk, SyncFailed, write_whole
from rankband_node.storage.position import index_of
from rankband_node.storage.segment import Segment

log = logging.getLogger(__name__)


class Wal:
    def __init__(
        self,
        disk: Disk,
        folder: Path,
        segment_bytes: int,
        on_torn: Callable[[], None] = lambda: None,
    ) -> None:
        """Opens a log that exists. Calls `on_torn` before it cuts off a torn tail."""
        self._disk = disk
        self._folder = folder
        self._segment_bytes = segment_bytes
        self._lock = threading.Lock()
        self.roll_soon = False  # The next record is to start a new segment.
        self._segments = self._scan(on_torn)
        self._file = disk.open(self._segments[-1].path)
        self._file.truncate(self._segments[-1].size)
        # After `kill -9` the last records and names may be only in the page cache.
        self._file.sync()
        disk.sync(folder)
        self.id = self._segments[0].log_id
        self.last = self.synced = self._segments[-1].last

    @staticmethod
    def create(disk: Disk, folder: Path, previous: int) -> None:
        """Starts an empty log, with a new id, whose first record will follow `previous`."""
        _create_segment(disk, folder, secrets.randbits(64), previous)

    @staticmethod
    def exists(disk: Disk, folder: Path) -> bool:
        return any(name.endswith(segment_file.SUFFIX) for name in disk.names(folder))

    def _scan(self, on_torn: Callable[[], None]) -> list[Segment]:
        names = [
            name for name in self._disk.names(self._folder) if name.endswith(segment_file.SUFFIX)
        ]
        segments = []
        for name in names:
            data = self._disk.read(self._folder / name)
            segment = Segment.scan(self._folder / name, data, is_last=name == names[-1])
            if torn := len(data) - segment.size:
                on_torn()
                log.warning(
                    "cut a torn tail of %d bytes off %s at offset %d",
                    torn,
                    segment.path,
                    segment.size,
                )
            segments.append(segment)
        for earlier, later in pairwise(segments):
            if (earlier.log_id, earlier.last) != (later.log_id, later.previous):
                raise Damaged(f"records are missing between {earlier.path} and {later.path}")
        return segments

    def append(self, position: int, payload: bytes) -> None:
        """If this raises `OSError`, such as on a full disk, the log is as it was before."""
        with self._lock:
            if index_of(position) != index_of(self.last) + 1 or position < self.last:
                raise RuntimeError(f"position {position:x} does not follow {self.last:x}")
            is_full = self._segments[-1].size >= self._segment_bytes or self.roll_soon
            is_old = self._segments[-1].format < segment_file.FORMAT
            if is_old or (is_full and self._segments[-1].positions):
                self._roll()
            segment = self._segments[-1]
            frame = segment.frame(position, self.synced, payload)
            try:
                self._file.append(frame)
            except OSError:
                self._take_back(segment)
                raise
            segment.note(position, len(frame))
            self.last = position

    def _take_back(self, segment: Segment) -> None:
        try:
            self._file.truncate(segment.size)
        except OSError as error:
            raise SyncFailed(
                f"cannot undo a failed write to {segment.path}: {error.strerror}"
            ) from None

    def _roll(self) -> None:
        self._file.sync()
        self.synced, self.roll_soon = self.last, False
        # An empty segment of an older format has the same name, and so is replaced.
        kept = self._segments if self._segments[-1].positions else self._segments[:-1]
        self._switch([*kept, _create_segment(self._disk, self._folder, self.id, self.last)])

    def _switch(self, segments: list[Segment]) -> None:
        file = self._disk.open(segments[-1].path)
        self._file.close()
        self._file, self._segments = file, segments

    def cut_after(self, position: int) -> None:
        """Durably drops the records after a position that the log holds."""
        with self._lock:
            while self._segments[-1].previous > position:
                newest = self._segments[-1]
                self._switch(self._segments[:-1])
                self._disk.remove(newest.path)
                self._disk.sync(self._folder)
                self.last = self.synced = newest.previous
            if position != self.last:
                self._segments[-1].keep_through(position)
                self._take_back(self._segments[-1])
                self._file.sync()
                self.last = self.synced = position

    def sync(self) -> None:
        with self._lock:
            if self.synced != self.last:
                self._file.sync()
                self.synced = self.last

    def holds(self, position: int) -> bool:
        """Is this a position of this log, with every later record still kept? Does not block."""
        last = self.last
        return position == last or (position < last and self._segment_with(position) is not None)

    def latest_within(self, position: int) -> int | None:
        """The log's latest position with neither a later epoch nor a higher index than this.

        Another log that holds `position` cannot share anything later with this one.
        """
        found = (segment.latest_within(position) for segment in reversed(self._segments))
        return next((latest for latest in found if latest is not None), None)

    def _segment_with(self, position: int) -> Segment | None:
        found = (s for s in reversed(self._segments) if s.latest_within(position) == position)
        return next(found, None)

    def read_after(self, position: int, most_bytes: int) -> list[tuple[int, bytes]] | None:
        """The next records, at least one if there is any; None unless it `holds(position)`."""
        with self._lock:
            segment = self._segment_with(position)
            if segment is None:
                return None
            first = index_of(position) - index_of(segment.previous)
            if first == len(segment.positions):
                return []
            start = segment.offsets[first]
            last = max(first + 1, bisect_right(segment.offsets, start + most_bytes) - 1)
            data = self._disk.read(segment.path, start, segment.offsets[last] - start)
        return segment.records(data, start)

    def release(self, covered: int, kept_bytes: int) -> None:
        """Removes old segments that a durable snapshot covers, while `kept_bytes` would remain."""
        with self._lock:
            while len(self._segments) > 1 and self._segments[0].last <= covered:
                if sum(segment.size for segment in self._segments[1:]) < kept_bytes:
                    break
                oldest, *self._segments = self._segments
                self._disk.remove(oldest.path)
                self._disk.sync(self._folder)  # One at a time, so that a crash leaves no gap.

    def roll_past(self, position: int) -> int:
        """Makes sure that a position is not in the newest segment. Returns the end of its own."""
        with self._lock:
            if self._segments[-1].previous < position <= self.last:
                self._roll()
            return next((s.previous for s in self._segments if s.previous >= position), self.last)

    @property
    def earliest(self) -> int:
        """The position before the first record that is kept."""
        return self._segments[0].previous

    @property
    def newest_file(self) -> Path:
        return self._segments[-1].path

    def close(self) -> None:
        with self._lock:
            self._file.close()


def _create_segment(disk: Disk, folder: Path, log_id: int, previous: int) -> Segment:
    segment = Segment.following(folder, log_id, previous)
    write_whole(disk, segment.path, segment.header())
    return segment
