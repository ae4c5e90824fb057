"""`rankband watch`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_board
from rankband_ops.command.entries import print_entries, standing_json
from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    At,
    Json,
    Name,
    Period,
    PeriodsAgo,
    Scope,
    Ties,
    Window,
)
from rankband_ops.command.output import print_result
from rankband_ops.command.signals import until_stopped

if TYPE_CHECKING:
    from rankband import RankUpdate

_DEFAULT_ENTRIES = 10


def watch(
    name: Name,
    player: Annotated[
        str | None, typer.Argument(metavar="[PLAYER]", help="Follow her rank, not the top.")
    ] = None,
    n: Annotated[
        int | None,
        typer.Option("-n", metavar="N", help=f"How many entries. By default, {_DEFAULT_ENTRIES}."),
    ] = None,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    ties: Ties = "ordinal",
    every: Annotated[float, typer.Option(metavar="SECONDS", help="How often to look.")] = 0.25,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a board's top or a player's rank, and again at each change, until Ctrl-C."""
    if player is not None and n is not None:
        raise typer.TyperException("give either PLAYER or -n")
    with (
        until_stopped(),
        open_board(address, name, window, period, periods_ago, at, scope) as board,
    ):
        if player is None:
            pages = board.watch_top(_DEFAULT_ENTRIES if n is None else n, ties=ties, every=every)
            for page in pages:
                print_entries(page, page, as_json)
                print(end="" if as_json else "\n", flush=True)
        else:
            for update in board.watch_rank(player, ties=ties, every=every):
                standing = update.standing and standing_json(update.standing)
                value = {"standing": standing, "moved": update.moved}
                print_result(value, _sentence(player, update), as_json)
                sys.stdout.flush()


def _sentence(player: str, update: "RankUpdate") -> str:
    from rankband.scores import format_score

    if (standing := update.standing) is None:
        return f"{player} has no entry"
    parts = [
        f"{player}: rank {standing.rank:,} of {standing.total:,}",
        f"score {format_score(standing.score)}",
    ]
    if standing.tier:
        parts.append(f"tier {standing.tier}")
    if update.moved:
        parts.append(f"{'up' if update.moved > 0 else 'down'} {abs(update.moved):,}")
    return ", ".join(parts)
