"""`rankband profile`, `move`, `league` and `catch-up`."""

import os
from typing import Annotated

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.options import (
    Name,
    Period,
    PeriodsAgo,
    Player,
    Scope,
    Ties,
    option,
    parse_pairs,
)
from rankband_ops.cli.output import print_json, printable, profile_json, ranked_json


@command("profile set")
def set_profile(
    cli: Cli,
    player: Player,
    name: Annotated[str | None, option("TEXT", "Shown beside the player's id.")] = None,
    data: Annotated[str | None, option("TEXT", "Such as an avatar's id; at most 1 KiB.")] = None,
) -> None:
    """Replace a player's profile. The part that is not given is cleared."""
    if not (name or data):
        raise typer.TyperException("give --name or --data, or use `rankband profile clear`")
    with cli.connect() as client:
        client.set_profile(player, name=name or None, data=os.fsencode(data) if data else None)
    cli.print({"player": player, "set": True}, f"set the profile of {player}")


@command("profile show")
def show_profile(cli: Cli, player: Player) -> None:
    """Show a player's profile."""
    with cli.connect() as client:
        profile = client.profile(player)
    if not profile:
        raise typer.TyperException(f"{player!r} has no profile")
    data = profile.data.decode(errors="backslashreplace") if profile.data else None
    row = {"player": player, "name": profile.name, "data": data}
    cli.print_list({"player": player, **profile_json(profile)}, [row])


@command("profile clear")
def clear_profile(cli: Cli, player: Player) -> None:
    """Remove a player's name and data."""
    with cli.connect() as client:
        client.set_profile(player)
    cli.print({"player": player, "cleared": True}, f"cleared the profile of {player}")


@command("move")
def move(
    cli: Cli,
    name: Name,
    player: Player,
    scope: Scope = None,
    leave: Annotated[
        list[str] | None, option("KEY", "Leave this scope, such as clan. Repeatable.")
    ] = None,
) -> None:
    """Give a player other values for keys in `follow`. Their open entries go along."""
    values: dict[str, str | None] = {**parse_pairs(scope, "--scope")}
    for key in (key for key in leave or () if key in values):
        raise typer.BadParameter(f"{key!r} is also given a value", param_hint="--leave")
    if not (values := values | dict.fromkeys(leave or ())):
        raise typer.TyperException("give --scope or --leave")
    with cli.leaderboard(name) as leaderboard:
        changed = leaderboard.move(player, scope=values)
    place = ", ".join(f"{key}={value}" if value else f"no {key}" for key, value in values.items())
    sentence = f"{player} {'now has' if changed else 'already had'} {place}"
    cli.print({"player": player, "scope": values, "changed": changed}, sentence)


@command("league")
def league(
    cli: Cli,
    name: Name,
    player: Player,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    ties: Ties = "ordinal",
) -> None:
    """Show the league in which a player has a seat."""
    from rankband.limits import LEAGUE_SEATS

    with cli.displaying(name) as (leaderboard, display):
        found = leaderboard.league(player, period=period, periods_ago=periods_ago)
        if not found:
            raise typer.TyperException(f"{player!r} has no league in this period of {name!r}")
        page = found.board.top(LEAGUE_SEATS, ties=ties)
        if cli.as_json:
            display.add_profiles(page)
            about = {"id": found.id, "division": found.division, "period": found.period}
            print_json(about | {"entries": [ranked_json(entry, page) for entry in page]})
        else:
            print(printable(f"league {found.id}, division {found.division}, period {found.period}"))
            display.print_entries(page, page)


@command("catch-up")
def catch_up(cli: Cli, name: Name) -> None:
    """Wait until a leaderboard of teams counts all that its source has acknowledged."""
    with cli.leaderboard(name) as leaderboard:
        leaderboard.catch_up()
    cli.print({"name": name, "caught_up": True}, f"{name} has caught up")
