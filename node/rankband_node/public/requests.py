"""Requests as arguments of the client library, which checks whatever is not about protobuf."""

from collections.abc import Sized
from datetime import UTC, datetime
from typing import Any, TypedDict

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from rankband import limits
from rankband.checks import check_whole
from rankband.errors import InvalidArgument
from rankband.results import Submit, Ties
from rankband_node.public.enums import KEEPS, ORDERS, TIES, word_for
from rankband_protos.v1 import leaderboard_pb2 as pb

_DEFAULT_SIZES = {pb.TopRequest: 10, pb.PageRequest: 50, pb.ScanRequest: 1_000}
_DEFAULT_EACH_SIDE = 5


class ReadOptions(TypedDict):
    """The options that reads take whether or not they return entries."""

    ties: Ties
    min_cut: str | None
    max_age: float | None


def rows_of(request: Message) -> int:
    """How many rows a request carries or asks for. Refuses one that is too large."""
    match request:
        case pb.SubmitManyRequest():
            return _length(request.submissions, limits.SUBMIT_ROWS, "submissions")
        case pb.RanksRequest() | pb.FriendsRequest():
            return _length(request.players, limits.READ_PLAYERS, "players")
        case pb.TopRequest() | pb.PageRequest():
            return size(request)
        case pb.AroundRequest():
            return 2 * each_side(request) + 1
    return 1


def size(request: pb.TopRequest | pb.PageRequest | pb.ScanRequest) -> int:
    if not request.HasField("size"):
        return _DEFAULT_SIZES[type(request)]
    least = 1 if isinstance(request, pb.ScanRequest) else 0
    check_whole("size", request.size, least, limits.PAGE_ENTRIES)
    return request.size


def each_side(request: pb.AroundRequest) -> int:
    if not request.HasField("each_side"):
        return _DEFAULT_EACH_SIDE
    check_whole("each_side", request.each_side, 0, (limits.PAGE_ENTRIES - 1) // 2)
    return request.each_side


def create_options(definition: pb.Definition) -> dict[str, Any]:
    """What is left unset is left out, so that the defaults are those of the client library."""
    options: dict[str, Any] = {
        "order": definition.order and word_for(definition.order, ORDERS, "order"),
        "keep": definition.keep and word_for(definition.keep, KEEPS, "keep"),
        "decimals": definition.decimals,
        "subscores": [word_for(o, ORDERS, "a subscore's order") for o in definition.subscores],
        "windows": list(definition.windows),
        "scopes": list(definition.scopes),
        "history": definition.history,
    }
    given = {option: value for option, value in options.items() if value}
    if definition.HasField("everyone"):
        given["everyone"] = definition.everyone
    return given


def update_options(request: pb.UpdateLeaderboardRequest) -> dict[str, Any]:
    options = {"scopes": list(request.add_scopes), "history": request.history}
    return {option: value for option, value in options.items() if value}


def submit(row: pb.Submission) -> Submit:
    return Submit(
        row.player,
        required_score(row.score),
        match_id=row.match_id or None,
        at=_datetime(row.at) if row.HasField("at") else None,
        scope=dict(row.scope) or None,
        subscores=list(row.subscores) or None,
        data=row.data or None,
    )


def required_score(score: str) -> str:
    if not score:
        raise InvalidArgument('score is required; zero is "0"')
    return score


def read_options(options: pb.ReadOptions) -> ReadOptions:
    return {
        "ties": word_for(options.ties or pb.TIES_ORDINAL, TIES, "ties"),
        "min_cut": options.min_cut or None,
        "max_age": _max_age(options.max_age) if options.HasField("max_age") else None,
    }


def _length(rows: Sized, most: int, what: str) -> int:
    if len(rows) > most:
        raise InvalidArgument(f"a request holds at most {most:,} {what}, not {len(rows):,}")
    return len(rows)


def _datetime(at: Timestamp) -> datetime:
    try:
        return at.ToDatetime(UTC)
    except ValueError:
        raise InvalidArgument(
            "at must be in the years 1 to 9999 with nanos from 0 to 999,999,999, "
            f"not seconds={at.seconds}, nanos={at.nanos}"
        ) from None


def _max_age(age: Duration) -> float:
    if age.seconds < 0 or not 0 <= age.nanos < 10**9:
        raise InvalidArgument(
            "max_age must be a valid duration of zero or more, "
            f"not seconds={age.seconds}, nanos={age.nanos}"
        )
    return age.seconds + age.nanos / 10**9
