"""`rankband create`, `update`, `list` and `delete`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import Name, flag, option, parse_pairs, time_option
from rankband_ops.cli.output import complain, print_json, print_table, show_time

if TYPE_CHECKING:
    from rankband import Definition

# A table shows the other options only where they differ from their defaults.
_ALWAYS_SHOWN = "order keep decimals subscores windows scopes everyone history"
_CLEARABLE = ("retain", "max-attempts", "tiers", "dump-every", "rules", "unit", "inactive-after")


def _keep(text: str) -> str:
    """The library checks the N."""
    if text not in ("best", "latest", "sum") and not text.startswith("best "):
        raise typer.BadParameter(f"{text!r} is not one of 'best', 'latest', 'sum' or 'best N'")
    return text


@dataclass(frozen=True)
class _Options:
    """The options that both `create` and `update` take."""

    windows: Annotated[
        list[str] | None,
        option(
            "W",
            "all, hourly, daily, weekly, monthly, season, 'last 7d' or a cron line. Repeatable.",
            "--window",
        ),
    ] = None
    scopes: Annotated[
        list[str] | None,
        option(
            "S",
            "Keep a board for each value of this key, such as region or region+mode. Repeatable.",
            "--scope",
        ),
    ] = None
    history: Annotated[
        str | None,
        option("DURATION", "How long match ids are remembered, such as 12h. At first, 7d."),
    ] = None
    timezone: Annotated[
        str | None, option("ZONE", "Of the windows, such as UTC or Europe/Paris.")
    ] = None
    reset_at: Annotated[str | None, option("HH:MM", "When a day, a week and a month begin.")] = None
    week_start: Annotated[str | None, option("DAY", "Such as monday.")] = None
    grace: Annotated[
        str | None, option("DURATION", "A period takes submits for this long after its end.")
    ] = None
    retain: Annotated[str | None, option("DURATION", "Drop a period this long after its end.")] = (
        None
    )
    starts: Annotated[
        datetime | None, time_option("The start of a fixed event. Never changes.")
    ] = None
    ends: Annotated[datetime | None, time_option("The end of a fixed event. Never changes.")] = None
    max_attempts: Annotated[
        int | None, option("N", "The most submits of a player in a period.")
    ] = None
    tiers: Annotated[
        list[str] | None,
        option(
            "NAME=RULE",
            "A rule is like 'top 5%', 'bottom 6' or 'score 1000'. Give all tiers, the best first.",
            "--tier",
        ),
    ] = None
    dump_every: Annotated[
        str | None, option("DURATION", "Write the live boards to the archive this often.")
    ] = None
    rules: Annotated[
        list[str] | None,
        option(
            "NAME=RULE",
            "A fair-play rule, like 'reject score > 9000' or 'hold jump > 500'. Give all rules.",
            "--rule",
        ),
    ] = None
    signed: Annotated[
        bool | None, flag("--signed/--no-signed", "Reject submits that have no good signature.")
    ] = None
    unit: Annotated[
        Literal["seconds"] | None, typer.Option(help="Show scores as times, such as 1:23.456.")
    ] = None
    follow: Annotated[
        list[str] | None, option("KEY", "A scope key whose entries follow the player. Repeatable.")
    ] = None
    inactive_after: Annotated[
        str | None, option("DURATION", "Hide a player whose last submit is this old.")
    ] = None

    def given(self) -> dict[str, Any]:
        tiers, rules = parse_pairs(self.tiers, "--tier"), parse_pairs(self.rules, "--rule")
        options = vars(self) | {"tiers": tiers or None, "rules": rules or None}
        return _given(**options)


@dataclass(frozen=True)
class _Groups:
    """The options of `create` that make `teams` and `leagues`."""

    teams_of: Annotated[str | None, option("NAME", "Rank teams of this leaderboard's players.")] = (
        None
    )
    teams_by: Annotated[str | None, option("KEY", "Its scope whose values are the teams.")] = None
    teams_combine: Annotated[
        str | None, option("sum|best|'best N'", "What a team's score is. By default, sum.")
    ] = None
    league_size: Annotated[int | None, option("N", "Seat players in leagues of this size.")] = None
    divisions: Annotated[
        list[str] | None,
        option("NAME", "Of the leagues, the lowest first. Repeatable.", "--division"),
    ] = None
    promote: Annotated[int | None, option("N", "How many of a full league go up.")] = None
    relegate: Annotated[int | None, option("N", "How many of a full league go down.")] = None

    def given(self) -> dict[str, Any]:
        from rankband import Leagues, Teams

        teams = _given(of=self.teams_of, by=self.teams_by, combine=self.teams_combine)
        if teams and not teams.keys() >= {"of", "by"}:
            raise typer.TyperException("teams need both --teams-of and --teams-by")
        leagues = _given(
            size=self.league_size,
            divisions=self.divisions,
            promote=self.promote,
            relegate=self.relegate,
        )
        if leagues and "size" not in leagues:
            raise typer.TyperException("leagues need --league-size")
        return _given(
            teams=Teams(**teams) if teams else None, leagues=Leagues(**leagues) if leagues else None
        )


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _parse_decimals(text: str) -> int | str:
    try:
        return text if text == "float" else int(text)
    except ValueError:
        problem = f"expected a whole number or float, not {text!r}"
        raise typer.BadParameter(problem, param_hint="--decimals") from None


@command("create")
def create(
    cli: Cli,
    groups: _Groups,
    options: _Options,
    name: Name,
    order: Annotated[
        Literal["high", "low"], typer.Option(help="Which scores are better.")
    ] = "high",
    keep: Annotated[
        str, option("best|latest|sum|'best N'", "What a player's entry is made of.", callback=_keep)
    ] = "best",
    decimals: Annotated[
        str, option("N|float", "Decimal places in a score, or float for doubles.")
    ] = "0",
    subscores: Annotated[
        list[str] | None, option("high|low", "A further tie-break. Repeatable.", "--subscore")
    ] = None,
    subscore_decimals: Annotated[
        list[int] | None, option("N", "Decimal places. Give it once for each subscore, or never.")
    ] = None,
    everyone: Annotated[bool, typer.Option(help="Keep the board without a scope.")] = True,
) -> None:
    """Create a leaderboard. Doing so again with the same options is fine."""

    given = options.given() | groups.given()
    given |= _given(
        decimals=_parse_decimals(decimals), subscores=subscores, subscore_decimals=subscore_decimals
    )
    with cli.connect() as client:
        leaderboard = client.create(name, order=order, keep=keep, everyone=everyone, **given)
        _print_definition(leaderboard.definition(), cli.as_json)


@command("update")
def update(
    cli: Cli,
    options: _Options,
    name: Name,
    clear: Annotated[
        list[str] | None, option("OPTION", f"Unset one of {', '.join(_CLEARABLE)}. Repeatable.")
    ] = None,
    remove_windows: Annotated[
        list[str] | None,
        option("W", "Delete this window's boards, for good. Repeatable.", "--remove-window"),
    ] = None,
    remove_scopes: Annotated[
        list[str] | None,
        option("S", "Delete this scope's boards, for good. Repeatable.", "--remove-scope"),
    ] = None,
) -> None:
    """Add or remove a leaderboard's windows and scopes, or change its other options."""
    import rankband

    given = options.given() | _given(remove_windows=remove_windows, remove_scopes=remove_scopes)
    given |= _cleared(clear or (), given)
    if not given:
        raise rankband.InvalidArgument("nothing to change: see `rankband update --help`")
    with cli.connect() as client:
        leaderboard = client.leaderboard(name)
        before, after = leaderboard.definition(), leaderboard.update(**given)
    _print_definition(after, cli.as_json)
    if not cli.as_json:
        note_shortenings(before, after)


