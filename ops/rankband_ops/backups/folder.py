"""A backup's files, in a folder or on S3. Every call blocks."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self, TypedDict

import pyarrow as pa
import pyarrow.parquet as pq

from rankband.errors import Conflict, Error, InvalidArgument, NotFound
from rankband.model.checks import converted
from rankband.transport import Keys
from rankband_node.archives.columns import from_binary, to_binary
from rankband_node.archives.store import ArchiveStore
from rankband_node.backups.rows import table_named
from rankband_node.backups.saved_catalog import SavedCatalog
from rankband_node.backups.service import check_name
from rankband_node.ledger.rows import Table
from rankband_node.storage.disk import Damaged

FORMAT = 2
FOLLOW = "follow.json"  # Marks the folder of a continuous backup.

_MANIFEST = "manifest.json"
_CONTENTS = "contents.json"
_LEDGER = "ledger/"
_ARCHIVES = "archives/"
_ROW = "row"

_ID = re.compile(r"[0-9a-f]{16}")
_ROWS_NAME = re.compile(_LEDGER + r"[0-9]+/([a-z-]+)-[0-9]+\.parquet")


@dataclass(frozen=True)
class File:
    name: str  # Below the folder that is named for the backup's id.
    sha256: str
    size: int
    rows: int = 0  # Of the ledger.

    @property
    def table(self) -> Table | None:
        """None for a file of an archive."""
        match = _ROWS_NAME.fullmatch(self.name)
        return table_named(match[1]) if match else None

    @property
    def name_in_archive(self) -> str:
        return self.name.removeprefix(_ARCHIVES)


class _Contents(TypedDict):
    id: str
    cluster: str
    cut: list[int]
    time_us: int
    files: list[File]


@dataclass(frozen=True)
class Contents:
    id: str
    cluster: str
    cut: Sequence[int]
    time_us: int  # No partition had assigned a later time.
    catalog: SavedCatalog
    files: Sequence[File] = ()

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def archive_files(self) -> list[File]:
        return [file for file in self.files if not file.table]

    def to_json(self) -> dict[str, Any]:
        place = {"id": self.id, "cluster": self.cluster, "cut": self.cut, "time_us": self.time_us}
        return {**place, **self.catalog.to_json(), "files": list(map(asdict, self.files))}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        found = converted(value, _Contents, "it")
        place = found["id"], found["cluster"], found["cut"], found["time_us"]
        contents = cls(*place, SavedCatalog.from_json(value), found["files"])
        for file in contents.archive_files:
            check_name(file.name_in_archive)
        return contents


def store_at(location: str) -> ArchiveStore:
    if os.path.isfile(location):
        raise InvalidArgument(f"{location} is a file, but a backup is a folder")
    try:
        return ArchiveStore(location)
    except InvalidArgument:
        raise InvalidArgument("a backup's place is a folder or s3://BUCKET/PREFIX") from None


class BackupFolder:
    """All but the manifest lies under the backup's id, so two writers never touch one file."""

    def __init__(self, location: str) -> None:
        self._store = store_at(location)
        self._location = location.rstrip("/")

    @property
    def is_sealed(self) -> bool:
        return _MANIFEST in self._store.names("")

    def check_empty(self) -> None:
        if found := self._store.names(""):
            unfinished = "an unfinished backup" if all(map(_ID.fullmatch, found)) else "other files"
            holds = "a backup" if _MANIFEST in found else unfinished
            holds = "a continuous backup; go on with it by --follow" if FOLLOW in found else holds
            raise Conflict(f"{self._location} is not empty: it holds {holds}")

    def _put(self, backup: str, name: str, data: bytes, rows: int = 0) -> File:
        self._store.put(f"{backup}/{name}", data)
        return File(name, hashlib.sha256(data).hexdigest(), len(data), rows)

    def put_rows(
        self, backup: str, partition: int, table: Table, number: int, pieces: Sequence[Keys]
    ) -> File:
        buffer = pa.BufferOutputStream()
        encodings: Any = {_ROW: "DELTA_BYTE_ARRAY"}
        with pq.ParquetWriter(
            buffer,
            pa.schema([(_ROW, pa.binary())]),
            compression="zstd",
            use_dictionary=False,
            column_encoding=encodings,
            write_statistics=False,
        ) as parquet:
            for rows in pieces:
                parquet.write_table(pa.table({_ROW: to_binary(rows)}))
        name = f"{_LEDGER}{partition}/{table}-{number:05d}.parquet"
        return self._put(backup, name, buffer.getvalue().to_pybytes(), sum(map(len, pieces)))

    def put_archive_file(self, backup: str, name: str, data: bytes) -> File:
        return self._put(backup, _ARCHIVES + name, data)

    def seal(self, contents: Contents) -> None:
        """The manifest comes last, and says that the backup is whole."""
        listing = self._put(contents.id, _CONTENTS, json.dumps(contents.to_json()).encode())
        if self.is_sealed:
            raise Conflict(f"another backup has been written to {self._location} meanwhile")
        manifest = {"format": FORMAT, "id": contents.id, "sha256": listing.sha256}
        self._store.put(_MANIFEST, json.dumps(manifest).encode())

    def unseal(self) -> None:
        """Before a removal, which might be cut short and leave what looks like a whole backup."""
        if self.is_sealed:
            self._store.remove_file(_MANIFEST)

    def discard(self, backup: str) -> None:
        """Unless it was sealed after all."""
        if not self.is_sealed or self._manifest()[0] != backup:
            self._store.remove(backup)

    def contents(self) -> Contents:
        backup, sha256 = self._manifest()
        data = self.read(backup, File(_CONTENTS, sha256, 0))
        try:
            return Contents.from_json(json.loads(data))
        except (ValueError, RecursionError, InvalidArgument) as error:
            raise self._damaged(f"{backup}/{_CONTENTS}", str(error)) from None

    def _manifest(self) -> tuple[str, str]:
        if _MANIFEST not in (found := self._store.names("")):
            if any(map(_ID.fullmatch, found)):
                raise Damaged(
                    f"the backup in {self._location} is incomplete: it has no {_MANIFEST}"
                )
            raise NotFound(f"there is no backup in {self._location}")
        try:
            manifest = json.loads(self._read(_MANIFEST))
            if (format_ := manifest["format"]) > FORMAT:
                raise Error(
                    f"the backup in {self._location} has format {format_}; "
                    f"this release reads up to {FORMAT}"
                )
            if format_ in range(1, FORMAT + 1) and _ID.fullmatch(manifest["id"]):
                return manifest["id"], manifest["sha256"]
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        raise self._damaged(_MANIFEST, "it is not a backup's manifest")

    def _read(self, name: str) -> bytes:
        with self._store.open(name) as source:
            return source.read()

    def read(self, backup: str, file: File) -> bytes:
        data = self._read(f"{backup}/{file.name}")
        if hashlib.sha256(data).hexdigest() != file.sha256:
            raise self._damaged(f"{backup}/{file.name}", "its checksum does not match")
        return data

    def read_rows(self, backup: str, file: File) -> list[Keys]:
        data = self.read(backup, file)
        with self._store.using(f"{backup}/{file.name}"):
            parquet = pq.ParquetFile(pa.BufferReader(data))
            groups = range(parquet.num_row_groups)
            return [from_binary(parquet.read_row_group(n, use_threads=False)[_ROW]) for n in groups]

    def _damaged(self, name: str, why: str) -> Damaged:
        return Damaged(f"{self._location}/{name} is damaged: {why}")
