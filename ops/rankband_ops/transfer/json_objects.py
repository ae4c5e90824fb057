"""JSON objects: one on each line, or all in one array."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache
from typing import TextIO

from rankband.errors import InvalidArgument
from rankband_ops.transfer.table import BadRow, Block, find_column, no_column

# Each row's number, and its value, which is None if it is not JSON.
Values = list[tuple[int, object]]

_DECODER = json.JSONDecoder(parse_float=Decimal)
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_MALFORMED = ValueError, ArithmeticError, RecursionError
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_BLOCK_ROWS = 1_000


def read(
    batches: Iterable[Values], columns: Sequence[str], others_after: int | None, advice: str = ""
) -> Iterator[Block]:
    """A key that an object lacks is an empty cell, but one that all lack is a wrong name."""
    unseen = dict.fromkeys(columns)

    @lru_cache(maxsize=64)
    def keys_among(names: tuple[str, ...]) -> list[str | None]:
        places = [find_column(names, column) for column in columns]
        for column, place in zip(columns, places, strict=True):
            if place is not None:
                unseen.pop(column, None)
        return [None if place is None else names[place] for place in places]

    names = None
    for batch in batches:
        numbers, rows, bad, others = [], [], [], list[object]()
        for number, record in batch:
            if not isinstance(record, dict):
                bad.append(BadRow(number, InvalidArgument(f"not a JSON object{advice}")))
                continue
            names = tuple(record)
            numbers.append(number)
            keys = keys_among(names)
            rows.append([None if key is None else record[key] for key in keys])
            if others_after is not None:
                taken = keys[:others_after]
                others += (cell for key, cell in record.items() if key not in taken)
        cells: list[Sequence[object]] = [[row[n] for row in rows] for n in range(len(columns))]
        yield Block(numbers, cells, bad, others)
    if unseen and names:
        raise no_column(names, next(iter(unseen)))


def lines(chunks: Iterable[list[str]]) -> Iterator[Values]:
    first = 1
    for chunk in chunks:
        yield [(number, _decode(line)) for number, line in enumerate(chunk, first) if line.strip()]
        first += len(chunk)


def _decode(line: str) -> object:
    with suppress(*_MALFORMED):
        return _DECODER.decode(line)
    return None


class Document:
    """A .json file, read a piece at a time. No value in it may be longer than `most` characters."""

    def __init__(self, text: TextIO, most: int) -> None:
        self._text = text
        self._most = most
        self._buffer = ""
        self._place = 0
        self._has_more = True

    def is_array(self) -> bool:
        """False for JSON Lines."""
        if self._peek() == "[":
            return True
        if not isinstance(_decode(self._buffer[self._place :].partition("\n")[0]), dict):
            raise InvalidArgument(
                "a .json file must hold an array of objects, or a whole object on each line"
            )
        return False

    def items(self) -> Iterator[Values]:
        numbered = enumerate(self._items(), 1)
        while batch := list(itertools.islice(numbered, _BLOCK_ROWS)):
            yield batch

    def _items(self) -> Iterator[object]:
        """After a syntax error nothing tells where the next item starts, so none is skipped."""
        number = 0
        self._take("[")
        while not self._take("]"):
            if number and not self._take(","):
                problem = "a comma is missing" if self._peek() else "the array is never closed"
                raise InvalidArgument(f"after row {number}: {problem}")
            number += 1
            yield self._value(number)
        if self._peek():
            raise InvalidArgument("the file goes on after the end of its array")

    def _value(self, number: int) -> object:
        self._peek()
        problem = too_long = f"has over {self._most:,} characters"
        try:
            value, end = _DECODER.raw_decode(self._buffer, self._place)
            if end - self._place < self._most:
                self._place = end
                return value
        except _MALFORMED as error:
            reason = f" ({error.msg})" if isinstance(error, json.JSONDecodeError) else ""
            problem = f"is not valid JSON{reason}" + f", or {too_long}" * self._has_more
        raise InvalidArgument(f"row {number} of the array {problem}")

    def _take(self, character: str) -> bool:
        is_next = self._peek() == character
        self._place += is_next
        return is_next

    def _peek(self) -> str:
        """Moves to the next character that is no space. The buffer then has the whole value."""
        while True:
            found = _NOT_SPACE.search(self._buffer, self._place)
            self._place = found.start() if found else len(self._buffer)
            if len(self._buffer) - self._place >= self._most or not self._has_more:
                return found[0] if found else ""
            self._has_more = bool(more := self._text.read(self._most))
            self._buffer, self._place = self._buffer[self._place :] + more, 0


@contextmanager
def writer(
    text: TextIO, names: Sequence[str], *, as_array: bool
) -> Iterator[Callable[[Iterable[Sequence[object]]], None]]:
    starts = itertools.chain(["\n"], itertools.repeat(",\n"))

    def write(rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            line = _ENCODER.encode(dict(zip(names, row, strict=True)))
            text.write(next(starts) + line if as_array else line + "\n")

    text.write("[" * as_array)
    yield write
    text.write("\n]\n" * as_array)
