"""Where archives are kept: a folder, or a prefix in an S3 bucket. Every call blocks."""

import asyncio
import contextlib
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
from pyarrow import fs

from rankband import limits
from rankband.errors import Busy, InvalidArgument, quoted
from rankband_node.storage.disk import (
    PRIVATE_FOLDER,
    LocalDisk,
    SyncFailed,
    ensure_folders,
    restrict,
)

if TYPE_CHECKING:
    from rankband_node.archives.versions import Versions

_S3 = "s3://"
_PARTIAL = ".partial"
_TRIAL = ".trial"
_CLUSTER_FOLDER = re.compile(r"[0-9a-f]{16}")
_S3_SILENCE_SECONDS = 5
_S3_ATTEMPTS = 2  # Every caller tries again by itself, and a node's stop waits for these.
Result = TypeVar("Result")


class ArchiveUnavailable(Busy):
    """The store did not do it, or a file is not as it was written. The message names the file."""


class ArchiveStore:
    def __init__(self, location: str) -> None:
        self._on_s3 = location.startswith(_S3)
        root = location.removeprefix(_S3)
        if not root.strip("/") or "://" in root or (self._on_s3 and set(root) & set("@?")):
            shown = "that" if "@" in location else quoted(location)  # A URL may hold a password.
            raise InvalidArgument(f"an archive is a folder or s3://BUCKET/PREFIX, not {shown}")
        self._root = root.strip("/") if self._on_s3 else os.path.abspath(root)
        self.location = _S3 * self._on_s3 + self._root
        self._region = os.environ.get("AWS_REGION", "us-east-1")
        self._endpoint = os.environ.get("AWS_ENDPOINT_URL")

    @cached_property
    def _files(self) -> fs.FileSystem:
        if not self._on_s3:
            return fs.LocalFileSystem()
        return fs.S3FileSystem(
            region=self._region,
            endpoint_override=self._endpoint,
            connect_timeout=_S3_SILENCE_SECONDS,
            request_timeout=_S3_SILENCE_SECONDS,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_S3_ATTEMPTS),
        )

    @cached_property
    def _versions(self) -> "Versions":
        from rankband_node.archives.versions import Versions  # Slow to import.

        return Versions(self._root, self._region, self._endpoint, _S3_SILENCE_SECONDS, _S3_ATTEMPTS)

    def _folder_mode(self) -> int:
        """Private, unless the operator has shared the root with a group by its setgid bit."""
        mode = os.stat(self._root).st_mode if os.path.isdir(self._root) else 0
        return PRIVATE_FOLDER | (mode & stat.S_IRWXG if mode & stat.S_ISGID else 0)

    @contextlib.contextmanager
    def using(self, name: str) -> Iterator[str]:
        """Gives the whole path, and makes any failure inside the block name it."""
        path = f"{self._root}/{name}"
        try:
            yield path
        except (OSError, ValueError, KeyError, pa.ArrowException, SyncFailed) as error:
            missing = isinstance(error, FileNotFoundError)
            why = "there is no such file" if missing else " ".join(str(error).split())
            raise ArchiveUnavailable(f"cannot use {self.location}/{name}: {why}") from None

    def put(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all, and is durable, even with two writers at once."""
        with self.using(name) as path:
            if self._on_s3:
                with self._files.open_output_stream(path) as upload:
                    upload.write(data)
                return
            disk, target, mode = LocalDisk(), Path(path), self._folder_mode()
            ensure_folders(target.parent, mode)
            for stale in target.parent.glob(f".*{_PARTIAL}"):
                stale.unlink(missing_ok=True)
            partial = target.with_name(f".{secrets.token_hex(8)}{_PARTIAL}")
            partial.touch(mode & 0o666, exist_ok=False)
            partial.write_bytes(data)
            disk.sync(partial)
            disk.rename(partial, target)
            disk.sync(target.parent)

    def try_writing(self, folder: str) -> None:
        """Fails at little cost where a large write would."""
        self.put(f"{folder}/{_TRIAL}", b"\n")
        with self.using(f"{folder}/{_TRIAL}") as path, contextlib.suppress(FileNotFoundError):
            self._files.delete_file(path)

    def prepare(self, trial_folder: str) -> None:
        """At a node's start: tries a write, and closes what release 0.1.0 left open to all."""
        self.try_writing(trial_folder)
        with self.using(trial_folder) as path, contextlib.suppress(FileNotFoundError):
            self._files.delete_dir(path)
        for name in () if self._on_s3 else filter(_CLUSTER_FOLDER.fullmatch, self.names("")):
            with self.using(name) as path:
                restrict(Path(path), self._folder_mode())

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[pa.NativeFile]:
        with self.using(name) as path, self._files.open_input_file(path) as file:
            yield file

    def names(self, folder: str) -> list[str]:
        with self.using(folder) as path:
            found = self._files.get_file_info(fs.FileSelector(path, allow_not_found=True))
            return sorted(info.base_name for info in found)

    def remove_file(self, name: str) -> None:
        """For good: in a bucket that keeps versions, with all of them."""
        with self.using(name) as path, contextlib.suppress(FileNotFoundError):
            if not (self._on_s3 and self._versions.remove(path)):
                self._files.delete_file(path)

    def remove(self, folder: str) -> None:
        """As `remove_file`, for all that is in a folder."""
        with self.using(folder) as path, contextlib.suppress(FileNotFoundError):
            if not (self._on_s3 and self._versions.remove(f"{path}/")):
                self._files.delete_dir(path)

    def remove_old_versions(self, folder: str) -> None:
        """What a bucket still keeps of the files in a folder that were overwritten or deleted."""
        if self._on_s3:
            with self.using(folder) as path:
                self._versions.remove(f"{path}/", keep_current=True)


class BoundedExecutor:
    """For calls to a store that may hang. Unlike `offload`, a cancelled caller does not wait.

    The work keeps its turn until it ends, so a store that hangs takes only so many threads.
    """

    def __init__(self, store: ArchiveStore, at_once: int) -> None:
        self._store = store
        self._free = asyncio.Semaphore(at_once)
        self._waiting = 0

    async def take(self, work: Callable[[], Result]) -> Result:
        if not await self._wait():
            raise ArchiveUnavailable(f"the archive {self._store.location} is slow or overloaded")
        running = asyncio.get_running_loop().run_in_executor(None, work)
        running.add_done_callback(self._ended)
        return await asyncio.shield(running)

    async def _wait(self) -> bool:
        if self._waiting >= limits.ARCHIVE_WAITING:
            return False
        self._waiting += 1
        try:
            async with asyncio.timeout(limits.ARCHIVE_WAIT_SECONDS):
                return await self._free.acquire()
        except TimeoutError:
            return False
        finally:
            self._waiting -= 1

    def _ended(self, running: asyncio.Future[Result]) -> None:
        self._free.release()
        running.exception()  # Its caller may have gone, and asyncio would log that.
