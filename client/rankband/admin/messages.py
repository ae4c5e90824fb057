"""Values to and from the messages of administrative calls, most of which are of `rankband.v1`."""

import functools
from collections.abc import Container, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import checked_text
from rankband.model.definition import FIXED, Definition
from rankband.model.events import Event
from rankband.model.scores import FLOAT, Subscores, format_score, parse_typed
from rankband.model.times import SECOND_US, to_us
from rankband.results import Move, NewToken, Period, Rollback, TokenInfo
from rankband.transport.messages import to_message
from rankband_protos.internal.operators_pb2 import Tuning
from rankband_protos.v1 import events_pb2, moderation_pb2, tokens_pb2
from rankband_protos.v1 import leaderboard_pb2 as pb


@functools.cache
def numbers(enum: Any) -> Mapping[Any, Any]:
    """An enum's values by the library's words for them: `ROLLBACK_STATE_DRY_RUN` is "dry run"."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return {name.removeprefix(prefix).lower().replace("_", " "): n for name, n in enum.items() if n}


def word_for(enum: Any, number: int, what: str) -> Any:
    """Protobuf lets any number through as an enum, so this is where a wrong one is refused."""
    for word, value in numbers(enum).items():
        if value == number:
            return word
    choices = " or ".join(f"{value} ({word})" for word, value in numbers(enum).items())
    raise InvalidArgument(f"{what} must be {choices}, not {number}")


def timestamp(at: datetime, what: str = "at") -> Timestamp:
    seconds, microseconds = divmod(to_us(at, what), SECOND_US)
    return Timestamp(seconds=seconds, nanos=microseconds * 1000)


def definition_message(source: Definition) -> pb.Definition:
    options = source.options()
    message = pb.Definition(name=source.name, **_option_fields(options, ("keep", "decimals")))
    message.keep = pb.KEEP_BEST_N if source.best_count else numbers(pb.Keep)[source.keep]
    message.best_count, message.float_scores = source.best_count, source.decimals == FLOAT
    message.decimals = 0 if source.decimals == FLOAT else source.decimals
    return message


def update_request(name: str, changes: Mapping[str, Any]) -> pb.UpdateLeaderboardRequest:
    """`changes` have been checked. Those that can never change are left out."""
    fields = _option_fields(changes, FIXED)
    request = pb.UpdateLeaderboardRequest(leaderboard=name)
    fields |= {f"add_{each}": fields.pop(each, ()) for each in ("windows", "scopes", "follow")}
    fields |= {each: {each: fields[each]} for each in ("tiers", "rules") if each in fields}
    # An option that is present but empty is cleared.
    fields |= {"max_attempts": 0} if fields.get("max_attempts", 1) is None else {}
    known = request.DESCRIPTOR.fields_by_name
    request.MergeFrom(type(request)(**{k: v for k, v in fields.items() if k in known}))
    return request


def _option_fields(options: Mapping[str, Any], left_out: Container[str]) -> dict[str, Any]:
    def field(option: str, value: Any) -> Any:
        match option:
            case "order" | "week_start":
                enum = {"order": pb.Order, "week_start": pb.Weekday}[option]
                return numbers(enum)[value]
            case "subscores":
                return [numbers(pb.Order)[order] for order in value]
            case "tiers" | "rules":
                return [{"name": name, "rule": rule} for name, rule in value]
            case "starts" | "ends":
                return value and timestamp(value)
            case "teams" | "leagues":
                return value and asdict(value)
        can_be_empty = option in ("retain", "dump_every", "inactive_after", "unit")
        return (value or "") if can_be_empty else value

    return {each: field(each, value) for each, value in options.items() if each not in left_out}


def setting_message(name: str, value: object) -> Tuning.Setting:
    """One of the planner's settings. The node checks its range."""
    if isinstance(value, bool):
        return Tuning.Setting(name=checked_text(name, "a setting's name"), flag=value)
    if not isinstance(value, int | float) or abs(value) >= 2**63:
        raise InvalidArgument(f"{name} must be a number, or true or false, not {quoted(value)}")
    field = {"whole" if isinstance(value, int) else "number": value}
    return to_message(Tuning.Setting, {"name": checked_text(name, "a setting's name"), **field})


def settings_of(message: Tuning) -> dict[str, Any]:
    return {s.name: getattr(s, s.WhichOneof("value") or "name") for s in message.settings}


def subscore_fields(subscores: Subscores | None) -> dict[str, Any]:
    """Messages have whole subscores as numbers, and all as text if any has decimals."""
    if all(type(subscore) is int for subscore in subscores or ()):
        return {"subscores": subscores}
    return {"decimal_subscores": map(format_score, subscores or ())}


def period_of(message: pb.Period) -> Period:
    start, end = _instant(message, "start"), _instant(message, "end")
    return Period(message.window, message.id, start, end, message.final, message.archived)


def token_of(message: tokens_pb2.Token, secret: str = "") -> TokenInfo:
    role, created = word_for(tokens_pb2.Role, message.role, "role"), message.created.ToDatetime(UTC)
    known = message.name, role, tuple(message.leaderboards), created
    expires, rate = _instant(message, "expires"), message.rate or None
    if secret:
        return NewToken(*known, secret, expires=expires, rate=rate)
    return TokenInfo(*known, expires=expires, rate=rate)


def event_of(message: events_pb2.Event) -> Event:
    """A message has an empty field where an `Event` of that kind has None."""
    kind = word_for(events_pb2.EventKind, message.kind, "kind")
    event = Event(
        id=message.id,
        kind=kind,
        time=_instant(message, "time"),
        leaderboard=message.leaderboard or None,
        leaderboard_id=message.leaderboard_id or None,
        player=message.player or None,
        match_id=message.match_id or None,
        periods=_ordered(message.periods) or None,
        rule=message.rule or None,
        by=message.by or None,
        reason=message.reason if kind == "erase" else message.reason or None,
        rollback=message.rollback or None,
        merge=message.merge or None,
        name=message.name or None,
        state=message.state or None,
    )
    if kind in ("submit", "entry", "withheld"):
        event.scope, event.periods = _ordered(message.scope), _ordered(message.periods)
    if kind in ("move", "seat"):
        event.scope = _ordered(message.scope)
    if kind == "active":
        event.at = _instant(message, "at")
    if kind == "profile":
        event.data = message.data or None
    if message.HasField("score"):
        event.score = parse_typed(message.score)
        event.subscores = (*message.subscores, *map(parse_typed, message.decimal_subscores))
        event.at, event.data = _instant(message, "at"), message.data
    if kind == "submit":
        event.status = word_for(events_pb2.SubmitState, message.status, "status")
        event.improved = message.improved
    return event


def rollback_of(message: moderation_pb2.Rollback) -> Rollback:
    moves = [
        Move(
            *(move.player, move.window, move.period, _ordered(move.scope), move.rank),
            parse_typed(move.old_score),
            parse_typed(move.new_score) if move.HasField("new_score") else None,
        )
        for move in message.moves
    ]
    return Rollback(
        message.id,
        word_for(moderation_pb2.RollbackState, message.state, "state"),
        message.since.ToDatetime(UTC),
        message.until.ToDatetime(UTC),
        *(message.amend, message.by, message.reason, message.submits, message.refused),
        list(message.final_periods),
        moves,
    )


def _ordered(pairs: Mapping[str, str]) -> dict[str, str]:
    """A message's map has no order of its own."""
    return dict(sorted(pairs.items()))


def _instant(message: Any, field: str) -> datetime | None:
    return getattr(message, field).ToDatetime(UTC) if message.HasField(field) else None
