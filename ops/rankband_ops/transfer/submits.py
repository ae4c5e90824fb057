"""Rows become submits, and are checked as the cluster would check them."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, NamedTuple

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model.boards import encode_scope, no_board, scopes_of
from rankband.model.checks import SEPARATOR, encode_text, split_texts
from rankband.model.definition import Definition
from rankband.model.leagues import LEAGUE
from rankband.model.scores import FLOAT, Decimals, from_steps, to_steps
from rankband.results import Submit
from rankband_ops.transfer.numbers import Numbers
from rankband_ops.transfer.table import BadRow, Block, Columns, fold
from rankband_ops.transfer.times import Times

VALUES_COMPARED = 10_000

_ROUNDED = re.compile(r"^[0-9]([.,][0-9]+)?E\+[0-9]{2}$", re.MULTILINE)
_LABELS = {"total", "totals", "total:", "grand total", "sum"}


class Lookalikes:
    """Finds scope values that only look alike, and players that a spreadsheet made one."""

    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}  # The first for each scope key, and "" for players.
        self._spellings: dict[tuple[str, str], str] = {}

    def see_players(self, players: Sequence[str]) -> None:
        if "E+" in (lines := "\n".join(players)) and (rounded := _ROUNDED.search(lines)):
            self.warnings.setdefault(
                "",
                f"player {quoted(rounded[0])} looks like a long id that a spreadsheet has rounded, "
                "which can make many players one; save that column as text",
            )

    def see_scope(self, scope: Mapping[str, str]) -> None:
        for key, value in scope.items():
            folded = key, fold(value).rstrip(".")
            if len(self._spellings) < VALUES_COMPARED:
                self._spellings.setdefault(folded, value)
            if (first := self._spellings.get(folded, value)) != value:
                self.warnings.setdefault(
                    key,
                    f"scope {quoted(key)} has both {first!a} and {value!a}: values are compared "
                    "exactly, so each gets a board of its own",
                )


class Totals:
    """Finds the row in which a spreadsheet adds up the others. It takes checked blocks in order."""

    def __init__(self, player_column: str, decimals: Decimals) -> None:
        self._column = player_column
        self._is_float = decimals == FLOAT
        self._sum: float = 0  # Of steps, unless scores are floats.
        self._scoring_rows = 0

    def among(self, block: Block) -> list[BadRow]:
        players, scores = block.columns[:2]
        if self._is_float:
            scores = [from_steps(steps, FLOAT) for steps in scores]
        if _LABELS.isdisjoint(map(str.lower, players)):
            self._add(scores)
            return []
        found = []
        for number, player, score in zip(block.numbers, players, scores, strict=True):
            is_sum = math.isclose(score, self._sum) if self._is_float else score == self._sum
            if is_sum and self._scoring_rows > 1 and player.lower() in _LABELS:
                error = InvalidArgument(
                    f"{quoted(player)} is the sum of the rows above it; if that is a player, pass "
                    "--no-totals-row"
                )
                found.append(BadRow(number, error, self._column))
            else:
                self._add([score])
        return found

    def _add(self, scores: Sequence[float]) -> None:
        self._sum += sum(scores)
        self._scoring_rows += len(scores) - scores.count(0)


class _Reader(NamedTuple):
    """`cell` says what a cell means or why it is bad. `plain` only saves calling it."""

    cell: Callable[[object], object]
    plain: Callable[[Sequence[Any]], Sequence[object] | None] = lambda cells: None


class Submits:
    def __init__(
        self,
        definition: Definition,
        columns: Columns,
        numbers: Numbers,
        times: Times,
        windows: Sequence[str] = (),
        *,
        finds_totals: bool = True,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """With `windows`, the submits count only in those. `clock` says what is in the future."""
        check_takes_submits(definition)
        _check_columns(definition, columns)
        check_windows(definition, windows, ", or --at COLUMN" if columns.at is None else None)
        self.definition = definition
        self.columns = columns
        self.conventions = numbers.convention, times.convention
        self.windows = tuple(windows)
        self._clock = clock
        self._numbers = numbers
        self._times = times
        self._finds_totals = finds_totals
        self.lookalikes = Lookalikes()
        self._scope = lru_cache(maxsize=4096)(self._checked_scope)
        subscores = zip(columns.subscores, definition.decimals_of_subscores, strict=False)
        scope_value = _Reader(partial(_read_optional, "a scope's value"), _plain_ids)
        parts = [
            (columns.player, _Reader(partial(_read_id, "a player id"), _plain_ids)),
            (columns.score, self._steps_reader(definition.decimals, "score")),
            *((column, self._steps_reader(each, "a subscore")) for column, each in subscores),
            *((column, scope_value) for column in columns.scopes.values()),
            (columns.at, _Reader(self._read_time)),
            (columns.match_id, _Reader(partial(_read_id, "a match id"), _plain_ids)),
            (columns.name, _Reader(partial(_read_optional, "a name"), _plain_ids)),
        ]
        self.wanted = [column for column, _ in parts if column is not None]
        self.submit_columns = len(self.wanted) - (columns.name is not None)  # The first so many.
        self._readers = [reader for column, reader in parts if column is not None]
        self._subscore_places = slice(2, end := 2 + len(columns.subscores))
        self._scope_places = slice(end, end + len(columns.scopes))

    def checked(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Takes blocks of the `wanted` columns, reads their cells, and sets bad rows apart."""
        totals = Totals(self.columns.player, self.definition.decimals)
        for block in blocks:
            for place, (name, reader) in enumerate(zip(self.wanted, self._readers, strict=True)):
                cells, bad = block.columns[place], list[BadRow]()
                block.columns[place] = reader.plain(cells) or list(
                    _read_each(block.numbers, cells, reader.cell, name, bad)
                )
                block.drop(bad)
            if self.columns.scopes:
                values, bad = zip(*block.columns[self._scope_places], strict=True), []
                list(_read_each(block.numbers, values, self._scope, None, bad))
                block.drop(bad)
            if self._finds_totals:
                block.drop(totals.among(block))
            self.lookalikes.see_players(block.columns[0])
            yield block

    def of(
        self,
        block: Block,
        match_ids: Sequence[str] | None,
        times: Sequence[datetime] | None,
        windows: Sequence[str] | None,
    ) -> list[Submit]:
        """The submits of a checked block. `match_ids` and `times` are for rows that have none."""
        columns, decimals = self.columns, self.definition.decimals
        players, scores = block.columns[:2]
        if decimals:
            scores = [from_steps(steps, decimals) for steps in scores]
        if match_ids is None:
            match_ids = block.columns[self.submit_columns - 1]
        if times is None:
            times = block.columns[self._scope_places.stop]
        submits = [
            Submit(player, score, match_id=match_id, at=at, windows=windows, skip_rules=True)
            for player, score, match_id, at in zip(players, scores, match_ids, times, strict=True)
        ]
        if columns.subscores:
            for submit, *values in zip(submits, *block.columns[self._subscore_places], strict=True):
                submit.subscores = list(
                    map(from_steps, values, self.definition.decimals_of_subscores)
                )
        if columns.scopes:
            for submit, *values in zip(submits, *block.columns[self._scope_places], strict=True):
                submit.scope = self._scope(tuple(values))
        return submits

    def results(self, block: Block) -> Iterator[tuple[int, str, str, str]]:
        """Each row's number, player and match id, and what two rows with those must agree on."""
        scopes = zip(self.columns.scopes, block.columns[self._scope_places], strict=True)
        compared = block.columns[1 : self._scope_places.start]
        compared += [values for key, values in scopes if key not in self.definition.follow]
        results = map(repr, zip(*compared, strict=True))
        match_ids = block.columns[self.submit_columns - 1]
        return zip(block.numbers, block.columns[0], match_ids, results, strict=True)

    def _steps_reader(self, decimals: Decimals, what: str) -> _Reader:
        return _Reader(
            lambda cell: to_steps(self._numbers.read(_required(cell), decimals), decimals, what),
            partial(self._numbers.plain_steps, decimals=decimals),
        )

    def _read_time(self, cell: object) -> datetime:
        at = self._times.read(_required(cell))
        if problem := time_problem(self.definition, at, self._clock()):
            raise InvalidArgument(problem)
        return at

    def _checked_scope(self, values: tuple[str | None, ...]) -> dict[str, str] | None:
        definition = self.definition
        scope = {key: v for key, v in zip(self.columns.scopes, values, strict=True) if v}
        if not has_board(definition, scope):
            raise no_board(definition)
        self.lookalikes.see_scope(scope)
        return scope or None


