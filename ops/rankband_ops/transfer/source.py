"""A file to import."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Literal, Self, TextIO

from rankband.errors import InvalidArgument, quoted
from rankband_coordinator.metadata.import_records import Fingerprint
from rankband_ops.transfer import delimited, json_lines
from rankband_ops.transfer.table import BadRow, Block, Columns, fold, short_id, short_name

Kind = Literal["csv", "tsv", "jsonl", "parquet"]

_KINDS: dict[str, Kind] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
LINE_CHARACTERS = 2**20
CHUNK_CHARACTERS = 2**15


@dataclass(frozen=True)
class Format:
    kind: Kind
    gzipped: bool

    @classmethod
    def of(cls, path: Path) -> Self:
        if path.parts[:1] in [("redis:",), ("rediss:",)]:  # Not shown: it may hold a password.
            raise InvalidArgument("that is a URL, not a file; see `rankband import-redis --help`")
        name = path.name.lower()
        kind, gzipped = _KINDS.get(Path(name.removesuffix(".gz")).suffix), name.endswith(".gz")
        if kind is None or (kind == "parquet" and gzipped):
            raise InvalidArgument(
                f"cannot tell the format of {quoted(path.name)}: the name must end in .csv, .tsv "
                "or .jsonl, with or without .gz, or in .parquet"
            )
        return cls(kind, gzipped)

    def open_text(self, path: Path, mode: Literal["rt", "wt"], encoding: str) -> TextIO:
        if self.gzipped:
            return gzip.open(path, mode, compresslevel=6, encoding=encoding, newline="")
        return path.open(mode, encoding=encoding, newline="")


class FileSource:
    imported_before = "this file was imported before, with other options"
    copy_advice = (
        "import only the new rows, or pass --again to count every row. To import a file as it "
        "grows, pass --match-id COLUMN from its first import on"
    )
    has_own_times = True

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self._path = path
        self._encoding = encoding
        self._name = quoted(path.name)
        self._format = Format.of(path)
        self._version = self._current_version()

    def blocks(self, columns: Sequence[str], *, with_others: bool = False) -> Iterator[Block]:
        """The rows that are not empty. Those of a text file are numbered by their line."""
        with self._explained():
            if self._format.kind == "parquet":
                from rankband_ops.transfer import parquet  # Loading pyarrow takes a while.

                yield from parquet.read(self._path, columns, with_others)
            elif self._format.kind == "jsonl":
                yield from json_lines.read(self._chunks(), columns, with_others)
            else:
                yield from delimited.read(self._chunks(), columns, with_others)

    def describe(self, row: BadRow) -> str:
        column = "" if row.column is None else f", column {quoted(row.column)}"
        return f"row {row.number}{column}: {row.error}"

    def fingerprint(self, columns: Columns) -> Fingerprint:
        """Other columns of the same file are other results."""
        with self._explained(), self._path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        file_id = short_id(digest + ascii((fold(columns.player), fold(columns.score))).encode())
        has_ids = columns.match_id is not None
        return Fingerprint(short_name(self._path.name), file_id, short_id(digest), has_ids)

    def match_ids(self, import_id: str, numbers: Sequence[int]) -> Sequence[str]:
        return [f"{import_id}:{number}" for number in numbers]

    def require_unchanged(self) -> None:
        if self._current_version() != self._version:
            raise InvalidArgument(f"{self._name} is still being written; import it when it is done")

    def _current_version(self) -> tuple[int, int]:
        with self._explained():
            status = self._path.stat()
        if not S_ISREG(status.st_mode):
            raise InvalidArgument(f"{self._name} must be a regular file, as it is read twice")
        return status.st_size, status.st_mtime_ns

    def _chunks(self) -> Iterator[list[str]]:
        """The lines, many at a time."""
        try:
            text = self._format.open_text(self._path, "rt", self._encoding)
        except LookupError:
            raise InvalidArgument(f"unknown --encoding {quoted(self._encoding)}") from None
        lines_read = 0
        with text:
            while chunk := text.read(CHUNK_CHARACTERS) + text.readline(LINE_CHARACTERS):
                lines = io.StringIO(chunk, newline="").readlines()
                lines_read += len(lines)
                if len(lines[-1]) >= LINE_CHARACTERS:
                    raise InvalidArgument(
                        f"row {lines_read} is too long: the limit is {LINE_CHARACTERS:,} characters"
                    )
                if "\ufeff" in chunk:
                    # Files that were joined end to end have a byte order mark at each seam.
                    lines = [line.removeprefix("\ufeff") for line in lines]
                yield lines

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InvalidArgument(
                f"{self._name} is not {self._encoding} text; name its encoding with --encoding, "
                "such as cp1252 or utf-16"
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or quoted(str(error))
            raise InvalidArgument(f"cannot read {self._name}: {reason}") from None
