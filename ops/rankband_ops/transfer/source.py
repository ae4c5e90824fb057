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
from typing import TYPE_CHECKING, Literal, Self, TextIO

from rankband.errors import InvalidArgument, quoted
from rankband_coordinator.metadata.import_records import Fingerprint
from rankband_ops.transfer import delimited, json_objects
from rankband_ops.transfer.table import BadRow, Block, Columns, fold, short_id, short_name

if TYPE_CHECKING:
    from rankband_ops.transfer.workbooks import Workbook

Kind = Literal["csv", "tsv", "json", "jsonl", "parquet", "workbook"]

_KINDS: dict[str, Kind] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "workbook",
    ".ods": "workbook",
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
        if kind is None or (kind in ("parquet", "workbook") and gzipped):
            raise InvalidArgument(
                f"cannot tell the format of {quoted(path.name)}: the name must end in .csv, .tsv, "
                ".json or .jsonl, with or without .gz, or in .parquet, .xlsx or .ods"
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

    def __init__(self, path: Path, encoding: str = "utf-8", sheet: str | None = None) -> None:
        self._path = path
        self._encoding = encoding
        self._name = quoted(path.name)
        self._format = Format.of(path)
        self._version = self._current_version()
        self._workbook: Workbook | None = None
        self._sheet = ""  # The one that the rows come from.
        if self._format.kind == "workbook":
            from rankband_ops.transfer import workbooks

            with self._explained():
                self._workbook = workbooks.Workbook(path, sheet)
        elif sheet is not None:
            raise InvalidArgument(f"--sheet is for .xlsx and .ods files, not for {self._name}")

    def blocks(self, columns: Sequence[str], *, others_after: int | None = None) -> Iterator[Block]:
        """The rows that are not empty. Those of a text file are numbered by their line."""
        with self._explained():
            if self._workbook:
                self._sheet = self._workbook.sheet_with(columns)
                yield from self._workbook.read(columns, others_after)
            elif self._format.kind == "parquet":
                from rankband_ops.transfer import parquet  # Loading pyarrow takes a while.

                yield from parquet.read(self._path, columns, others_after)
            elif self._format.kind in ("json", "jsonl"):
                yield from self._objects(columns, others_after)
            else:
                yield from delimited.read(self._chunks(), columns, others_after)

    def describe(self, row: BadRow) -> str:
        column = "" if row.column is None else f", column {quoted(row.column)}"
        return f"row {row.number}{column}: {row.error}"

    def fingerprint(self, columns: Columns) -> Fingerprint:
        """Other columns of the same file are other results. Another sheet is another file."""
        with self._explained(), self._path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest() + self._sheet.encode()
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

    def _objects(self, columns: Sequence[str], others_after: int | None) -> Iterator[Block]:
        if self._format.kind == "json":
            with self._open() as text:
                if (document := json_objects.Document(text, LINE_CHARACTERS)).is_array():
                    yield from json_objects.read(document.items(), columns, others_after)
                    return
        lines = json_objects.lines(self._chunks())
        advice = "; JSON Lines has a whole one on each line"
        yield from json_objects.read(lines, columns, others_after, advice)

    def _open(self) -> TextIO:
        try:
            return self._format.open_text(self._path, "rt", self._encoding)
        except LookupError:
            raise InvalidArgument(f"unknown --encoding {quoted(self._encoding)}") from None

    def _chunks(self) -> Iterator[list[str]]:
        """The lines, many at a time."""
        lines_read = 0
        with self._open() as text:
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
