"""A disk that loses what was not synced, fills up, and fails when it is told to."""

import asyncio
import errno
from pathlib import Path

from rankband_node.storage.disk import SyncFailed
from tests.simulation.loop import PROCESS

ROOT = Path("/data")


class _Folder:
    def __init__(self):
        self.entries = {}
        self.synced = {}


class _File:
    def __init__(self, data=b""):
        self.data = self.synced = data


class FakeDisk:
    def __init__(self):
        self._root = _Folder()
        self.full = False
        self.sync_fails = False
        self.unreadable = False
        self.honours_sync = True
        self.after_change = lambda: None

    def after_power_loss(self, random=None):
        """A copy with only what was synced, and with `random` also any part of what was not."""
        copy = FakeDisk()
        copy._root = _survivor(self._root, random)
        return copy

    def files(self, folder=ROOT):
        for name, entry in sorted(self._find(folder).entries.items()):
            yield from self.files(folder / name) if isinstance(entry, _Folder) else [folder / name]

    def overwrite(self, path, data):
        file = self._find(path)
        file.data = file.synced = data

    def _find(self, path):
        entry = self._root
        for part in path.relative_to(ROOT).parts:
            if part not in entry.entries:
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(path))
            entry = entry.entries[part]
        return entry

    def _change(self, apply):
        process = PROCESS.get()
        if process and process.dead:
            raise OSError(errno.EIO, "The process is dead")
        apply()
        self.after_change()

    def open(self, path):
        entries = self._find(path.parent).entries
        self._change(lambda: entries.setdefault(path.name, _File()))
        return _Handle(self, entries[path.name], path)

    def read(self, path, offset=0, size=-1):
        if self.unreadable and path.suffix == ".wal":
            raise OSError(errno.EIO, "Input/output error")
        return self._find(path).data[offset : None if size < 0 else offset + size]

    def map(self, path):
        return memoryview(self._find(path).data)

    def sync(self, path):
        self._sync(self._find(path), path)

    def _sync(self, entry, path):
        if self.sync_fails:
            raise SyncFailed(f"fsync of {path} failed: Input/output error")
        if self.honours_sync:
            contents = entry.data if isinstance(entry, _File) else dict(entry.entries)
            self._change(lambda: setattr(entry, "synced", contents))

    def names(self, folder):
        try:
            return sorted(self._find(folder).entries)
        except FileNotFoundError:
            return []

    def make_folder(self, folder):
        if self.full and folder.name not in self.names(folder.parent):
            raise OSError(errno.ENOSPC, "No space left on device")
        self._change(lambda: self._find(folder.parent).entries.setdefault(folder.name, _Folder()))

    def rename(self, source, target):
        def apply():
            entry = self._find(source)
            self._find(target.parent).entries[target.name] = entry
            del self._find(source.parent).entries[source.name]

        self._change(apply)

    def start(self, work):
        """Each step up to a callback is one trip, so a crash can come between two."""
        loop = asyncio.get_running_loop()

        def go_on(trip=None):
            if trip and not (callback := trip.result()):
                return
            if trip:
                callback()
            loop.run_in_executor(None, lambda: next(work, None)).add_done_callback(go_on)

        go_on()

    def remove(self, path):
        if path.name in self.names(path.parent):
            self._change(lambda: self._find(path.parent).entries.pop(path.name))


class _Handle:
    def __init__(self, disk, file, path):
        self._disk, self._file, self._path = disk, file, path

    def _set(self, data):
        self._disk._change(lambda: setattr(self._file, "data", data))

    def append(self, data):
        self._set(self._file.data + (data[: len(data) // 2] if self._disk.full else data))
        if self._disk.full:
            raise OSError(errno.ENOSPC, "No space left on device")

    def truncate(self, size):
        self._set(self._file.data[:size])

    def sync(self):
        self._disk._sync(self._file, self._path)

    def close(self):
        pass


def _survivor(entry, random):
    if isinstance(entry, _File):
        return _File(_surviving_data(entry, random))
    folder = _Folder()
    for name in sorted({*entry.entries, *entry.synced}):
        version = random.choice([entry.entries, entry.synced]) if random else entry.synced
        if name in version:
            folder.entries[name] = folder.synced[name] = _survivor(version[name], random)
    return folder


def _surviving_data(file, random):
    if not random or file.data == file.synced:
        return file.synced
    if not file.data.startswith(file.synced):
        return random.choice([file.data, file.synced])
    tail = bytearray(file.data[len(file.synced) :])
    if random.random() < 0.7:
        del tail[random.randint(0, len(tail)) :]
    if random.random() < 0.3:  # Pages reach the disk in any order.
        start = random.randint(0, len(tail))
        tail[start : start + 40] = bytes(len(tail[start : start + 40]))
    return file.synced + tail
