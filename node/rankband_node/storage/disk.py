"""The disk, behind an interface small enough to fake. Every call but `start` blocks."""

import contextlib
import fcntl
import logging
import mmap
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Protocol

from rankband.errors import Error
from rankband_coordinator.tasks import Fatal
from rankband_node.concurrency.threads import DiskThreads

log = logging.getLogger(__name__)

DISCARDED = ".discarded"
PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600

_log_threads = DiskThreads(16)
_MOST_BYTES = 8 * 2**20
_SHARE_OF_DISK = 64
_FREE_RESERVES = 8  # The disk counts as full once it has less room than so many reserves.


class Damaged(Error):
    """A file is not as it was written. The message names it."""


class NewerFormat(Error):
    def __init__(self, path: Path, found: int, known: int) -> None:
        super().__init__(f"{path} has format {found}; this release reads up to {known}")


class SyncFailed(Fatal):
    """What the disk holds is now unknown, and trying again could hide that. The node must stop."""


class File(Protocol):
    """A file that is open for appending. A failed `append` may leave a part of its data."""

    def append(self, data: bytes) -> None: ...
    def truncate(self, size: int) -> None: ...
    def sync(self) -> None: ...
    def close(self) -> None: ...


class Disk(Protocol):
    """Nothing is durable until it is synced: a file for its contents, a folder for its names."""

    def open(self, path: Path) -> File:
        """Opens a file for appending, creating it if need be."""

    def read(self, path: Path, offset: int = 0, size: int = -1) -> bytes: ...

    def map(self, path: Path) -> memoryview:
        """The file's contents, which stay readable after it is removed."""

    def sync(self, path: Path) -> None: ...

    def names(self, folder: Path) -> list[str]:
        """Sorted; empty if there is no such folder."""

    def make_folder(self, folder: Path) -> None: ...
    def rename(self, source: Path, target: Path) -> None: ...

    def remove(self, path: Path) -> None:
        """Removes a file or a whole folder, if it exists."""

    def start(self, work: Iterator[Callable[[], None]]) -> None:
        """Returns at once. A thread runs `work`, and the event loop calls whatever that yields."""


def ensure_folder(disk: Disk, folder: Path) -> None:
    """Creates a folder durably. Its parent must exist."""
    disk.make_folder(folder)
    disk.sync(folder.parent)


def ensure_folders(folder: Path, mode: int = PRIVATE_FOLDER) -> None:
    """The same on the real disk, with any parents that are missing."""
    for path in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        path.mkdir(mode, exist_ok=True)
        LocalDisk().sync(path.parent)
    folder.mkdir(mode, exist_ok=True)  # Fails if it is a file.


def open_private(path: Path | str, flags: int) -> int:
    """An `opener` for `open`. A file that it creates is for its owner alone."""
    return os.open(path, flags, PRIVATE_FILE)


def restrict(path: Path, mode: int = PRIVATE_FOLDER) -> None:
    """Takes away the permissions that `mode` lacks, if the path exists and is this user's."""
    with contextlib.suppress(FileNotFoundError):
        found = path.stat()
        if (excess := found.st_mode & 0o077 & ~mode) and found.st_uid == os.geteuid():
            try:
                path.chmod(stat.S_IMODE(found.st_mode) & ~excess)
            except OSError as error:  # Some file systems have no permissions.
                log.warning("cannot make %s private: %s", path, error.strerror)


def make_private(folder: Path, names: Collection[str]) -> None:
    """Closes these to other users, and the folder too unless it also holds something else."""
    for name in names:
        restrict(folder / name)
    if set(os.listdir(folder)) <= set(names):
        restrict(folder)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder of this lock file, and keeps other processes out of it."""
    ensure_folders(folder := path.parent)
    with open(path, "ab", opener=open_private) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"{folder} is locked: it is in use by another rankband process") from None
        yield


def discard(disk: Disk, folder: Path) -> None:
    """Removes a folder so that a crash leaves all of it or none, never a log without its end."""
    doomed = folder.with_suffix(DISCARDED)
    disk.remove(doomed)
    if folder.name in disk.names(folder.parent):
        disk.rename(folder, doomed)
        disk.sync(folder.parent)
        disk.remove(doomed)


def write_whole(disk: Disk, path: Path, data: bytes) -> None:
    """After a crash the file has either its old contents or all of `data`."""
    temporary = path.with_suffix(".tmp")
    disk.remove(temporary)
    file = disk.open(temporary)
    try:
        file.append(data)
        file.sync()
    finally:
        file.close()
    disk.rename(temporary, path)
    disk.sync(path.parent)


class LocalFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = open_private(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def append(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)

    def sync(self) -> None:
        _fsync(self._descriptor, self._path)

    def close(self) -> None:
        os.close(self._descriptor)


class LocalDisk:
    def open(self, path: Path) -> File:
        return LocalFile(path)

    def read(self, path: Path, offset: int = 0, size: int = -1) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def map(self, path: Path) -> memoryview:
        with path.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:
                return memoryview(b"")
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def sync(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            _fsync(descriptor, path)
        finally:
            os.close(descriptor)

    def names(self, folder: Path) -> list[str]:
        return sorted(os.listdir(folder)) if folder.is_dir() else []

    def make_folder(self, folder: Path) -> None:
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)

    def rename(self, source: Path, target: Path) -> None:
        source.replace(target)

    def remove(self, path: Path) -> None:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def start(self, work: Iterator[Callable[[], None]]) -> None:
        _log_threads.start(work)


def _fsync(descriptor: int, path: Path) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        raise SyncFailed(f"fsync of {path} failed: {error.strerror}") from None


class Reserve:
    """A file that keeps room, so that a node can start and delete on a full disk. Calls block."""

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
