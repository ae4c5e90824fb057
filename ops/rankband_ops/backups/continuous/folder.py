"""The files of a continuous backup, in a folder or on S3. Every call blocks.

A *generation* is a stretch of the logs that has no gap. Its log files are numbered from 1, and
each of its bases is named for the first log file that it needs.
"""

import contextlib
import hashlib
import json
import math
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TypedDict

import pyarrow as pa
from google.protobuf.message import DecodeError

from rankband.errors import Conflict, Error, InvalidArgument
from rankband.model.checks import converted
from rankband_node.storage.disk import Damaged
from rankband_ops.backups.folder import FOLLOW, BackupFolder, store_at
from rankband_protos.internal.backup_pb2 import LogFile

FORMAT = 1

_GROUP = 1_000  # Log files in one folder.
_NUMBERED = re.compile(r"([0-9]{10})(\.log|\.erased)?")
_TITLE = re.compile(rb"rankband (?:log|erased) ([0-9]{1,9}) ([0-9a-f]{64})")


class _Marker(TypedDict):
    format: int
    cluster: str
    follower: str


@dataclass(frozen=True)
class Erased:
    """A record of a log that erases a player."""

    player: str
    partition: int
    position: int
    is_last: bool  # It takes the last of the player's rows.


class ContinuousFolder:
    def __init__(self, location: str) -> None:
        self._store = store_at(location)
        self.location = location.rstrip("/")
        self._follower = secrets.token_hex(8)

    @property
    def exists(self) -> bool:
        return FOLLOW in self._store.names("")

    def claim(self, cluster: str) -> None:
        """Any earlier follower stops at its next write."""
        if not self.exists:
            if any(not name.endswith(".partial") for name in self._store.names("")):
                raise Conflict(f"{self.location} is not empty, and holds no continuous backup")
        elif self._marker()["cluster"] != cluster:
            raise Conflict(f"{self.location} holds the backup of another cluster; use a new place")
        marker = _Marker(format=FORMAT, cluster=cluster, follower=self._follower)
        self._store.put(FOLLOW, json.dumps(marker).encode())

    def _marker(self) -> _Marker:
        with self._store.open(FOLLOW) as source:
            data = source.read()
        try:
            self._check_format(FOLLOW, (value := json.loads(data))["format"])
            marker: _Marker = converted(value, _Marker, "it")
        except (ValueError, KeyError, TypeError, RecursionError, InvalidArgument):
            raise self._damaged(FOLLOW, "it is not what rankband writes there") from None
        return marker

    def generations(self) -> list["Generation"]:
        """The oldest first."""
        self._marker()
        return [Generation(self, number) for number in self.numbers("")]

    def numbers(self, folder: str) -> list[int]:
        matches = map(_NUMBERED.fullmatch, self._store.names(folder))
        return [int(match[1]) for match in matches if match]

    def write(self, name: str, data: bytes) -> None:
        if self._marker()["follower"] != self._follower:
            raise Conflict(f"another `backup --follow` has taken over {self.location}")
        buffer = pa.BufferOutputStream()
        with pa.CompressedOutputStream(buffer, "zstd") as packing:
            packing.write(data)
        body = buffer.getvalue().to_pybytes()
        title = f"rankband {name.rpartition('.')[2]} {FORMAT} {hashlib.sha256(body).hexdigest()}\n"
        self._store.put(name, title.encode() + body)

    def read(self, name: str) -> bytes:
        with self._store.open(name) as source:
            first_line, _, body = source.read().partition(b"\n")
        if title := _TITLE.fullmatch(first_line):
            self._check_format(name, int(title[1]))
        if not title or title[2].decode() != hashlib.sha256(body).hexdigest():
            raise self._damaged(name, "its checksum does not match")
        with self._store.using(name):
            return pa.CompressedInputStream(pa.BufferReader(body), "zstd").read()

    def remove(self, name: str) -> None:
        (self._store.remove_file if "." in name else self._store.remove)(name)

    def _check_format(self, name: str, found: int) -> None:
        if found > FORMAT:
            raise Error(
                f"{self.location}/{name} has format {found}; this release reads up to {FORMAT}"
            )

    def _damaged(self, name: str, why: str) -> Damaged:
        return Damaged(f"{self.location}/{name} is damaged: {why}")


