"""Small files that are replaced whole: a line with kind, format and checksum, and then JSON."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from rankband.errors import InvalidArgument
from rankband.model.checks import converted
from rankband_node.storage.disk import Damaged, Disk, NewerFormat, write_whole

_FORMATS = {"snapshot": 2}  # Every other kind of document has format 1.


def write_document(disk: Disk, path: Path, kind: str, value: object) -> None:
    body = json.dumps(value, indent=1).encode() + b"\n"
    title = f"rankband {kind} {_FORMATS.get(kind, 1)} ".encode()
    write_whole(disk, path, b"%b%08x\n%b" % (title, zlib.crc32(title + body), body))


def read_document(disk: Disk, path: Path, kind: str, shape: object = Any) -> Any:
    """The value, as `converted` makes it, or None if there is no such file."""
    try:
        first_line, _, body = disk.read(path).partition(b"\n")
    except FileNotFoundError:
        return None
    header = re.fullmatch(rb"(rankband %s ([0-9]{1,9}) )(.*)" % kind.encode(), first_line)
    if not header or header[3] != b"%08x" % zlib.crc32(header[1] + body):
        raise Damaged(f"{path} is damaged: its checksum does not match")
    if int(header[2]) > (known := _FORMATS.get(kind, 1)):
        raise NewerFormat(path, int(header[2]), known)
    try:
        return converted(json.loads(body), shape, f"the {kind}")
    except (ValueError, RecursionError, InvalidArgument) as error:
        raise Damaged(f"{path} is damaged: {error}") from None
