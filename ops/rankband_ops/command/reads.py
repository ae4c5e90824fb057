"""`rankband top`, `rank` and `around`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_board
from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    Json,
    Name,
    Period,
    Player,
    Scope,
    Ties,
    Window,
)
from rankband_ops.command.output import complain, print_json, print_table

if TYPE_CHECKING:
    from rankband import Entry, Page, Standing


def top(
    name: Name,
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many entries.")] = 10,
    window: Window = None,
    period: Period = None,
    scope: Scope = None,
    ties: Ties = "ordinal",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show the best entries of a board."""
    with open_board(address, name, window, period, scope) as board:
        page = board.top(n, ties=ties)
    _print_entries(page, page, as_json)


def rank(
    name: Name,
    player: Player,
    window: Window = None,
    period: Period = None,
    scope: Scope = None,
    ties: Ties = "ordinal",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player's rank."""
    with open_board(address, name, window, period, scope) as board:
        standing = board.rank(player, ties=ties)
    if standing is None:
        raise _no_entry(name, player)
    _print_entries([standing], standing, as_json, percentile=standing.percentile)


def around(
    name: Name,
    player: Player,
    k: Annotated[int, typer.Option("-k", metavar="K", help="How many on each side.")] = 5,
    window: Window = None,
    period: Period = None,
    scope: Scope = None,
    ties: Ties = "ordinal",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player among those just above and below."""
    with open_board(address, name, window, period, scope) as board:
        page = board.around(player, k, ties=ties)
    if not page:
        raise _no_entry(name, player)
    _print_entries(page, page, as_json)


def _no_entry(name: str, player: str) -> Exception:
    from rankband import Error

    return Error(f"{player!r} has no entry on this board of {name!r}")


def _print_entries(
    entries: Sequence["Entry"], answer: "Page | Standing", as_json: bool, **more: float
) -> None:
    from rankband_ops.command.entries import entry_json

    rows = [entry_json(entry) for entry in entries]
    if as_json:
        print_json([row | {"total": answer.total, "exact": answer.exact, **more} for row in rows])
        return
    for row, entry in zip(rows, entries, strict=True):
        row["at"] = f"{entry.at:%Y-%m-%d %H:%M:%S}Z"
        if not entry.subscores:
            del row["subscores"]
    print_table(rows, numbers={"rank", "score"})
    print(f"{answer.total:,} {'entry' if answer.total == 1 else 'entries'} on the board")
    if not answer.exact:
        complain("a band is behind, so these ranks may not be exact")