@dataclass(frozen=True)
class Base:
    first_log: int
    folder: BackupFolder
    time_us: int


@dataclass(frozen=True)
class Generation:
    root: ContinuousFolder
    number: int

    @property
    def _name(self) -> str:
        return f"{self.number:010d}"

    def _log_name(self, number: int) -> str:
        return f"{self._name}/logs/{number // _GROUP:010d}/{number:010d}.log"

    def _erased_name(self, number: int) -> str:
        return f"{self._name}/erased/{number:010d}.erased"

    def _base_name(self, first_log: int) -> str:
        return f"{self._name}/bases/{first_log:010d}"

    def base_folder(self, first_log: int) -> BackupFolder:
        return BackupFolder(f"{self.root.location}/{self._base_name(first_log)}")

    def bases(self, *, skips_damaged: bool = False) -> list[Base]:
        """Those that are whole, the oldest first. An earlier one can stand in for a damaged one."""
        found = []
        for number in self.root.numbers(f"{self._name}/bases"):
            with contextlib.suppress(*[Damaged] * skips_damaged):
                if (folder := self.base_folder(number)).is_sealed:
                    found.append(Base(number, folder, folder.contents().time_us))
        return found

    def _remove_bases_before(self, first_log: float) -> None:
        for number in (n for n in self.root.numbers(f"{self._name}/bases") if n < first_log):
            self.base_folder(number).unseal()
            self.root.remove(self._base_name(number))

    def remove_unfinished_bases(self) -> None:
        for number in self.root.numbers(f"{self._name}/bases"):
            if not self.base_folder(number).is_sealed:
                self.root.remove(self._base_name(number))

    def last_log(self) -> int:
        """0 if there is none."""
        for group in reversed(self.root.numbers(f"{self._name}/logs")):
            if numbers := self.root.numbers(f"{self._name}/logs/{group:010d}"):
                return numbers[-1]
        return 0

    def put_log(self, number: int, file: LogFile, erased: Sequence[Erased]) -> None:
        if erased:
            listed = json.dumps(list(map(asdict, erased)))
            self.root.write(self._erased_name(number), listed.encode())
        self.root.write(self._log_name(number), file.SerializeToString())

    def log(self, number: int) -> LogFile:
        try:
            return LogFile.FromString(self.root.read(name := self._log_name(number)))
        except DecodeError:
            raise Damaged(f"{self.root.location}/{name} is no log of a backup") from None

    def erasures(self, first_log: int = 0) -> Iterator[Erased]:
        """They are listed apart, as a restore needs even those that came long after its moment."""
        for number in self.root.numbers(f"{self._name}/erased"):
            if number >= first_log:
                listed = json.loads(self.root.read(self._erased_name(number)))
                yield from converted(listed, list[Erased], "a list of erasures")

    def remove_before(self, first_log: int) -> None:
        """Bases go first, so that none is left without its logs."""
        root, logs = self.root, f"{self._name}/logs"
        self._remove_bases_before(first_log)
        for group in (n for n in root.numbers(logs) if n < first_log // _GROUP):
            root.remove(f"{logs}/{group:010d}")
        for number in root.numbers(f"{logs}/{first_log // _GROUP:010d}"):
            if number < first_log:
                root.remove(self._log_name(number))
        for number in (n for n in root.numbers(f"{self._name}/erased") if n < first_log):
            root.remove(self._erased_name(number))

    def remove(self) -> None:
        self._remove_bases_before(math.inf)
        self.root.remove(self._name)
