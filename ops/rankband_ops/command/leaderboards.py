"""`rankband create`, `update`, `list` and `delete`."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    Json,
    Name,
    parse_pairs,
    time_option,
)
from rankband_ops.command.output import complain, print_json, print_result, print_table, show_time

if TYPE_CHECKING:
    from rankband import Definition

# A table shows the other options only where they differ from their defaults.
_ALWAYS_SHOWN = (
    "order",
    "keep",
    "decimals",
    "subscores",
    "windows",
    "scopes",
    "everyone",
    "history",
)
_CLEARABLE = ("retain", "max-attempts", "tiers", "dump-every", "rules")

_Windows = Annotated[
    list[str] | None,
    typer.Option(
        "--window",
        metavar="W",
        help="all, hourly, daily, weekly, monthly, season or a cron line. Repeatable.",
    ),
]
_Scopes = Annotated[
    list[str] | None,
    typer.Option(
        "--scope",
        metavar="S",
        help="Keep a board for each value of this key, such as region or region+mode. Repeatable.",
    ),
]
_History = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="How long match ids are remembered, such as 12h or 30d."),
]
_Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Of the windows, such as UTC or Europe/Paris.")
]
_ResetAt = Annotated[
    str | None, typer.Option(metavar="HH:MM", help="When a day, a week and a month begin.")
]
_WeekStart = Annotated[str | None, typer.Option(metavar="DAY", help="Such as monday.")]
_Grace = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="A period takes submits for this long after its end."),
]
_Retain = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Drop a period this long after its end.")
]
_Starts = Annotated[datetime | None, time_option("The start of a fixed event. Never changes.")]
_Ends = Annotated[datetime | None, time_option("The end of a fixed event. Never changes.")]
_MaxAttempts = Annotated[
    int | None, typer.Option(metavar="N", help="The most submits of a player in a period.")
]
_Tiers = Annotated[
    list[str] | None,
    typer.Option(
        "--tier",
        metavar="NAME=RULE",
        help="A rule is like 'top 100', 'top 5%' or 'score 1000'. Give all tiers, the best first.",
    ),
]
_DumpEvery = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Write the live boards to the archive this often."),
]
_Rules = Annotated[
    list[str] | None,
    typer.Option(
        "--rule",
        metavar="NAME=RULE",
        help="A fair-play rule, like 'reject score > 9000' or 'hold jump > 500'. Give all rules.",
    ),
]
_Signed = Annotated[
    bool | None,
    typer.Option("--signed/--no-signed", help="Reject submits that have no good signature."),
]


def create(
    name: Name,
    order: Annotated[
        Literal["high", "low"], typer.Option(help="Which scores are better.")
    ] = "high",
    keep: Annotated[
        Literal["best", "latest", "sum"], typer.Option(help="What a player's entry is made of.")
    ] = "best",
    decimals: Annotated[int, typer.Option(metavar="N", help="Decimal places in a score.")] = 0,
    subscores: Annotated[
        list[str] | None,
        typer.Option("--subscore", metavar="high|low", help="A further tie-break. Repeatable."),
    ] = None,
    windows: _Windows = None,
    scopes: _Scopes = None,
    everyone: Annotated[bool, typer.Option(help="Keep the board without a scope.")] = True,
    history: _History = "7d",
    timezone: _Timezone = None,
    reset_at: _ResetAt = None,
    week_start: _WeekStart = None,
    grace: _Grace = None,
    retain: _Retain = None,
    starts: _Starts = None,
    ends: _Ends = None,
    max_attempts: _MaxAttempts = None,
    tiers: _Tiers = None,
    dump_every: _DumpEvery = None,
    rules: _Rules = None,
    signed: _Signed = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Create a leaderboard. Doing so again with the same options is fine."""
    import rankband

    given = _given(
        subscores=subscores,
        windows=windows,
        scopes=scopes,
        history=history,
        timezone=timezone,
        reset_at=reset_at,
        week_start=week_start,
        grace=grace,
        retain=retain,
        starts=starts,
        ends=ends,
        max_attempts=max_attempts,
        tiers=parse_pairs(tiers, "--tier") or None,
        dump_every=dump_every,
        rules=parse_pairs(rules, "--rule") or None,
        signed=signed,
    )
    with rankband.connect(address) as client:
        leaderboard = client.create(
            name, order=order, keep=keep, decimals=decimals, everyone=everyone, **given
        )
        _print_definition(leaderboard.definition(), as_json)


