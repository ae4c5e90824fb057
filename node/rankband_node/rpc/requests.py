"""Public requests as arguments of the client library, which checks all that is not protobuf's."""

from collections.abc import Sized
from datetime import UTC, datetime
from typing import Any, TypedDict

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from rankband import limits
from rankband.admin.messages import word_for
from rankband.errors import InvalidArgument
from rankband.model.checks import check_whole
from rankband.results import Ties
from rankband_protos.v1 import leaderboard_pb2 as pb
from rankband_protos.v1.events_pb2 import WatchEventsRequest
from rankband_protos.v1.moderation_pb2 import HistoryRequest, ListHeldRequest, RollbackRequest

_SIZES: dict[type, tuple[int, int, int]] = {  # The default, the least and the most.
    pb.TopRequest: (10, 0, limits.PAGE_ENTRIES),
    pb.WatchTopRequest: (10, 0, limits.PAGE_ENTRIES),
    pb.PageRequest: (50, 0, limits.PAGE_ENTRIES),
    pb.ScanRequest: (1_000, 1, limits.PAGE_ENTRIES),
    pb.ListPeriodsRequest: (100, 0, limits.LISTED),
    pb.ListBoardsRequest: (100, 1, limits.LISTED),
    ListHeldRequest: (100, 1, limits.LISTED),
    HistoryRequest: (100, 1, limits.LISTED),
}
_DEFAULT_EACH_SIDE = 5
_STANDINGS_ROWS = 100  # An estimate: only the answer tells how many boards a player is on.
_EVENTS_ROWS = 1_000  # An estimate too, of one batch of the stream.


class ReadArguments(TypedDict):
    """The options that reads take whether or not they return entries."""

    ties: Ties
    min_cut: str | None
    max_age: float | None


class EntryArguments(ReadArguments):
    with_data: bool
    with_profile: bool


class PeriodChoice(TypedDict):
    window: str | None
    periods_ago: int
    at: datetime | None
    period: str | None


def rows_of(request: Message) -> int:
    """How many rows a request carries or asks for. Refuses one that is too large."""
    match request:
        case pb.SubmitManyRequest():
            return _length(request.submissions, limits.SUBMIT_ROWS, "submissions")
        case pb.RanksRequest() | pb.FriendsRequest():
            return _length(request.players, limits.READ_PLAYERS, "players")
        case pb.StandingsRequest():
            return _STANDINGS_ROWS
        case WatchEventsRequest():
            return _EVENTS_ROWS
        case RollbackRequest():
            named = _length(request.players.players, limits.ROLLBACK_PLAYERS, "players")
            return limits.LISTED if request.dry_run else max(named, 1)
        case pb.AroundRequest():
            return 2 * each_side(request) + 1
    return size(request) if type(request) in _SIZES else 1


def size(request: Any) -> int:
    default, least, most = _SIZES[type(request)]
    if not request.HasField("size"):
        return default
    check_whole("size", request.size, least, most)
    return int(request.size)


def each_side(request: pb.AroundRequest) -> int:
    if not request.HasField("each_side"):
        return _DEFAULT_EACH_SIDE
    check_whole("each_side", request.each_side, 0, (limits.PAGE_ENTRIES - 1) // 2)
    return request.each_side


def submit_arguments(row: pb.Submission) -> dict[str, Any]:
    return {
        "player": row.player,
        "score": required_score(row.score),
        "match_id": row.match_id or None,
        "at": instant(row.at, "at") if row.HasField("at") else None,
        "scope": dict(row.scope) or None,
        "subscores": subscores(row),
        "data": row.data or None,
        "windows": list(row.windows) or None,
        "signature": row.signature or None,
    }


def subscores(source: pb.Submission | pb.RankOfScoreRequest) -> list[int | str] | None:
    if source.subscores and source.decimal_subscores:
        raise InvalidArgument("give either subscores or decimal_subscores")
    return [*source.subscores, *source.decimal_subscores] or None


def required_score(score: str) -> str:
    if not score:
        raise InvalidArgument('score is required; zero is "0"')
    return score


def read_options(options: pb.ReadOptions) -> ReadArguments:
    return {
        "ties": _ties(options.ties),
        "min_cut": options.min_cut or None,
        "max_age": _seconds(options.max_age, "max_age") if options.HasField("max_age") else None,
    }


def entry_options(options: pb.ReadOptions) -> EntryArguments:
    return {
        **read_options(options),
        "with_data": options.with_data,
        "with_profile": options.with_profile,
    }


def watch_options(request: pb.WatchTopRequest | pb.WatchRankRequest) -> dict[str, Any]:
    options: dict[str, Any] = {"ties": _ties(request.ties), "with_profile": request.with_profile}
    if request.HasField("every"):
        options["every"] = _seconds(request.every, "every")
    return options


def follow(request: pb.WatchFinalsRequest | WatchEventsRequest) -> bool:
    return request.follow or not request.HasField("follow")


def period_choice(source: pb.Board | pb.ListBoardsRequest | pb.StandingsRequest) -> PeriodChoice:
    return {
        "window": source.window or None,
        "periods_ago": source.periods_ago,
        "at": instant(source.at, "at") if source.HasField("at") else None,
        "period": source.period if source.HasField("period") else None,
    }


def instant(at: Timestamp, what: str) -> datetime:
    try:
        return at.ToDatetime(UTC)
    except ValueError:
        raise InvalidArgument(
            f"{what} must be in the years 1 to 9999 with nanos from 0 to 999,999,999, "
            f"not seconds={at.seconds}, nanos={at.nanos}"
        ) from None


def _length(rows: Sized, most: int, what: str) -> int:
    if len(rows) > most:
        raise InvalidArgument(f"a request holds at most {most:,} {what}, not {len(rows):,}")
    return len(rows)


def _ties(ties: pb.Ties.ValueType) -> Ties:
    word: Ties = word_for(pb.Ties, ties, "ties") if ties else "ordinal"
    return word


def _seconds(duration: Duration, what: str) -> float:
    if duration.seconds < 0 or not 0 <= duration.nanos < 10**9:
        raise InvalidArgument(
            f"{what} must be a valid duration of zero or more, "
            f"not seconds={duration.seconds}, nanos={duration.nanos}"
        )
    return duration.seconds + duration.nanos / 10**9
