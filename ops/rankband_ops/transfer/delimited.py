"""CSV and TSV."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import NamedTuple, Self, TextIO

from rankband.errors import InvalidArgument
from rankband_ops.transfer.table import (
    HEADER_ROWS,
    BadRow,
    Block,
    header_fit,
    other_places,
    require_column,
)

# A spreadsheet that expects another separator starts a cell after a comma or a semicolon.
_CELL_START = r"(^|[,;])"
_FORMULA_AHEAD = r"""(?=['"\s]*[-=+@\uff0d\uff1d\uff0b\uff20])"""
_BARE = re.compile(_CELL_START + _FORMULA_AHEAD)
_GUARDED = re.compile(_CELL_START + "'" + _FORMULA_AHEAD)
_SEPARATORS = ",;\t|"


def guard(text: str) -> str:
    """The cell for this text. An apostrophe keeps a spreadsheet from running or trimming it.

    Text that already looks guarded is guarded once more, so `unguard` always gives it back.

    >>> guard("=1+1"), guard("ana "), guard("'t Hart")
    ("'=1+1", "'ana '", "'t Hart")
    """
    if _BARE.search(text):
        text = _BARE.sub(r"\1'", text)
    return f"'{text}'" if _is_padded(text) else text


def unguard(cell: str) -> str:
    if "'" not in cell:
        return cell
    if cell[0] == cell[-1] == "'" and _is_padded(cell):
        cell = cell[1:-1]
    return _GUARDED.sub(r"\1", cell)


def _is_padded(text: str) -> bool:
    core = text.strip("'")
    return core != core.strip()


class _Header(NamedTuple):
    names: list[str]
    separator: str
    last_line: int


class _Lines:
    """The lines of a file, to be taken a chunk at a time or one by one."""

    def __init__(self, chunks: Iterator[list[str]]) -> None:
        self._chunks = chunks
        self._waiting: deque[str] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if not self._waiting:
            self._waiting.extend(next(self._chunks))
        return self._waiting.popleft()

    def take_chunk(self) -> list[str]:
        chunk = list(self._waiting) or next(self._chunks, [])
        self._waiting.clear()
        return chunk

    def put_back(self, lines: list[str]) -> None:
        self._waiting.extendleft(reversed(lines))


def read(
    chunks: Iterator[list[str]], columns: Sequence[str], others_after: int | None
) -> Iterator[Block]:
    """Every cell is text, without the spaces around it."""
    lines = _Lines(chunks)
    head = list(itertools.islice(lines, HEADER_ROWS))
    header = _find_header(head, columns)
    lines.put_back(head[header.last_line :])
    places = [require_column(header.names, column) for column in columns]
    width = 0
    for block in _split(lines, header):
        (rows,) = block.columns
        if not all(map(str.strip, map("".join, rows))):
            filled = list(map(str.strip, map("".join, rows)))
            block.numbers = list(itertools.compress(block.numbers, filled))
            block.columns = [rows := list(itertools.compress(rows, filled))]
        if rows and not width:
            width = _width(header.names, rows[0])
        if set(map(len, rows)) != {width}:
            block.drop(list(_ragged(block.numbers, rows, width, header.separator)))
        others = map(itemgetter, other_places(width, places, others_after))
        block.others = [cell for other in others for cell in map(other, block.columns[0])]
        block.columns = [_column(block.columns[0], place) for place in places]
        yield block


def write(text: TextIO, separator: str, rows: Iterable[Sequence[object]]) -> None:
    """Writes the cells as they are. One that is not ours needs `guard`."""
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)


def _find_header(head: list[str], columns: Sequence[str]) -> _Header:
    """The first row that names the most of the columns, with whichever separator."""
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for names in reader:
                candidates.append(_Header(names, separator, reader.line_num))

    def fit(header: _Header) -> tuple[int, bool, int]:
        return *header_fit(header.names, columns), -header.last_line

    return max(candidates, key=fit, default=_Header([], ",", 0))


def _split(lines: _Lines, header: _Header) -> Iterator[Block]:
    """Blocks with one column, which holds each row's list of cells."""
    split = partial(csv.reader, delimiter=header.separator, skipinitialspace=True, strict=True)
    first = header.last_line + 1
    while chunk := lines.take_chunk():
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows = list(split(chunk))
        if len(rows) == len(chunk):
            yield Block(range(first, first + len(chunk)), [rows])
            first += len(chunk)
            continue
        # Some row is malformed, or has several lines and may go on in the next chunk.
        reader, numbers, rows, bad = split(itertools.chain(chunk, lines)), [], [], []
        while (lines_read := reader.line_num) < len(chunk):
            number = first + lines_read
            try:
                rows.append(next(reader))
                numbers.append(number)
            except csv.Error as error:
                if reader.line_num > lines_read + 1:
                    # Skipping this row would silently drop all those that it swallowed.
                    raise InvalidArgument(f"row {number}: a quote is never closed") from None
                bad.append(BadRow(number, InvalidArgument(f"cannot be split into cells: {error}")))
        yield Block(numbers, [rows], bad)
        first += reader.line_num


def _ragged(
    numbers: Sequence[int], rows: Sequence[list[str]], width: int, separator: str
) -> Iterator[BadRow]:
    for number, found in zip(numbers, map(len, rows), strict=True):
        if found != width:
            hint = f"; quote a cell that holds {separator!r}" * (found > width)
            yield BadRow(number, InvalidArgument(f"expected {width} cells, found {found}{hint}"))


def _column(rows: Sequence[list[str]], place: int) -> list[str]:
    cells = list(map(str.strip, map(itemgetter(place), rows)))
    return list(map(unguard, cells)) if "'" in "".join(cells) else cells


def _width(names: list[str], first_row: list[str]) -> int:
    """How many cells each row has. Some programs end only the header, or only rows, with a ','."""
    named = max(place for place, name in enumerate(names, 1) if name.strip())
    fits = len(first_row) >= named and not "".join(first_row[named:]).strip()
    return len(first_row) if fits else len(names)
