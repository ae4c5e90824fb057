"""Room that a node keeps on its disk, so that it can start and delete when the disk is full."""

import contextlib
import os
import shutil
from pathlib import Path

_MOST_BYTES = 8 * 2**20
_SHARE_OF_DISK = 64
_FREE_RESERVES = 8  # The disk counts as full once it has less room than so many reserves.


class Reserve:
    """A file that only takes up space. Every call blocks."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes = min(_MOST_BYTES, shutil.disk_usage(path.parent).total // _SHARE_OF_DISK)
        self.least_free_bytes = _FREE_RESERVES * self._bytes

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def is_disk_full(self) -> bool:
        return self.free_bytes() < self.least_free_bytes

    def release_if_full(self) -> None:
        if self.is_disk_full():
            self._path.unlink(missing_ok=True)

    def refill(self) -> None:
        """On a disk that is nearly full it takes half of what is left."""
        with contextlib.suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                held = os.fstat(descriptor).st_size
                if (wanted := min(self._bytes, (held + self.free_bytes()) // 2)) > held:
                    os.posix_fallocate(descriptor, 0, wanted)
            finally:
                os.close(descriptor)
