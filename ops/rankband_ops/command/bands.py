"""`rankband bands`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_board
from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json, Name, Period, Scope, Window
from rankband_ops.command.output import print_json, print_table

if TYPE_CHECKING:
    from rankband import BandInfo


def list_bands(
    name: Name,
    window: Window = None,
    period: Period = None,
    scope: Scope = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the bands that hold a board, the best scores first."""
    with open_board(address, name, window, period, scope) as board:
        _print_bands(board.bands(), as_json)


def split(
    name: Name,
    at_score: Annotated[
        str | None, typer.Option(metavar="S", help="Start a new band at this score.")
    ] = None,
    into: Annotated[
        int | None, typer.Option(metavar="N", help="Spread the board evenly over N bands.")
    ] = None,
    window: Window = None,
    period: Period = None,
    scope: Scope = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Split a board while it serves, and return when that is done."""
    if (at_score is None) == (into is None):
        raise typer.TyperException("give either --at-score or --into")
    with open_board(address, name, window, period, scope) as board:
        _print_bands(board.split(at_score=at_score, into=into), as_json)


def _print_bands(bands: list["BandInfo"], as_json: bool) -> None:
    from rankband.scores import format_score

    rows = [
        {
            "id": band.id,
            "entries": band.entries,
            "best_score": None if band.best_score is None else format_score(band.best_score),
            "worst_score": None if band.worst_score is None else format_score(band.worst_score),
            "nodes": band.nodes,
        }
        for band in bands
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(rows, numbers={"id", "entries", "best_score", "worst_score"})
