"""`rankband top`, `rank`, `around`, `standings` and `score-at`."""

from typing import Annotated

import typer

from rankband_ops.command.boards import open_board, open_leaderboard, scope_cell
from rankband_ops.command.entries import INEXACT, entry_rows, print_entries, standing_json
from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    At,
    Json,
    Name,
    Period,
    PeriodsAgo,
    Player,
    Scope,
    Ties,
    Window,
)
from rankband_ops.command.output import complain, print_json, print_result, print_table


def top(
    name: Name,
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many entries.")] = 10,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    ties: Ties = "ordinal",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show the best entries of a board."""
    with open_board(address, name, window, period, periods_ago, at, scope) as board:
        page = board.top(n, ties=ties)
    print_entries(page, page, as_json)


def rank(
    name: Name,
    player: Player,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    ties: Ties = "ordinal",
    approximate: Annotated[
        bool, typer.Option("--approximate", help="Answer from a histogram, with a bound in ranks.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player's rank."""
    with open_board(address, name, window, period, periods_ago, at, scope) as board:
        standing = board.rank(player, ties=ties, approximate=approximate)
    if standing is None:
        raise _no_entry(name, player)
    if as_json:
        print_json([standing_json(standing)])
    else:
        print_entries([standing], standing, as_json)
        if approximate:
            print(f"the rank is off by at most {standing.rank_error:,}")


def around(
    name: Name,
    player: Player,
    k: Annotated[int, typer.Option("-k", metavar="K", help="How many on each side.")] = 5,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    ties: Ties = "ordinal",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player among those just above and below."""
    with open_board(address, name, window, period, periods_ago, at, scope) as board:
        page = board.around(player, k, ties=ties)
    if not page:
        raise _no_entry(name, player)
    print_entries(page, page, as_json)


def standings(
    name: Name,
    player: Player,
    window: Annotated[
        str | None,
        typer.Option(metavar="W", help="By default all; the first with --period or --periods-ago."),
    ] = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    ties: Ties = "ordinal",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player's rank on every board that she is on."""
    with open_leaderboard(address, name) as leaderboard:
        found = leaderboard.standings(
            player, window, period=period, periods_ago=periods_ago, at=at, ties=ties
        )
    if as_json or not found:
        rows = [
            {"window": s.window, "period": s.period, "scope": s.scope, **standing_json(s)}
            for s in found
        ]
        print_result(rows, f"{player} has no entry", as_json)
        return
    rows = [
        {"window": s.window, "period": s.period, "board": scope_cell(s.scope), "entries": s.total}
        | {key: cell for key, cell in row.items() if key != "player"}
        for s, row in zip(found, entry_rows(found), strict=True)
    ]
    print_table(rows, numbers={"entries", "rank", "score"})
    if not all(standing.exact for standing in found):
        complain(INEXACT)


def score_at(
    name: Name,
    percentile: Annotated[
        float, typer.Argument(metavar="PERCENTILE", help="From 0 to 100, which is the leader's.")
    ],
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show the worst score that has a percentile."""
    from rankband.scores import format_score

    with open_board(address, name, window, period, periods_ago, at, scope) as board:
        score = board.score_at(percentile)
    if score is None:
        raise typer.TyperException(f"this board of {name!r} has no entries")
    shown = format_score(score)
    print_result({"percentile": percentile, "score": shown}, shown, as_json)


def _no_entry(name: str, player: str) -> Exception:
    from rankband import Error

    return Error(f"{player!r} has no entry on this board of {name!r}")