def update(
    name: Name,
    windows: _Windows = None,
    scopes: _Scopes = None,
    history: _History = None,
    timezone: _Timezone = None,
    reset_at: _ResetAt = None,
    week_start: _WeekStart = None,
    grace: _Grace = None,
    retain: _Retain = None,
    starts: _Starts = None,
    ends: _Ends = None,
    max_attempts: _MaxAttempts = None,
    tiers: _Tiers = None,
    dump_every: _DumpEvery = None,
    rules: _Rules = None,
    signed: _Signed = None,
    clear: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION", help=f"Unset one of {', '.join(_CLEARABLE)}. Repeatable."),
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Add windows or scopes to a leaderboard, or change its other options."""
    import rankband

    given = _given(
        windows=windows,
        scopes=scopes,
        history=history,
        timezone=timezone,
        reset_at=reset_at,
        week_start=week_start,
        grace=grace,
        retain=retain,
        starts=starts,
        ends=ends,
        max_attempts=max_attempts,
        tiers=parse_pairs(tiers, "--tier") or None,
        dump_every=dump_every,
        rules=parse_pairs(rules, "--rule") or None,
        signed=signed,
    )
    given |= _cleared(clear or (), given)
    if not given:
        raise rankband.InvalidArgument("nothing to change: see `rankband update --help`")
    with rankband.connect(address) as client:
        leaderboard = client.leaderboard(name)
        before, after = leaderboard.definition(), leaderboard.update(**given)
    _print_definition(after, as_json)
    if not as_json:
        note_shortenings(before, after)


def note_shortenings(before: "Definition", after: "Definition") -> None:
    from rankband.times import from_us

    for option in ("history", "retain"):
        if getattr(after, f"{option}_us") < getattr(before, f"{option}_us"):
            until = show_time(from_us(getattr(after.retention, option).until_us))
            complain(
                f"{after.name}: {option} is now shorter. What it no longer covers is hidden, and "
                f"is destroyed at {until} unless {option} is set back before then"
            )


def list_leaderboards(address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """List the leaderboards."""
    import rankband

    with rankband.connect(address) as client:
        definitions = client.leaderboards()
    if definitions and not as_json:
        _print_table(definitions)
    else:
        print_result(list(map(definition_json, definitions)), "no leaderboards", as_json)


def delete(name: Name, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Delete a leaderboard with all its boards and history."""
    import rankband

    with rankband.connect(address) as client:
        client.delete(name)
    print_result({"name": name, "deleted": True}, f"deleted {name}", as_json)


def _given(**options: object) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value is not None}


def _cleared(flags: Sequence[str], given: dict[str, Any]) -> dict[str, None]:
    for flag in flags:
        if flag not in _CLEARABLE:
            problem = f"expected one of {', '.join(_CLEARABLE)}, not {flag!r}"
            raise typer.BadParameter(problem, param_hint="--clear")
        if flag.replace("-", "_") in given:
            raise typer.BadParameter(f"{flag} is also given a value", param_hint="--clear")
    return dict.fromkeys(flag.replace("-", "_") for flag in flags)


def definition_json(definition: "Definition") -> dict[str, object]:
    from rankband.definition import json_options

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
        if option in _ALWAYS_SHOWN or any(getattr(each, option) != default for each in definitions)
    ]
    rows = [
        vars(each) | {"tiers": dict(each.tiers), "rules": dict(each.rules)} for each in definitions
    ]
    print_table([{key: row[key] for key in shown} for row in rows], {"decimals", "max_attempts"})
