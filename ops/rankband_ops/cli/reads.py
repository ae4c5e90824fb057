"""`rankband top`, `rank`, `around`, `standings` and `score-at`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.cli import output
from rankband_ops.cli.command import Cli, command, until_stopped
from rankband_ops.cli.display import INEXACT, Display
from rankband_ops.cli.options import (
    At,
    BoardChoice,
    Name,
    Period,
    PeriodsAgo,
    Player,
    Ties,
    argument,
    flag,
    option,
)

if TYPE_CHECKING:
    from rankband import RankUpdate

_DEFAULT_ENTRIES = 10


@command("top")
def top(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    n: Annotated[int, option("N", "How many entries.", "-n")] = 10,
    ties: Ties = "ordinal",
) -> None:
    """Show the best entries of a board."""
    with cli.board(name, choice) as (board, display):
        page = board.top(n, ties=ties)
        display.print_entries(page, page)


@command("rank")
def rank(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    player: Player,
    ties: Ties = "ordinal",
    approximate: Annotated[
        bool, flag("--approximate", "Answer from a histogram, with a bound in ranks.")
    ] = False,
) -> None:
    """Show a player's rank."""
    with cli.board(name, choice) as (board, display):
        standing = board.rank(player, ties=ties, approximate=approximate)
        if standing is None:
            raise _no_entry(name, player)
        if cli.as_json:
            display.add_profiles([standing])
            output.print_json([output.standing_json(standing)])
        else:
            display.print_entries([standing], standing)
            if approximate:
                print(f"the rank is off by at most {standing.rank_error:,}")


@command("around")
def around(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    player: Player,
    k: Annotated[int, option("K", "How many on each side.", "-k")] = 5,
    ties: Ties = "ordinal",
) -> None:
    """Show a player among those just above and below."""
    with cli.board(name, choice) as (board, display):
        page = board.around(player, k, ties=ties)
        if not page:
            raise _no_entry(name, player)
        display.print_entries(page, page)


@command("standings")
def standings(
    cli: Cli,
    name: Name,
    player: Player,
    window: Annotated[
        str | None, option("W", "By default all; the first with --period or --periods-ago.")
    ] = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    ties: Ties = "ordinal",
) -> None:
    """Show a player's rank on every board that they are on."""
    with cli.displaying(name) as (leaderboard, display):
        found = leaderboard.standings(
            player, window, period=period, periods_ago=periods_ago, at=at, ties=ties
        )
        if cli.as_json:
            display.add_profiles(found)
    if cli.as_json or not found:
        rows = [
            {"window": s.window, "period": s.period, "scope": s.scope, **output.standing_json(s)}
            for s in found
        ]
        cli.print(rows, f"{player} has no entry")
        return
    rows = [
        {
            "window": s.window,
            "period": s.period,
            "board": output.scope_cell(s.scope),
            "entries": s.total,
        }
        | {key: cell for key, cell in row.items() if key != "player"}
        for s, row in zip(found, display.rows(found), strict=True)
    ]
    output.print_table(rows, numbers={"entries", "rank", "score"})
    if not all(standing.exact for standing in found):
        output.complain(INEXACT)


@command("score-at")
def score_at(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    percentile: Annotated[float, argument("PERCENTILE", "From 0 to 100, which is the leader's.")],
) -> None:
    """Show the worst score that has a percentile."""
    from rankband.model.scores import format_score

    with cli.board(name, choice) as (board, display):
        score = board.score_at(percentile)
    if score is None:
        raise typer.TyperException(f"this board of {name!r} has no entries")
    cli.print({"percentile": percentile, "score": format_score(score)}, f"{display.score(score)}")


def _no_entry(name: str, player: str) -> Exception:
    from rankband import Error

    return Error(f"{player!r} has no entry on this board of {name!r}")


@command("watch")
def watch(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    player: Annotated[
        str | None, argument("[PLAYER]", "Follow this player's rank, not the top.")
    ] = None,
    n: Annotated[
        int | None, option("N", f"How many entries. By default, {_DEFAULT_ENTRIES}.", "-n")
    ] = None,
    ties: Ties = "ordinal",
    every: Annotated[float, option("SECONDS", "How often to look.")] = 0.25,
) -> None:
    """Show a board's top or a player's rank, and again at each change, until Ctrl-C."""
    if player is not None and n is not None:
        raise typer.TyperException("give either PLAYER or -n")
    with until_stopped(), cli.board(name, choice) as (board, display):
        if player is None:
            pages = board.watch_top(_DEFAULT_ENTRIES if n is None else n, ties=ties, every=every)
            for page in pages:
                display.print_entries(page, page)
                print(end="" if cli.as_json else "\n", flush=True)
        else:
            for update in board.watch_rank(player, ties=ties, every=every):
                if cli.as_json and update.standing:
                    display.add_profiles([update.standing])
                standing = update.standing and output.standing_json(update.standing)
                value = {"standing": standing, "moved": update.moved}
                cli.print(value, _sentence(player, update, display))
                sys.stdout.flush()


def _sentence(player: str, update: "RankUpdate", display: Display) -> str:
    if (standing := update.standing) is None:
        return f"{player} has no entry"
    parts = [
        f"{player}: rank {standing.rank:,} of {standing.total:,}",
        f"score {display.score(standing.score)}",
    ]
    if standing.tier:
        parts.append(f"tier {standing.tier}")
    if standing.zone:
        parts.append(f"zone {standing.zone}")
    if update.moved:
        parts.append(f"{'up' if update.moved > 0 else 'down'} {abs(update.moved):,}")
    return ", ".join(parts)
