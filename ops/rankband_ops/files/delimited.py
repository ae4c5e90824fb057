"""CSV and TSV."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TextIO

from rankband.errors import InvalidArgument
from rankband_ops.files.formulas import guard, unguard
from rankband_ops.files.table import Rows, fold, require_column

HEADER_LINES = 100  # How far down the header may be.

_SEPARATORS = ",;\t|"


class _Header(NamedTuple):
    names: list[str]
    separator: str
    last_line: int


def read(lines: Iterator[str], columns: Sequence[str]) -> Rows:
    """Every cell is text, without the spaces around it."""
    head = list(itertools.islice(lines, HEADER_LINES))
    header = _find_header(head, columns)
    places = [require_column(header.names, column) for column in columns]
    width = 0
    for number, cells in _split(itertools.chain(head[header.last_line :], lines), header):
        if isinstance(cells, InvalidArgument):
            yield number, cells
        elif "".join(cells).strip():
            width = width or _width(header.names, cells)
            if len(cells) == width:
                yield number, [unguard(cells[place].strip()) for place in places]
            else:
                hint = f"; quote a cell that holds {header.separator!r}" * (len(cells) > width)
                yield number, InvalidArgument(f"expected {width} cells, found {len(cells)}{hint}")


def write(text: TextIO, separator: str, rows: Iterable[Sequence[object]]) -> None:
    """Writes rows whose second cell is a player: the only one that is not ours."""
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerows((rank, guard(str(player)), *rest) for rank, player, *rest in rows)


def _find_header(head: list[str], columns: Sequence[str]) -> _Header:
    """The first row that names the most of the columns, with whichever separator."""
    wanted = set(map(fold, columns))
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for names in reader:
                candidates.append(_Header(names, separator, reader.line_num))

    def fit(header: _Header) -> tuple[int, bool, int]:
        names = set(map(fold, header.names)) - {""}
        return len(wanted & names), len(names) > 1, -header.last_line

    return max(candidates, key=fit, default=_Header([], ",", 0))


def _split(
    lines: Iterator[str], header: _Header
) -> Iterator[tuple[int, list[str] | InvalidArgument]]:
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    while True:
        lines_read = reader.line_num
        number = header.last_line + lines_read + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if reader.line_num > lines_read + 1:
                # Skipping this row would silently drop all those that it swallowed.
                raise InvalidArgument(f"row {number}: a quote is never closed") from None
            yield number, InvalidArgument(f"cannot be split into cells: {error}")


def _width(names: list[str], first_row: list[str]) -> int:
    """How many cells each row has. Some programs end only the header, or only rows, with a ','."""
    named = max(place for place, name in enumerate(names, 1) if name.strip())
    fits = len(first_row) >= named and not "".join(first_row[named:]).strip()
    return len(first_row) if fits else len(names)
