"""An export: a whole board at one cut, in a file that is either complete or not there."""

import os
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rankband.errors import Error, quoted
from rankband.model.definition import Definition
from rankband.model.scores import format_score
from rankband.results import Entry, Page
from rankband_ops.transfer import delimited, json_lines
from rankband_ops.transfer.progress import Progress
from rankband_ops.transfer.source import Format


async def export_pages(
    pages: AsyncIterator[Page], definition: Definition, path: Path, progress: Progress
) -> int:
    """Returns the number of entries."""
    format = Format.of(path)
    entries = 0
    try:
        with _replacing(path) as temporary, _writer(temporary, format, definition) as write:
            async for page in pages:
                write(page)
                entries += len(page)
                progress("Exporting", entries, page.total)
    except OSError as error:
        raise Error(f"cannot write {quoted(str(path))}: {error.strerror or error}") from None
    return entries


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    # The file keeps its name inside a folder of its own, as gzip records the name.
    folder = path.with_name(f".rankband-{secrets.token_hex(4)}.partial")
    temporary = folder / path.name
    folder.mkdir()
    try:
        yield temporary
        _sync(temporary)
        temporary.replace(path)
        _sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)
        folder.rmdir()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _writer(path: Path, format: Format, definition: Definition) -> Iterator[Callable[[Page], None]]:
    subscores = [f"subscore_{number + 1}" for number in range(len(definition.subscores))]
    names = ["rank", "player", "score", *subscores, "at"]
    if format.kind == "parquet":
        from rankband_ops.transfer import parquet  # Loading pyarrow takes a while.

        with parquet.writer(path, names, definition) as write:
            yield write
        return
    with format.open_text(path, "wt", "utf-8") as text:
        if format.kind == "jsonl":
            yield lambda page: json_lines.write(text, names, map(_as_text, page))
        else:
            separator = "," if format.kind == "csv" else "\t"
            delimited.write(text, separator, [names])
            yield lambda page: delimited.write(text, separator, map(_as_text, page))


def _as_text(entry: Entry) -> tuple[object, ...]:
    """Scores are text even in JSON, as JavaScript rounds numbers above 2^53."""
    at = entry.at.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return entry.rank, entry.player, format_score(entry.score), *map(str, entry.subscores), at
