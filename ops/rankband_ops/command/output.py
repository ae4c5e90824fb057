"""What commands print: JSON for programs and tables for people."""

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime


def print_json(value: object) -> None:
    """One line of ASCII, which no terminal or locale can misread."""
    print(json.dumps(value))


def printable(text: str) -> str:
    r"""The text with whatever could steer a terminal, or hide in one, spelled as an escape.

    >>> print(printable("zoë\x1b[2J\u202e"))
    zoë\x1b[2J\u202e
    """
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def show_time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"


def print_result(value: object, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(printable(sentence))


def print_table(rows: Sequence[Mapping[str, object]], numbers: Collection[str] = ()) -> None:
    """The rows under their keys, with the columns in `numbers` aligned right.

    Nothing is wrapped or cut short, however narrow the terminal.
    """
    from rich.cells import cell_len

    columns = []
    for key in rows[0] if rows else ():
        cells = [key.upper().replace("_", " "), *(_cell(row[key]) for row in rows)]
        width = max(map(cell_len, cells))
        pad = str.rjust if key in numbers else str.ljust
        columns.append([pad(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def without_empty_columns(rows: Sequence[Mapping[str, object]]) -> list[dict[str, object]]:
    filled = {key for row in rows for key, cell in row.items() if cell not in (None, (), [], {})}
    return [{key: cell for key, cell in row.items() if key in filled} for row in rows]


def complain(message: str) -> None:
    """One line on standard error."""
    print(f"rankband: {printable(message)}", file=sys.stderr)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return show_time(value)
    if isinstance(value, Mapping):
        return _cell([f"{key}={each}" for key, each in value.items()])
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value)) or "-"
    return "-" if value is None else printable(str(value))
