"""Definitions and their changes as options of the client library."""

from collections.abc import Iterable
from typing import Any

from rankband.admin.messages import word_for
from rankband.errors import InvalidArgument, quoted
from rankband_node.rpc.requests import instant
from rankband_protos.v1 import leaderboard_pb2 as pb


def create_options(definition: pb.Definition) -> dict[str, Any]:
    """What is left unset is left out, so that the defaults are those of the client library."""
    given = _without_empty(
        order=definition.order and word_for(pb.Order, definition.order, "order"),
        keep=definition.keep and word_for(pb.Keep, definition.keep, "keep"),
        decimals=definition.decimals,
        subscores=[word_for(pb.Order, o, "a subscore's order") for o in definition.subscores],
        windows=list(definition.windows),
        scopes=list(definition.scopes),
        retain=definition.retain,
        starts=definition.HasField("starts") and instant(definition.starts, "starts"),
        ends=definition.HasField("ends") and instant(definition.ends, "ends"),
        tiers=_by_name(definition.tiers, "tiers"),
        dump_every=definition.dump_every,
        rules=_by_name(definition.rules, "rules"),
        signed=definition.signed,
    )
    for option in ("everyone", "max_attempts"):
        if definition.HasField(option):
            given[option] = getattr(definition, option)
    return given | _with_defaults(definition)


def update_options(request: pb.UpdateLeaderboardRequest) -> dict[str, Any]:
    """What is absent is left out, and what is present but empty is cleared."""
    given = _without_empty(windows=list(request.add_windows), scopes=list(request.add_scopes))
    for option in ("retain", "max_attempts", "dump_every"):
        if request.HasField(option):
            given[option] = getattr(request, option) or None
    if request.HasField("tiers"):
        given["tiers"] = _by_name(request.tiers.tiers, "tiers")
    if request.HasField("rules"):
        given["rules"] = _by_name(request.rules.rules, "rules")
    if request.HasField("signed"):
        given["signed"] = request.signed
    return given | _with_defaults(request)


def _with_defaults(source: pb.Definition | pb.UpdateLeaderboardRequest) -> dict[str, Any]:
    """The options that always have a value, so that empty can only mean not given."""
    return _without_empty(
        history=source.history,
        timezone=source.timezone,
        reset_at=source.reset_at,
        week_start=source.week_start and word_for(pb.Weekday, source.week_start, "week_start"),
        grace=source.grace,
    )


def _without_empty(**options: object) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value}


def _by_name(rows: Iterable[pb.Tier | pb.Rule], what: str) -> dict[str, str]:
    rules: dict[str, str] = {}
    for row in rows:
        if row.name in rules:
            raise InvalidArgument(f"two {what} are named {quoted(row.name)}")
        rules[row.name] = row.rule
    return rules