def check_takes_submits(definition: Definition) -> None:
    if definition.teams:
        raise InvalidArgument(
            f"leaderboard {quoted(definition.name)} ranks teams, and takes no submits; import the "
            f"members' results into {quoted(definition.teams.of)}"
        )


def has_board(definition: Definition, scope: Mapping[str, str]) -> bool:
    """Whether a submit counts anywhere. The cluster gives it a league and any followed values."""
    if definition.leagues and LEAGUE in scope:
        raise InvalidArgument(f"a row cannot choose its league; leave out --scope {LEAGUE}")
    given = dict.fromkeys([*definition.follow, *[LEAGUE] * bool(definition.leagues)], "any")
    return bool(scopes_of(definition, encode_scope(definition, {**given, **scope})))


def _check_columns(definition: Definition, columns: Columns) -> None:
    if not has_board(definition, dict.fromkeys(columns.scopes, "any")):
        raise InvalidArgument(f"{no_board(definition)}; pass --scope KEY=COLUMN")
    wanted, given = len(definition.subscores), len(columns.subscores)
    if given != wanted and (given or not definition.adds_up):
        raise InvalidArgument(
            f"leaderboard {quoted(definition.name)} needs --subscore COLUMN once for each of its "
            f"subscores: {wanted}, not {given}"
        )


