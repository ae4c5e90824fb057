"""`rankband create`, `update`, `list` and `delete`."""

from collections.abc import Sequence
from dataclasses import dataclass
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
_CLEARABLE = ("retain", "max-attempts", "tiers", "dump-every", "rules")


@dataclass(frozen=True)
class _Options:
    """The options that both `create` and `update` take."""

    windows: Annotated[
        list[str] | None,
        option(
            "W",
            "all, hourly, daily, weekly, monthly, season or a cron line. Repeatable.",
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
            "A rule is like 'top 100', 'top 5%' or 'score 1000'. Give all tiers, the best first.",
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

    def given(self) -> dict[str, Any]:
        tiers, rules = parse_pairs(self.tiers, "--tier"), parse_pairs(self.rules, "--rule")
        options = vars(self) | {"tiers": tiers or None, "rules": rules or None}
        return {name: value for name, value in options.items() if value is not None}


@command("create")
def create(
    cli: Cli,
    options: _Options,
    name: Name,
    order: Annotated[
        Literal["high", "low"], typer.Option(help="Which scores are better.")
    ] = "high",
    keep: Annotated[
        Literal["best", "latest", "sum"], typer.Option(help="What a player's entry is made of.")
    ] = "best",
    decimals: Annotated[int, option("N", "Decimal places in a score.")] = 0,
    subscores: Annotated[
        list[str] | None, option("high|low", "A further tie-break. Repeatable.", "--subscore")
    ] = None,
    everyone: Annotated[bool, typer.Option(help="Keep the board without a scope.")] = True,
) -> None:
    """Create a leaderboard. Doing so again with the same options is fine."""

    given: dict[str, Any] = options.given() | {"subscores": subscores or ()}
    with cli.connect() as client:
        leaderboard = client.create(
            name, order=order, keep=keep, decimals=decimals, everyone=everyone, **given
        )
        _print_definition(leaderboard.definition(), cli.as_json)


@command("update")
def update(
    cli: Cli,
    options: _Options,
    name: Name,
    clear: Annotated[
        list[str] | None, option("OPTION", f"Unset one of {', '.join(_CLEARABLE)}. Repeatable.")
    ] = None,
) -> None:
    """Add windows or scopes to a leaderboard, or change its other options."""
    import rankband

    given = options.given()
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
    from rankband.model.definition import json_options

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
    rows = [
        vars(each) | {"tiers": dict(each.tiers), "rules": dict(each.rules)} for each in definitions
    ]
    print_table([{key: row[key] for key in shown} for row in rows], {"decimals", "max_attempts"})