def note_shortenings(before: "Definition", after: "Definition") -> None:
    from rankband.model.times import from_us

    for each in ("history", "retain"):
        if getattr(after, f"{each}_us") < getattr(before, f"{each}_us"):
            until = show_time(from_us(getattr(after.retention, each).until_us))
            complain(
                f"{after.name}: {each} is now shorter. What it no longer covers is hidden, and "
                f"is destroyed at {until} unless {each} is set back before then"
            )


@command("list")
def list_leaderboards(cli: Cli) -> None:
    """List the leaderboards."""

    with cli.connect() as client:
        definitions = client.leaderboards()
    if definitions and not cli.as_json:
        _print_table(definitions)
    else:
        cli.print(list(map(definition_json, definitions)), "no leaderboards")


@command("delete")
def delete(cli: Cli, name: Name) -> None:
    """Delete a leaderboard with all its boards and history."""

    with cli.connect() as client:
        client.delete(name)
    cli.print({"name": name, "deleted": True}, f"deleted {name}")


def _cleared(flags: Sequence[str], given: dict[str, Any]) -> dict[str, None]:
    for name in flags:
        if name not in _CLEARABLE:
            problem = f"expected one of {', '.join(_CLEARABLE)}, not {name!r}"
            raise typer.BadParameter(problem, param_hint="--clear")
        if name.replace("-", "_") in given:
            raise typer.BadParameter(f"{name} is also given a value", param_hint="--clear")
    return dict.fromkeys(name.replace("-", "_") for name in flags)


def definition_json(definition: "Definition") -> dict[str, object]:
    from rankband.model.options import json_options

    return {"name": definition.name, **json_options(definition.options())}


def _print_definition(definition: "Definition", as_json: bool) -> None:
    if as_json:
        print_json(definition_json(definition))
    else:
        _print_table([definition])


def _print_table(definitions: Sequence["Definition"]) -> None:
    from rankband import Definition

    shown = ["name"] + [
        option
        for option, default in Definition("any").options().items()
        if option in _ALWAYS_SHOWN.split()
        or any(getattr(each, option) != default for each in definitions)
    ]
    rows = list(map(_row, definitions))
    print_table([{key: row[key] for key in shown} for row in rows], {"decimals", "max_attempts"})


def _row(definition: "Definition") -> dict[str, object]:
    teams, leagues = definition.teams, definition.leagues
    return vars(definition) | {
        "tiers": dict(definition.tiers),
        "rules": dict(definition.rules),
        "teams": teams and asdict(teams),
        "leagues": leagues and asdict(leagues) | {"divisions": "/".join(leagues.divisions)},
    }
