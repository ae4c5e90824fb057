"""A batch of submits and the ledger's verdicts on it, as columns."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, Self

from rankband import limits
from rankband.errors import Error, InvalidArgument, quoted
from rankband.model.boards import scope_of
from rankband.model.checks import SEPARATOR, split_texts
from rankband.model.definition import Definition
from rankband.model.keys import is_time, marks_of
from rankband.results import Change, ChangedEntry
from rankband.transport.messages import from_failure, split_packed, to_failure
from rankband_protos.internal import client_pb2 as pb

_OPTIONAL = ("times", "scopes", "data", "windows", "signatures", "skips_rules")  # Of the columns.


class SubmitRow(NamedTuple):
    """One submit, encoded. From `at` on, a field is empty if the caller did not give it."""

    player: bytes
    match_id: bytes
    points: bytes  # The score and subscores, as in a key.
    at: bytes
    scope: bytes
    data: bytes
    windows: bytes  # One byte, with a bit for each window that the submit is limited to.
    signature: bytes
    skips_rules: bool  # And the check of its signature. Only an admin may ask for that.


# As `SubmitRow._make`, in a third of the time.
make_row: Callable[[Iterable[bytes | bool]], SubmitRow] = partial(tuple.__new__, SubmitRow)

_FIELDS = len(SubmitRow._fields)


def pack_submits(definition: Definition, partition: int, rows: list[SubmitRow]) -> pb.SubmitRequest:
    # `zip(*rows)` would make an iterator for each row, and set off the garbage collector.
    fields: list[Any] = list(itertools.chain.from_iterable(rows))
    players, match_ids, points, *optional = (fields[n::_FIELDS] for n in range(_FIELDS))
    request = pb.SubmitRequest(
        partition=partition,
        players=SEPARATOR.join(players),
        match_ids=SEPARATOR.join(match_ids),
        points=b"".join(points),
    )
    request.definition.id, request.definition.revision = definition.id, definition.revision
    for name, column in zip(_OPTIONAL, optional, strict=True):
        if any(column):
            getattr(request, name).extend(column)
    return request


def unpack_submits(definition: Definition, request: pb.SubmitRequest) -> list[SubmitRow]:
    """Checks every column, so that the ledger can trust its rows."""
    players = split_texts(request.players, "player ids", limits.SUBMIT_ROWS)
    match_ids = split_texts(request.match_ids, "match ids", limits.SUBMIT_ROWS)
    count, width = len(players), marks_of(definition).points_bytes
    if len(request.points) != count * width or len(match_ids) != count:
        raise InvalidArgument("the batch has columns of different lengths")
    columns: list[list[Any]] = [*[[b""] * count] * (len(_OPTIONAL) - 1), [False] * count]
    for number, name in enumerate(_OPTIONAL):
        if column := getattr(request, name):
            if len(column) != count:
                raise InvalidArgument("the batch has columns of different lengths")
            columns[number] = column[:]
            _check_column(definition, name, set(columns[number]) - {b"", False, True})
    points = split_packed(request.points, width)
    return list(map(make_row, zip(players, match_ids, points, *columns, strict=True)))


def _check_column(definition: Definition, name: str, values: set[bytes]) -> None:
    if name == "scopes":
        for scope in values:
            split_texts(scope, "scope values", len(definition.all_keys), allow_empty=True)
        return
    if name == "times":
        is_right = all(map(is_time, values))
    elif name == "windows":
        is_right = all(len(w) == 1 and 0 < w[0] < 1 << len(definition.windows) for w in values)
    else:
        most = limits.DATA_BYTES if name == "data" else limits.TEXT_BYTES
        is_right = max(map(len, values), default=0) <= most
    if not is_right:
        raise InvalidArgument(f"the batch has malformed {name}")


def encode_windows(definition: Definition, names: object) -> bytes:
    if not isinstance(names, list | tuple) or not names or None in names:
        raise InvalidArgument(f"windows must be a list of their names, not {quoted(names)}")
    schedule = definition.schedule
    return bytes([sum({schedule.bit_of(schedule.window_named(name)) for name in names})])


def decode_windows(definition: Definition, bits: int) -> tuple[str, ...]:
    return tuple(name for place, name in enumerate(definition.windows) if bits >> place & 1)


class Outcome(IntEnum):
    APPLIED = 0
    IMPROVED = 1
    DUPLICATE = 2
    DUPLICATE_OF_IMPROVED = 3
    REFUSED = 4
    HELD = 5


@dataclass(slots=True)
class Verdicts:
    """What became of each row of a batch."""

    outcomes: bytearray = field(default_factory=bytearray)
    changes: list[bytes] = field(default_factory=list)
    refusals: dict[int, Error] = field(default_factory=dict)
    missed: dict[int, int] = field(default_factory=dict)  # A bit for each window.
    rules: dict[int, str] = field(default_factory=dict)

    def part(self, start: int, count: int) -> Self:
        end = start + count
        if not (self.refusals or self.missed or self.rules):
            return type(self)(self.outcomes[start:end], self.changes[start:end])
        sparse = (
            {r - start: v for r, v in each.items() if start <= r < end} for each in self._sparse
        )
        return type(self)(self.outcomes[start:end], self.changes[start:end], *sparse)

    @property
    def _sparse(self) -> tuple[dict[int, Any], ...]:
        return self.refusals, self.missed, self.rules

    def extend(self, later: Self) -> None:
        for own, more in zip(self._sparse, later._sparse, strict=True):
            own.update({len(self.outcomes) + row: value for row, value in more.items()})
        self.outcomes += later.outcomes
        self.changes += later.changes

    def pack(self, position: int, time_us: int) -> pb.SubmitReply:
        reply = pb.SubmitReply(position=position, time_us=time_us, outcomes=bytes(self.outcomes))
        reply.changes.extend(self.changes)
        if self.refusals or self.missed or self.rules:
            refusals = {row: to_failure(error) for row, error in self.refusals.items()}
            reply.MergeFrom(pb.SubmitReply(missed=self.missed, rules=self.rules, refusals=refusals))
        return reply

    @classmethod
    def unpack(cls, reply: pb.SubmitReply) -> Self:
        verdicts = cls(bytearray(reply.outcomes), reply.changes[:], {}, {}, {})
        if reply.refusals or reply.missed or reply.rules:
            verdicts.refusals = {row: from_failure(each) for row, each in reply.refusals.items()}
            verdicts.missed, verdicts.rules = dict(reply.missed), dict(reply.rules)
        return verdicts


def change_header(board: bytes) -> bytes:
    """A change is this header, the old mark or zeros, and the new mark."""
    return len(board).to_bytes(2) + board


def decode_changes(definition: Definition, player: str, encoded: bytes) -> list[Change]:
    marks = marks_of(definition)

    def entry(mark: bytes) -> ChangedEntry:
        (score,), (subscores,), (at,) = marks.decode(mark)
        return ChangedEntry(player, score, subscores, at, None, mark)

    changes = []
    while encoded:
        start = 2 + int.from_bytes(encoded[:2])
        middle, end = start + marks.mark_bytes, start + 2 * marks.mark_bytes
        board, old, new = encoded[2:start], encoded[start:middle], encoded[middle:end]
        span, scope = definition.schedule.of(board), scope_of(definition, board)
        window = definition.schedule.names[span.window]
        changes.append(
            Change(window, scope, entry(old) if any(old) else None, entry(new), span.id, board)
        )
        encoded = encoded[end:]
    return changes
