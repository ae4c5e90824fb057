"""The members of a Redis sorted set as rows to import."""

import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction

from rankband.errors import Error, InvalidArgument, quoted
from rankband.model.boards import no_board
from rankband.model.definition import Definition
from rankband.model.scores import FLOAT, Score, as_decimal, from_steps, to_steps
from rankband_coordinator.metadata.import_records import Fingerprint
from rankband_ops.transfer.numbers import Numbers
from rankband_ops.transfer.progress import Progress
from rankband_ops.transfer.redis_server import RedisServer
from rankband_ops.transfer.submits import (
    Submits,
    check_takes_submits,
    check_windows,
    has_board,
    time_problem,
)
from rankband_ops.transfer.table import BadRow, Block, Columns, short_id, short_name
from rankband_ops.transfer.times import Times

MOST_SCANS = 3

_BLOCK_ROWS = 2_000
# Beside max(), SQLite takes a bare column from the row that has the maximum.
_KEEP_LAST = "CREATE TABLE members AS SELECT member, score, max(rowid) FROM seen GROUP BY member"


@dataclass(frozen=True)
class SetOptions:
    """How a sorted set goes into a leaderboard. An instance suits its leaderboard."""

    definition: Definition
    key: str
    now: datetime  # By the cluster's clock.
    given_time: datetime | None
    scope: Mapping[str, str]
    windows: Sequence[str]
    encoding: str
    rounding: bool

    def __post_init__(self) -> None:
        definition = self.definition
        check_takes_submits(definition)
        check_windows(definition, self.windows, otherwise="")
        if not has_board(definition, self.scope):
            raise InvalidArgument(f"{no_board(definition)}; pass --scope KEY=VALUE")
        if definition.subscores and not definition.adds_up:
            raise InvalidArgument(
                f"leaderboard {quoted(definition.name)} needs subscores, and a sorted set has none"
            )
        if problem := time_problem(definition, self.as_of, self.now.timestamp()):
            raise InvalidArgument(f"--as-of {problem}")
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise InvalidArgument(f"unknown --encoding {quoted(self.encoding)}") from None

    @property
    def as_of(self) -> datetime:
        return self.given_time or self.now

    def submits(self) -> Submits:
        scopes = {key: f"scope {key}" for key in self.scope}
        columns = Columns("member", "score", at="time", scopes=scopes)
        numbers, times = Numbers(None), Times(None, None)
        return Submits(
            self.definition,
            columns,
            numbers,
            times,
            self.windows,
            finds_totals=False,
            clock=self.now.timestamp,
        )


class RedisSource:
    """A copy of the set, so that what is written is what was checked, and each member once."""

    imported_before = "this key was imported before, with another score or scope"
    copy_advice = "pass --again to count every member"

    def __init__(
        self, server: RedisServer, options: SetOptions, copy: sqlite3.Connection, progress: Progress
    ) -> None:
        self.has_own_times = options.given_time is not None
        self._options = options
        self._copy = copy
        copy.execute("CREATE TABLE seen (member, score)")
        # A proxy can change servers without dropping the connection. Members are then missing.
        for _ in range(MOST_SCANS):
            copy.executemany("INSERT INTO seen VALUES (?, ?)", server.scan(options.key, progress))
            copy.execute("DROP TABLE IF EXISTS members")
            copy.execute(_KEEP_LAST)
            (found,) = copy.execute("SELECT count(*) FROM members").fetchone()
            if found >= server.size:
                return
        raise Error(
            f"{MOST_SCANS} scans of key {quoted(options.key)} found only {found:,} of its "
            f"{server.size:,} members, as if each call went to another server. Nothing was "
            "imported: name the Redis server itself, and not a proxy"
        )

    def blocks(self, columns: Sequence[str], *, others_after: int | None = None) -> Iterator[Block]:
        options = self._options
        shared = {f"scope {key}": value for key, value in options.scope.items()}
        shared["time"] = options.as_of.isoformat()
        cursor = self._copy.execute("SELECT rowid, member, score FROM members")
        while rows := cursor.fetchmany(_BLOCK_ROWS):
            numbers, players, scores, bad = [], [], [], []
            for number, member, double in rows:
                try:
                    player, score = self._player(member), self._score(double)
                except InvalidArgument as error:
                    bad.append(BadRow(number, error))
                else:
                    numbers.append(number)
                    players.append(player)
                    scores.append(score)
            rest = ([shared[column]] * len(numbers) for column in columns[2:])
            yield Block(numbers, [players, scores, *rest], bad)

    def describe(self, row: BadRow) -> str:
        found = self._copy.execute("SELECT member FROM members WHERE rowid = ?", [row.number])
        return f"member {quoted(found.fetchone()[0]).removeprefix('b')}: {row.error}"

    def fingerprint(self, columns: Columns) -> Fingerprint:
        """A sum must never take a key twice. Elsewhere, a later import brings newer scores."""
        options = self._options
        as_of = None if options.definition.adds_up else options.as_of.timestamp()
        match_id = f"redis:{short_id(ascii((options.key, as_of)).encode())}"
        return Fingerprint(short_name(options.key), match_id)

    def match_ids(self, import_id: str, numbers: Sequence[int]) -> Sequence[str]:
        return [import_id] * len(numbers)

    def require_unchanged(self) -> None:
        """The copy never changes."""

    def _player(self, member: bytes) -> str:
        try:
            return member.decode(self._options.encoding)
        except UnicodeError:
            raise InvalidArgument(
                f"it is not {self._options.encoding} text; name the encoding with --encoding, "
                "such as cp1252"
            ) from None

    def _score(self, double: float) -> Score:
        decimals = self._options.definition.decimals
        if math.isinf(double):
            raise InvalidArgument(f"its score is {double:+}, and a leaderboard's are finite")
        if decimals == FLOAT:
            return double
        if self._options.rounding:
            steps = round(Fraction(as_decimal(double, "score")) * 10**decimals)
            return from_steps(steps, decimals)
        if math.ulp(double) * 10**decimals > 1:
            raise InvalidArgument(
                f"Redis may have rounded score {double!r}, as a double of that size does not hold "
                "every step; --round takes it as it is"
            )
        if double.is_integer():
            return int(double)
        try:
            return from_steps(to_steps(double, decimals), decimals)
        except InvalidArgument as error:
            raise InvalidArgument(f"{error}; --round takes the nearest") from None
