"""Excel and OpenDocument workbooks."""

import pickle
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rankband.errors import Error, InvalidArgument, quoted
from rankband_ops.transfer import sheet_loader
from rankband_ops.transfer.delimited import unguard
from rankband_ops.transfer.sheet_loader import Rows, Sheets
from rankband_ops.transfer.table import (
    HEADER_ROWS,
    BadRow,
    Block,
    header_fit,
    listed,
    other_places,
    require_column,
)

UNPACKED_BYTES = 256 * 2**20


class _Header(NamedTuple):
    sheet: str
    row: int
    names: list[str]


class Workbook:
    """Its cells are loaded once, and kept in memory."""

    def __init__(self, path: Path, sheet: str | None) -> None:
        self._name = quoted(path.name)
        self._check_size(path)
        sheets = self._load(path, sheet)
        self._sheets = {name: blocks for name, blocks in sheets.items() if blocks is not None}
        if sheet is not None and not self._sheets:
            raise InvalidArgument(
                f"there is no sheet {quoted(sheet)}; {self._name} has {listed(list(sheets))}"
            )

    def sheet_with(self, columns: Sequence[str]) -> str:
        return self._header(columns).sheet

    def read(self, columns: Sequence[str], others_after: int | None) -> Iterator[Block]:
        """Text is read as in a CSV file, so saving one as a workbook changes no id."""
        header = self._header(columns)
        places = [require_column(header.names, column) for column in columns]
        others = other_places(len(header.names), places, others_after)
        for pickled in self._sheets[header.sheet]:
            found: Rows = pickle.loads(pickled)
            rows = {number: cells for number, cells in found if number > header.row}
            block = Block(list(rows), [[_cell(row[n]) for row in rows.values()] for n in places])
            block.others = [row[place] for row in rows.values() for place in others]
            for place, column in enumerate(columns):
                block.drop(list(_errors(block.numbers, block.columns[place], column)))
            yield block

    def _header(self, columns: Sequence[str]) -> _Header:
        """If no sheet has all the columns, that of the one that comes closest."""
        headers = [
            max(candidates, key=lambda header: header_fit(header.names, columns))
            for sheet, blocks in self._sheets.items()
            if (candidates := _candidates(sheet, blocks))
        ]
        whole = header_fit(columns, columns)[0]
        fitting = [each.sheet for each in headers if header_fit(each.names, columns)[0] == whole]
        if len(fitting) > 1:
            raise InvalidArgument(
                f"the sheets {listed(fitting)} of {self._name} all have the columns; choose one "
                "with --sheet NAME"
            )
        nothing = _Header("", 0, [])
        return max(headers, key=lambda header: header_fit(header.names, columns), default=nothing)

    def _check_size(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise InvalidArgument(
                f"cannot read {self._name}: it is not a workbook, is damaged, or has a password"
            ) from None
        if size > UNPACKED_BYTES:
            raise InvalidArgument(
                f"{self._name} is too large: it unpacks to over {UNPACKED_BYTES // 2**20} MiB; "
                "save the sheet as CSV"
            )

    def _load(self, path: Path, sheet: str | None) -> Sheets:
        program = [sys.executable, "-P", sheet_loader.__file__, str(path)]
        arguments = [] if sheet is None else [sheet]
        done = subprocess.run([*program, *arguments], capture_output=True, check=False)
        if done.returncode == sheet_loader.UNREADABLE:
            reason = quoted(done.stdout.decode(errors="replace"))
            raise InvalidArgument(f"cannot read {self._name} as a workbook: {reason}")
        if done.returncode == sheet_loader.TOO_LARGE or done.returncode < 0:
            raise InvalidArgument(
                f"{self._name} is too large: a sheet may span {sheet_loader.MOST_CELLS:,} cells, "
                f"and reading may take {sheet_loader.MEMORY_BYTES // 2**30} GiB of memory and "
                f"{sheet_loader.PROCESSOR_SECONDS} s; pass --sheet, delete any cells far from the "
                "table, or save it as CSV"
            )
        if done.returncode:
            reason = quoted(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            raise Error(f"cannot start the reader of workbooks: {reason}")
        sheets: Sheets = pickle.loads(done.stdout)
        return sheets


def _candidates(sheet: str, blocks: list[bytes]) -> list[_Header]:
    rows: Rows = pickle.loads(blocks[0]) if blocks else []
    return [_Header(sheet, number, list(map(str, cells))) for number, cells in rows[:HEADER_ROWS]]


def _cell(cell: object) -> object:
    return unguard(cell.strip()) if isinstance(cell, str) else cell


def _errors(numbers: Sequence[int], cells: Sequence[object], column: str) -> Iterator[BadRow]:
    for number, cell in zip(numbers, cells, strict=True):
        if isinstance(cell, ValueError):
            error = InvalidArgument(f"the cell holds the error {quoted(str(cell))}")
            yield BadRow(number, error, column)