def check_windows(definition: Definition, windows: Sequence[str], otherwise: str | None) -> None:
    """`otherwise` ends the advice to name some. It is None if the rows' own times will do."""
    for window in windows:
        definition.schedule.window_named(window)
    if len(definition.windows) > 1 and not windows and otherwise is not None:
        raise InvalidArgument(
            f"leaderboard {quoted(definition.name)} has the windows "
            f"{', '.join(map(repr, definition.windows))}; pass --window for each that the rows "
            f"count in{otherwise}"
        )


def time_problem(definition: Definition, at: datetime, now: float) -> str | None:
    if at.timestamp() > now + limits.FUTURE_SECONDS:
        return f"{at.isoformat()} is in the future"
    if definition.starts and at < definition.starts:
        return f"{at.isoformat()} is before the event starts, at {definition.starts.isoformat()}"
    if definition.ends and at >= definition.ends:
        return f"{at.isoformat()} is after the event ends, at {definition.ends.isoformat()}"
    return None


def _read_each(
    numbers: Sequence[int],
    cells: Iterable[Any],
    read: Callable[[Any], object],
    column: str | None,
    bad: list[BadRow],
) -> Iterator[object]:
    """Each cell's value, or None for one that is added to `bad`."""
    for number, cell in zip(numbers, cells, strict=True):
        try:
            yield read(cell)
        except InvalidArgument as error:
            bad.append(BadRow(number, error, column))
            yield None


def _plain_ids(cells: Sequence[Any]) -> Sequence[str] | None:
    if cells and type(cells[0]) is int and set(map(type, cells)) == {int}:
        cells = list(map(str, cells))
    with suppress(TypeError, UnicodeError, InvalidArgument):
        split_texts(SEPARATOR.decode().join(cells).encode(), "ids", len(cells))
        return cells
    return None


def _required(cell: object) -> object:
    if cell is None or cell == "":
        raise InvalidArgument("the cell is empty")
    return cell


def _read_id(what: str, cell: object) -> object:
    if isinstance(cell, float):
        raise InvalidArgument(
            f"{what} must be text or a whole number, and the cell has the number {cell!r}, which "
            "may have lost digits; store that column as text"
        )
    text = str(cell) if type(cell) is int else _required(cell)
    encode_text(text, what)
    return text


def _read_optional(what: str, cell: object) -> object:
    return None if cell is None or cell == "" else _read_id(what, cell)
