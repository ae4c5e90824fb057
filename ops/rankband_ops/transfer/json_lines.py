"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import TextIO

from rankband.errors import InvalidArgument
from rankband_ops.transfer.table import BadRow, Block, find_column, no_column

_DECODER = json.JSONDecoder(parse_float=Decimal)
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def read(chunks: Iterator[list[str]], columns: Sequence[str], with_others: bool) -> Iterator[Block]:
    """A key that an object lacks is an empty cell, but one that all lack is a wrong name."""
    unseen = dict.fromkeys(columns)

    @lru_cache(maxsize=64)
    def keys_among(names: tuple[str, ...]) -> list[str | None]:
        places = [find_column(names, column) for column in columns]
        for column, place in zip(columns, places, strict=True):
            if place is not None:
                unseen.pop(column, None)
        return [None if place is None else names[place] for place in places]

    names, first = None, 1
    for lines in chunks:
        numbers, rows, bad, others = [], [], [], list[object]()
        for number, line in enumerate(lines, first):
            if line.strip():
                try:
                    record = _decode(line)
                except InvalidArgument as error:
                    bad.append(BadRow(number, error))
                else:
                    names = tuple(record)
                    numbers.append(number)
                    keys = keys_among(names)
                    rows.append([None if key is None else record[key] for key in keys])
                    if with_others:
                        others += (cell for key, cell in record.items() if key not in keys)
        cells: list[Sequence[object]] = [[row[n] for row in rows] for n in range(len(columns))]
        yield Block(numbers, cells, bad, others)
        first += len(lines)
    if unseen and names:
        raise no_column(names, next(iter(unseen)))


def write(text: TextIO, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text.writelines(_ENCODER.encode(dict(zip(names, row, strict=True))) + "\n" for row in rows)


def _decode(line: str) -> dict[str, object]:
    try:
        record = _DECODER.decode(line)
    except (ValueError, ArithmeticError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InvalidArgument("not a JSON object; JSON Lines has a whole one on each line")
    return record
