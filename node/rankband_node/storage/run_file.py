"""A run in a file: its keys as NumPy holds them, and a footer. It is read by mapping it."""

import struct
import zlib
from pathlib import Path

import numpy as np

from rankband.transport import Keys
from rankband_node.storage.disk import Damaged, Disk, NewerFormat
from rankband_node.storage.sorted_set import Run

SUFFIX = ".run"

_MAGIC = b"rbandrun"
_FORMAT = 1
_FOOTER = struct.Struct(">QII8s")  # The number of keys, their width, format, magic.
_CHECKSUM_BYTES = 4  # Of the whole file before it, so that damage cannot pass for a newer format.
_WRITE_BYTES = 4 * 2**20


class RunFileBuilder:
    """The file is not synced: that is left to the snapshot that first names it."""

    def __init__(self, disk: Disk, path: Path) -> None:
        self._disk = disk
        self._path = path
        self._file = disk.open(path)
        self._open = True
        self._count = self._width = self._checksum = 0

    def add(self, keys: Keys) -> None:
        self._count += len(keys)
        self._width = keys.itemsize
        step = _WRITE_BYTES // keys.itemsize
        for start in range(0, len(keys), step):
            data = keys[start : start + step].tobytes()
            self._checksum = zlib.crc32(data, self._checksum)
            self._file.append(data)

    def finish(self, removed: bool) -> Run:
        footer = _FOOTER.pack(self._count, self._width, _FORMAT, _MAGIC)
        self._file.append(footer + zlib.crc32(footer, self._checksum).to_bytes(_CHECKSUM_BYTES))
        self._close()
        keys = np.frombuffer(self._disk.map(self._path), f"S{self._width}", self._count)
        return Run(keys, removed, self._path.name)

    def discard(self) -> None:
        self._close()
        self._disk.remove(self._path)

    def _close(self) -> None:
        if self._open:
            self._open = False
            self._file.close()


def open_run(disk: Disk, path: Path, removed: bool) -> Run:
    """Checks the whole file, by reading it so that a cold run does not become resident."""
    try:
        mapped = disk.map(path)
    except FileNotFoundError:
        raise Damaged(f"{path} is missing") from None
    size, checksum = len(mapped) - _CHECKSUM_BYTES, 0
    for offset in range(0, size, _WRITE_BYTES):
        checksum = zlib.crc32(disk.read(path, offset, min(_WRITE_BYTES, size - offset)), checksum)
    if size <= _FOOTER.size or mapped[size:] != checksum.to_bytes(_CHECKSUM_BYTES):
        raise Damaged(f"{path} is damaged: its checksum does not match")
    count, width, found_format, magic = _FOOTER.unpack_from(mapped, size - _FOOTER.size)
    if found_format > _FORMAT:
        raise NewerFormat(path, found_format, _FORMAT)
    if magic != _MAGIC or not count or not width or count * width != size - _FOOTER.size:
        raise Damaged(f"{path} is damaged: its footer does not describe it")
    return Run(np.frombuffer(mapped, f"S{width}", count), removed, path.name)
