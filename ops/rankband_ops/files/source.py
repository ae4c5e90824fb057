"""A file to import, which can be read as often as needed."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from stat import S_ISREG

from rankband.errors import InvalidArgument, quoted
from rankband_ops.files import delimited, json_lines
from rankband_ops.files.formats import Format
from rankband_ops.files.table import Rows

LINE_CHARACTERS = 2**20


class Source:
    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self._path = path
        self._encoding = encoding
        self._name = quoted(path.name)
        self._format = Format.of(path)
        self._version = self._current_version()

    def rows(self, columns: Sequence[str]) -> Rows:
        """The rows that are not empty. Those of a text file are numbered by their line."""
        with self._explained():
            if self._format.kind == "parquet":
                from rankband_ops.files import parquet  # Loading pyarrow takes a while.

                yield from parquet.read(self._path, columns)
            elif self._format.kind == "jsonl":
                yield from json_lines.read(self._lines(), columns)
            else:
                yield from delimited.read(self._lines(), columns)

    def digest(self) -> bytes:
        with self._explained(), self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def require_unchanged(self) -> None:
        if self._current_version() != self._version:
            raise InvalidArgument(f"{self._name} is still being written; import it when it is done")

    def _current_version(self) -> tuple[int, int]:
        with self._explained():
            status = self._path.stat()
        if not S_ISREG(status.st_mode):
            raise InvalidArgument(f"{self._name} must be a regular file, as it is read twice")
        return status.st_size, status.st_mtime_ns

    def _lines(self) -> Iterator[str]:
        try:
            text = self._format.open_text(self._path, "rt", self._encoding)
        except LookupError:
            raise InvalidArgument(f"unknown --encoding {quoted(self._encoding)}") from None
        with text:
            for number, line in enumerate(iter(partial(text.readline, LINE_CHARACTERS), ""), 1):
                if len(line) == LINE_CHARACTERS:
                    raise InvalidArgument(
                        f"row {number} is too long: the limit is {LINE_CHARACTERS:,} characters"
                    )
                # Files that were joined end to end have a byte order mark at each seam.
                yield line.removeprefix("\ufeff")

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
