"""A batch of submits and the ledger's verdicts on it, as columns."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from rankband import limits
from rankband.boards import scope_of
from rankband.definition import Definition
from rankband.errors import Error, InvalidArgument
from rankband.keys import Marks, is_time
from rankband.results import Change, ChangedEntry
from rankband.text import SEPARATOR, split_texts
from rankband.wire.methods import from_failure, reference, to_failure
from rankband.wire.packing import split_packed
from rankband_protos.internal import client_pb2 as pb

# One submit: player, match id, points, time, scope and data. The last three may be empty.
Row = tuple[bytes, bytes, bytes, bytes, bytes, bytes]


def pack_submits(definition: Definition, partition: int, rows: list[Row]) -> pb.SubmitRequest:
    players, match_ids, points, times, scopes, data = zip(*rows, strict=True)
    return pb.SubmitRequest(
        definition=reference(definition),
        partition=partition,
        players=SEPARATOR.join(players),
        match_ids=SEPARATOR.join(match_ids),
        points=b"".join(points),
        times=times if any(times) else (),
        scopes=scopes if any(scopes) else (),
        data=data if any(data) else (),
    )


def unpack_submits(definition: Definition, request: pb.SubmitRequest) -> list[Row]:
    """Checks every column, so that the ledger can trust its rows."""
    players = split_texts(request.players, "player ids", limits.SUBMIT_ROWS)
    match_ids = split_texts(request.match_ids, "match ids", limits.SUBMIT_ROWS)
    count, width = len(players), Marks(definition).points_bytes
    times, scopes, data = (
        list(column) or [b""] * count for column in (request.times, request.scopes, request.data)
    )
    if len(request.points) != count * width or {*map(len, (match_ids, times, scopes, data))} != {
        count
    }:
        raise InvalidArgument("the batch has columns of different lengths")
    if not all(map(is_time, filter(None, times))) or max(map(len, data)) > limits.DATA_BYTES:
        raise InvalidArgument("the batch has malformed times or too much data")
    for scope in filter(None, set(scopes)):
        split_texts(scope, "scope values", len(definition.scope_keys), allow_empty=True)
    points = split_packed(request.points, width)
    return list(zip(players, match_ids, points, times, scopes, data, strict=True))


class Outcome(IntEnum):
    APPLIED = 0
    IMPROVED = 1
    DUPLICATE = 2
    DUPLICATE_OF_IMPROVED = 3
    REFUSED = 4


@dataclass(slots=True)
class Verdicts:
    """What became of each row of a batch."""

    outcomes: bytearray = field(default_factory=bytearray)
    changes: list[bytes] = field(default_factory=list)
    refusals: dict[int, Error] = field(default_factory=dict)

    def part(self, start: int, count: int) -> Self:
        end = start + count
        refusals = {row - start: e for row, e in self.refusals.items() if start <= row < end}
        return type(self)(self.outcomes[start:end], self.changes[start:end], refusals)

    def extend(self, later: Self) -> None:
        self.refusals |= {len(self.outcomes) + row: e for row, e in later.refusals.items()}
        self.outcomes += later.outcomes
        self.changes += later.changes

    def pack(self, position: int) -> pb.SubmitReply:
        return pb.SubmitReply(
            position=position,
            outcomes=bytes(self.outcomes),
            changes=self.changes,
            refusals={row: to_failure(error) for row, error in self.refusals.items()},
        )

    @classmethod
    def unpack(cls, reply: pb.SubmitReply) -> Self:
        refusals = {row: from_failure(failure) for row, failure in reply.refusals.items()}
        return cls(bytearray(reply.outcomes), list(reply.changes), refusals)


def change_header(board: bytes) -> bytes:
    """A change is this header, the old mark or zeros, and the new mark."""
    return len(board).to_bytes(2) + board


def decode_changes(definition: Definition, player: str, encoded: bytes) -> list[Change]:
    marks = Marks(definition)
    changes = []
    while encoded:
        start = 2 + int.from_bytes(encoded[:2])
        middle, end = start + marks.mark_bytes, start + 2 * marks.mark_bytes
        existed = any(encoded[start:middle])
        columns = marks.decode(encoded[start if existed else middle : end])
        entries = [ChangedEntry(player, *values) for values in zip(*columns, strict=True)]
        scope = scope_of(definition, encoded[2:start])
        changes.append(Change("all", scope, entries[0] if existed else None, entries[-1]))
        encoded = encoded[end:]
    return changes
