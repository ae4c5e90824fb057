"""Small files that are replaced whole: a line with kind, format and checksum, and then JSON."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from rankband_node.storage.disk import Damaged, Disk, NewerFormat, write_whole

_FORMAT = 1


def write_document(disk: Disk, path: Path, kind: str, value: object) -> None:
    body = json.dumps(value, indent=1).encode() + b"\n"
    write_whole(disk, path, f"rankband {kind} {_FORMAT} {zlib.crc32(body):08x}\n".encode() + body)


def read_document(disk: Disk, path: Path, kind: str) -> Any:
    """The value, or None if there is no such file."""
    try:
        first_line, _, body = disk.read(path).partition(b"\n")
    except FileNotFoundError:
        return None
    header = re.fullmatch(rb"rankband %s ([0-9]{1,9}) (.*)" % kind.encode(), first_line)
    if header and int(header[1]) > _FORMAT:
        raise NewerFormat(path, int(header[1]), _FORMAT)
    if not header or header[2] != b"%08x" % zlib.crc32(body):
        raise Damaged(f"{path} is damaged: its checksum does not match")
    return json.loads(body)
