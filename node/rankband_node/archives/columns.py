"""Keys as Arrow tables, a row group at a time. docs/guides/archives.md lists the columns."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rankband.model.boards import EVERYONE, keys_of_scope, scope_of
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import Marks
from rankband.model.periods import Span
from rankband.model.scores import FLOAT, Decimals
from rankband.transport import Keys
from rankband_node.ledger.extras import data_of
from rankband_node.storage.sorted_set import View

KEY = "key"
DATA = "data"
PLAYER = "player"

_DECIMAL_DIGITS = 19


def to_binary(keys: Keys) -> "pa.Array[Any]":
    """Arrow's own conversion would end each key at its first zero byte."""
    lengths = np.strings.str_len(keys)
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    data = _bytes_of(keys)[np.arange(keys.itemsize) < lengths[:, None]]
    buffers: Any = [None, pa.py_buffer(offsets.tobytes()), pa.py_buffer(data.tobytes())]
    return pa.Array.from_buffers(pa.binary(), len(keys), buffers)


def from_binary(column: "pa.ChunkedArray[Any]") -> Keys:
    array: Any = column.combine_chunks()
    _, offset_buffer, data = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[array.offset :][: len(array) + 1]
    lengths = np.diff(offsets)
    keys = np.zeros(len(array), f"S{lengths.max()}")
    filled = np.arange(keys.itemsize) < lengths[:, None]
    _bytes_of(keys)[filled] = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    return keys


def _bytes_of(keys: Keys) -> NDArray[np.uint8]:
    return keys.view(np.uint8).reshape(len(keys), keys.itemsize)


def index_table(rows: Keys, extras: View, definition: Definition) -> pa.Table:
    """For rows of the ledger's entries, which are in order of player."""
    slots = np.strings.slice(rows, 0, -Marks(definition).mark_bytes)
    return pa.table({KEY: to_binary(rows), DATA: _data(slots, extras)})


def _data(slots: Keys, extras: View) -> "pa.Array[Any]":
    if not extras.runs:
        return pa.nulls(len(slots), pa.binary())
    return pa.array([data or None for data in data_of(slots.tolist(), extras.find)], pa.binary())


class RankTables:
    """Takes all the keys of one period in order, as ranks run on from one table to the next."""

    def __init__(self, definition: Definition, span: Span, extras: View) -> None:
        self._definition = definition
        self._span = span
        self._extras = extras
        self._marks = Marks(definition)
        self._last_board, self._last_rank = b"", 0

    def table(self, keys: Keys) -> pa.Table:
        definition, width, ends = self._definition, self._marks.mark_bytes, self._board_ends(keys)
        boards = np.strings.slice(keys, 0, ends)
        players = np.strings.slice(keys, ends + width, None)
        marks = np.strings.slice(keys, ends, ends + width).astype(f"S{width}")
        steps, times_us = self._marks.columns(marks.tobytes())
        is_first = np.ones(len(keys), bool)
        is_first[1:] = boards[1:] != boards[:-1]
        firsts, board_of_row = np.flatnonzero(is_first), is_first.cumsum() - 1
        ranks = np.arange(len(keys)) - firsts[board_of_row] + 1
        if len(keys):
            ranks[boards == self._last_board] += self._last_rank
            self._last_board, self._last_rank = bytes(boards[-1]), int(ranks[-1])
        scopes = [scope_of(definition, board) for board in boards[firsts].tolist()]
        of_boards: dict[str, list[str | None]] = {
            "leaderboard": [definition.name] * len(scopes),
            "window": [definition.schedule.names[self._span.window]] * len(scopes),
            "period": [self._span.id] * len(scopes),
            "scope": ["+".join(scope) for scope in scopes],
            **{f"scope_{key}": [s.get(key) for s in scopes] for key in definition.all_keys},
        }
        slots = np.strings.add(np.strings.add(players, SEPARATOR), boards)
        rows, decimals = pa.array(board_of_row), definition.decimals_of_subscores
        return pa.table(
            {
                **{
                    name: pa.array(each, pa.string()).take(rows) for name, each in of_boards.items()
                },
                "rank": pa.array(ranks),
                PLAYER: to_binary(players).cast(pa.string()),
                "score": _scores(steps[:, 0], definition.decimals),
                **{
                    f"subscore_{n}": _scores(steps[:, n], each)
                    for n, each in enumerate(decimals, 1)
                },
                "at": pa.array(times_us).cast(pa.timestamp("us", "UTC")),
                DATA: _data(slots, self._extras),
                KEY: to_binary(keys),
            }
        )

    def _board_ends(self, keys: Keys) -> NDArray[np.int64]:
        start = len(self._span.prefix)
        ends = np.full(len(keys), start + 1)
        if len(keys):
            numbers = range(EVERYONE, EVERYONE + 1 + len(self._definition.all_scopes))
            counts = np.array([len(keys_of_scope(self._definition, n)) for n in numbers])
            values = counts[_bytes_of(keys)[:, start] - EVERYONE]
            for value in range(values.max()):
                ends = np.where(values > value, np.strings.find(keys, SEPARATOR, ends) + 1, ends)
        return ends


def _scores(steps: NDArray[np.int64], decimals: Decimals) -> "pa.Array[Any]":
    if decimals == FLOAT:
        return pa.array(np.copysign(np.abs(steps).view(np.float64), steps))
    if not decimals:
        return pa.array(steps)
    halves = np.stack([steps, steps >> 63], axis=1).astype("<i8")
    buffers: Any = [None, pa.py_buffer(halves.tobytes())]
    return pa.Array.from_buffers(pa.decimal128(_DECIMAL_DIGITS, decimals), len(steps), buffers)
