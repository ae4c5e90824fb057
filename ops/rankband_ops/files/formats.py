"""A file's name says what is in it."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TextIO

from rankband.errors import InvalidArgument, quoted

Kind = Literal["csv", "tsv", "jsonl", "parquet"]

_KINDS: dict[str, Kind] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}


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
