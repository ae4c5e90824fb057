"""Rows become submits, and are checked as the cluster would check them."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from rankband import limits
from rankband.boards import encode_scope, no_board, scopes_of
from rankband.definition import Definition
from rankband.errors import Error, InvalidArgument, quoted
from rankband.results import Submit
from rankband.scores import ScoreLike, to_steps
from rankband.text import encode_text
from rankband_ops.files.numbers import Numbers
from rankband_ops.files.table import Rows
from rankband_ops.files.times import Times

_TOTALS = {"total", "totals", "total:", "grand total", "sum"}


@dataclass(frozen=True)
class Columns:
    """The column that each part of a submit comes from."""

    player: str
    score: str
    at: str | None = None
    match_id: str | None = None
    scopes: Mapping[str, str] = field(default_factory=dict)
    subscores: Sequence[str] = ()


@dataclass(frozen=True)
class BadRow:
    number: int
    error: Error
    column: str | None = None

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {quoted(self.column)}"
        return f"row {self.number}{column}: {self.error}"


class Submits:
    def __init__(
        self,
        definition: Definition,
        columns: Columns,
        numbers: Numbers,
        times: Times,
        windows: Sequence[str] = (),
    ) -> None:
        """With `windows`, the submits count only in those."""
        _check_columns(definition, columns)
        _check_windows(definition, columns, windows)
        self.definition = definition
        self.columns = columns
        self.conventions = numbers.convention, times.convention
        self._windows = tuple(windows) or None
        self._numbers = numbers
        self._times = times
        self._latest = datetime.now(UTC) + timedelta(seconds=limits.FUTURE_SECONDS)
        self._scope = lru_cache(maxsize=4096)(self._checked_scope)
        parts: list[tuple[str | None, Callable[[object], Any]]] = [
            (columns.player, partial(_read_id, "a player id")),
            (columns.score, self._read_score),
            *((column, self._read_subscore) for column in columns.subscores),
            *((column, _read_scope_value) for column in columns.scopes.values()),
            (columns.at, self._read_time),
            (columns.match_id, partial(_read_id, "a match id")),
        ]
        self.wanted = [column for column, _ in parts if column is not None]
        self._readers = [reader for column, reader in parts if column is not None]

    def read(self, rows: Rows) -> Iterator[tuple[int, Submit] | BadRow]:
        """Takes rows of the `wanted` columns, and gives each one's number and submit."""
        columns, readers = self.columns, self._readers
        scopes_start = 2 + len(columns.subscores)
        scopes_end = scopes_start + len(columns.scopes)
        total_steps = scoring_rows = 0
        for number, cells in rows:
            if isinstance(cells, InvalidArgument):
                yield BadRow(number, cells)
                continue
            values: list[Any] = []
            try:
                for value in map(operator.call, readers, cells):
                    values.append(value)  # After an error, their number tells its column.
                player, (score, steps) = values[:2]
                if steps == total_steps and scoring_rows > 1 and player.lower() in _TOTALS:
                    raise InvalidArgument(f"{quoted(player)} is the sum of the rows above it")
                scope = self._scope(*values[scopes_start:scopes_end]) if columns.scopes else None
            except InvalidArgument as error:
                column = self.wanted[len(values)] if len(values) < len(readers) else None
                yield BadRow(number, error, column)
                continue
            total_steps += steps
            scoring_rows += steps != 0
            submit = Submit(
                player,
                score,
                subscores=values[2:scopes_start] or None,
                scope=scope,
                at=None if columns.at is None else values[scopes_end],
                match_id=None if columns.match_id is None else values[-1],
                windows=self._windows,
                skip_rules=True,
            )
            yield number, submit

    def _read_score(self, cell: object) -> tuple[ScoreLike, int]:
        decimals = self.definition.decimals
        score = self._numbers.read(_required(cell), decimals)
        return score, to_steps(score, decimals)

    def _read_subscore(self, cell: object) -> int:
        return to_steps(self._numbers.read(_required(cell), 0), 0, "a subscore")

    def _read_time(self, cell: object) -> datetime:
        at = self._times.read(_required(cell))
        if at > self._latest:
            raise InvalidArgument(f"{at.isoformat()} is in the future")
        return at

    def _checked_scope(self, *values: str | None) -> dict[str, str] | None:
        definition = self.definition
        scope = {key: v for key, v in zip(self.columns.scopes, values, strict=True) if v}
        if not scopes_of(definition, encode_scope(definition, scope), len(definition.scopes)):
            raise no_board(definition)
        return scope or None


def _check_columns(definition: Definition, columns: Columns) -> None:
    scope = encode_scope(definition, dict.fromkeys(columns.scopes, "any"))
    if not scopes_of(definition, scope, len(definition.scopes)):
        raise InvalidArgument(f"{no_board(definition)}; pass --scope KEY=COLUMN")
    wanted, given = len(definition.subscores), len(columns.subscores)
    if given != wanted and (given or definition.keep != "sum"):
        raise InvalidArgument(
            f"leaderboard {quoted(definition.name)} needs --subscore COLUMN once for each of its "
            f"subscores: {wanted}, not {given}"
        )


def _check_windows(definition: Definition, columns: Columns, windows: Sequence[str]) -> None:
    for window in windows:
        definition.schedule.window_named(window)
    if len(definition.windows) > 1 and not windows and columns.at is None:
        raise InvalidArgument(
            f"leaderboard {quoted(definition.name)} has the windows "
            f"{', '.join(map(repr, definition.windows))}; pass --window for each that the rows "
            "count in, or --at COLUMN"
        )


def _required(cell: object) -> object:
    if cell is None or cell == "":
        raise InvalidArgument("the cell is empty")
    return cell


def _read_id(what: str, cell: object) -> object:
    text = str(cell) if type(cell) is int else _required(cell)
    encode_text(text, what)
    return text


def _read_scope_value(cell: object) -> object:
    return None if cell is None or cell == "" else _read_id("a scope's value", cell)
