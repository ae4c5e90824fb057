"""A program that turns a workbook into plain values. `workbooks.py` runs it.

Calamine holds every cell between a sheet's corners, so a file of 5 KB can ask for gigabytes, and it
aborts the process that runs out. In a process of its own, a limit on memory makes that an error.
"""

import itertools
import pickle
import re
import resource
import sys
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, CellError

MOST_CELLS = 5_000_000  # Of a sheet, between its first and last row and column.
MEMORY_BYTES = 2**30
PROCESSOR_SECONDS = 120
EXACT_DIGITS = 15  # A spreadsheet rounds a longer number.
# Exit statuses. After the first, the output is the reason.
UNREADABLE = 3
TOO_LARGE = 4

# The number of each row that is not empty, and its cells. An error such as #N/A is a ValueError.
Rows = list[tuple[int, list[object]]]
# Each sheet's rows, pickled a block at a time. None if the sheet was not asked for.
Sheets = dict[str, list[bytes] | None]

_BLOCK_ROWS = 1_000
_DAY_ZERO = datetime.fromisoformat("1899-12-31")
_LAST_CLOCK_DAY = date(1900, 2, 28)  # Spreadsheets count a day after it that never was.
_ISO_DURATION = re.compile(
    r"(-?)P(?:([0-9]{1,6})D)?T(?=[0-9])(?:([0-9]{1,9})H)?(?:([0-9]{1,9})M)?"
    r"(?:([0-9]{1,12}(?:\.[0-9]+)?)S)?"
)


def load(path: Path, only: str | None) -> Sheets:
    """With `only`, no sheet is read but one of that name, in any case."""
    folded = (only or "").casefold()
    with CalamineWorkbook.from_path(path) as workbook:
        sheets: Sheets = dict.fromkeys(workbook.sheet_names)
        for name in sheets:
            if only in (None, name) or (only not in sheets and name.casefold() == folded):
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                sheets[name] = list(_blocks(sheet, is_ods=path.suffix.lower() == ".ods"))
        return sheets


def _blocks(sheet: CalamineSheet, is_ods: bool) -> Iterator[bytes]:
    if sheet.height * sheet.width > MOST_CELLS:
        raise MemoryError
    if not sheet.height:
        return
    found: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    rows = (
        (number, [_plain(cell, is_ods) for cell in cells])
        for number, cells in enumerate(found, 1)
        if any(not isinstance(cell, str) or cell.strip() for cell in cells)
    )
    while block := list(itertools.islice(rows, _BLOCK_ROWS)):
        yield pickle.dumps(block)


def _plain(cell: object, is_ods: bool) -> object:
    """A whole number is an int, a length of time its seconds, and a date text."""
    match cell:
        case float():
            return int(cell) if cell.is_integer() and abs(cell) < 10**EXACT_DIGITS else cell
        case str():
            # Calamine leaves a time as the file has it unless it is a time of day.
            found = _ISO_DURATION.fullmatch(cell) if is_ods else None
            return _iso_seconds(found) if found else cell
        case bool():
            return str(cell).upper()
        case timedelta():
            return _seconds(cell)
        case time():
            return _seconds(datetime.combine(_DAY_ZERO, cell) - _DAY_ZERO)
        case date():
            at = datetime.fromisoformat(cell.isoformat())
            # Formatted as h:mm:ss, a time of 24 hours or more is a date early in 1900.
            is_clock = _DAY_ZERO.date() <= at.date() <= _LAST_CLOCK_DAY
            return _seconds(at - _DAY_ZERO) if is_clock else cell.isoformat()
        case CellError():
            return ValueError(cell.value)
    return cell


def _iso_seconds(found: re.Match[str]) -> Decimal:
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    length = timedelta(days, seconds, minutes=minutes, hours=hours)
    return _seconds(-length if found[1] else length)


def _seconds(length: timedelta) -> Decimal:
    """To the millisecond: a spreadsheet stores a fraction of a day, whose last digits are noise."""
    return Decimal(round(length / timedelta(milliseconds=1))) / 1000


def _lower(limit: int, most: int) -> None:
    present, _ = resource.getrlimit(limit)
    if present == resource.RLIM_INFINITY or most < present:
        resource.setrlimit(limit, (most, most))


def main(path: str, only: str | None = None) -> int:
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_AS, MEMORY_BYTES)
    _lower(resource.RLIMIT_CPU, PROCESSOR_SECONDS)
    try:
        pickle.dump(load(Path(path), only), sys.stdout.buffer)
    except MemoryError:
        return TOO_LARGE
    except BaseException as error:  # A panic in Calamine is no `Exception`.
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        return TOO_LARGE if "limit exceeded" in str(error) else UNREADABLE
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
