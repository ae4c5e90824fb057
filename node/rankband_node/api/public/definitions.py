"""Definitions and their changes as options of the client library."""

from collections.abc import Iterable
from typing import Any

from rankband.admin.messages import word_for
from rankband.errors import InvalidArgument, quoted
from rankband.model.leagues import Leagues
from rankband.model.scores import FLOAT
from rankband.model.teams import Teams
from rankband_node.rpc.requests import instant
from rankband_protos.v1 import leaderboard_pb2 as pb


def create_options(definition: pb.Definition) -> dict[str, Any]:
    """What is left unset is left out, so that the defaults are those of the client library."""
    teams = definition.teams
    if definition.float_scores and definition.decimals:
        raise InvalidArgument("float_scores cannot be combined with decimals")
    given = _without_empty(
        order=definition.order and word_for(pb.Order, definition.order, "order"),
        keep=_keep_of(definition),
        decimals=FLOAT if definition.float_scores else definition.decimals,
        subscore_decimals=list(definition.subscore_decimals),
        unit=definition.unit,
        follow=list(definition.follow),
        inactive_after=definition.inactive_after,
        teams=definition.HasField("teams") and Teams(teams.of, teams.by, teams.combine or "sum"),
        leagues=definition.HasField("leagues") and _leagues_of(definition.leagues),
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


def _keep_of(definition: pb.Definition) -> str:
    if definition.keep == pb.KEEP_BEST_N:
        if not definition.best_count:
            raise InvalidArgument("KEEP_BEST_N needs best_count")
        return f"best {definition.best_count}"
    if definition.best_count:
        raise InvalidArgument("best_count needs KEEP_BEST_N")
    return word_for(pb.Keep, definition.keep, "keep") if definition.keep else ""


def _leagues_of(given: pb.Leagues) -> Leagues:
    divisions = list(given.divisions) or Leagues.divisions
    return Leagues(given.size, divisions, given.promote, given.relegate)


def update_options(request: pb.UpdateLeaderboardRequest) -> dict[str, Any]:
    """What is absent is left out, and what is present but empty is cleared."""
    given = _without_empty(
        windows=list(request.add_windows),
        scopes=list(request.add_scopes),
        follow=list(request.add_follow),
        remove_windows=list(request.remove_windows),
        remove_scopes=list(request.remove_scopes),
    )
    for option in ("retain", "max_attempts", "dump_every", "inactive_after", "unit"):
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
