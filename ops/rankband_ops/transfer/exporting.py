"""An export: a whole board at one cut, in a file that is either complete or not there."""

import os
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path

from rankband.errors import Error, InvalidArgument, quoted
from rankband.model.definition import Definition
from rankband.model.scores import Score, format_score
from rankband.results import Page
from rankband_ops.transfer import delimited, json_objects
from rankband_ops.transfer.progress import Progress
from rankband_ops.transfer.source import Format


async def export_pages(
    pages: AsyncIterator[Page],
    definition: Definition,
    path: Path,
    progress: Progress,
    *,
    with_names: bool = False,
) -> int:
    """Returns the number of entries."""
    format = Format.of(path)
    if format.kind == "workbook":
        raise InvalidArgument("export writes no workbooks; a spreadsheet opens a .csv file")
    entries = 0
    try:
        with (
            _replacing(path) as temporary,
            _writer(temporary, format, definition, with_names) as write,
        ):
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
def _writer(
    path: Path, format: Format, definition: Definition, with_names: bool
) -> Iterator[Callable[[Page], None]]:
    subscores = [f"subscore_{number + 1}" for number in range(len(definition.subscores))]
    names = ["rank", "player", *["name"] * with_names, "score", *subscores, "at"]
    rows = partial(_rows, with_names=with_names)
    if format.kind == "parquet":
        from rankband_ops.transfer import parquet  # Loading pyarrow takes a while.

        with parquet.writer(path, names, definition) as write:
            yield lambda page: write(rows(page))
        return
    # Scores are text even in JSON, as JavaScript rounds numbers above 2^53.
    rows = partial(rows, score=format_score, time=_format_time)
    with format.open_text(path, "wt", "utf-8") as text:
        if format.kind in ("json", "jsonl"):
            with json_objects.writer(text, names, as_array=format.kind == "json") as write:
                yield lambda page: write(rows(page))
        else:
            separator = "," if format.kind == "csv" else "\t"
            delimited.write(text, separator, [names])
            yield lambda page: delimited.write(text, separator, rows(page, text=delimited.guard))


def _unchanged(value: object) -> object:
    return value


def _rows(
    page: Page,
    with_names: bool,
    text: Callable[[str], object] = _unchanged,
    score: Callable[[Score], object] = _unchanged,
    time: Callable[[datetime], object] = _unchanged,
) -> Iterator[Sequence[object]]:
    """The last three arguments give the cell for each kind of value."""
    for entry in page:
        row = [entry.rank, text(entry.player)]
        if with_names:
            row.append(text(entry.profile.name) if entry.profile and entry.profile.name else None)
        yield [*row, score(entry.score), *map(score, entry.subscores), time(entry.at)]


def _format_time(at: datetime) -> str:
    return at.isoformat(timespec="microseconds").replace("+00:00", "Z")
