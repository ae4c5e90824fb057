"""`rankband bands`: seeing bands, and changing them by hand."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_board
from rankband_ops.command.operating import bar, open_cluster, showing_steps
from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    At,
    Json,
    Name,
    Period,
    PeriodsAgo,
    Scope,
    Window,
)
from rankband_ops.command.output import print_json, print_result, print_table

if TYPE_CHECKING:
    from rankband import BandInfo

_HEIGHTS = "·▁▂▃▄▅▆▇█"


def list_bands(
    name: Name,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the bands that hold a board, the best scores first, with their load."""
    with open_board(address, name, window, period, periods_ago, at, scope) as board:
        _print_bands(board.bands(), as_json, with_load=True)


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
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Split a board while it serves, and return when that is done."""
    if (at_score is None) == (into is None):
        raise typer.TyperException("give either --at-score or --into")
    with (
        open_board(address, name, window, period, periods_ago, at, scope) as board,
        showing_steps(address),
    ):
        bands = board.split(at_score=at_score, into=into)
    _print_bands(bands, as_json)


def merge(
    name: Name,
    band_ids: Annotated[
        list[int] | None, typer.Argument(metavar="[BAND]...", help="Neighbours. By default, all.")
    ] = None,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    scope: Scope = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Merge a board's bands while it serves, and return when that is done."""
    with (
        open_board(address, name, window, period, periods_ago, at, scope) as board,
        showing_steps(address),
    ):
        bands = board.merge(band_ids or [])
    _print_bands(bands, as_json)


def move(
    band: Annotated[int, typer.Argument(metavar="BAND", help="Its id.")],
    to: Annotated[str, typer.Option(metavar="NODE", help="An id or an address.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="NODE", help="By default, the busiest.")
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Move a replica of a band, and return when that is done."""
    with open_cluster(address) as cluster, showing_steps(address):
        cluster.move_band(band, to, source=source)
    print_result({"band": band, "node": to}, f"band {band} is on {to}", as_json)


def release(name: Name, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Let the planner undo a leaderboard's boundaries that were set by hand."""
    with open_cluster(address) as cluster:
        cluster.release(name)
    print_result({"released": name}, f"released the boundaries of {name}", as_json)


def pin(
    name: Name,
    label: Annotated[str, typer.Argument(metavar="LABEL", help="As given to `serve --label`.")],
    exclusive: Annotated[
        bool, typer.Option("--exclusive", help="Other bands leave those nodes.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Keep a leaderboard's bands on the nodes with a label. Its ledger is not pinned."""
    with open_cluster(address) as cluster, showing_steps(address):
        cluster.pin(name, label, exclusive=exclusive)
    print_result({"pinned": name, "label": label}, f"pinned {name} to {label}", as_json)


def unpin(name: Name, address: Address = DEFAULT_ADDRESS, as_json: Json = False) -> None:
    """Let a leaderboard's bands be on any node again."""
    with open_cluster(address) as cluster:
        cluster.unpin(name)
    print_result({"unpinned": name}, f"unpinned {name}", as_json)


def _print_bands(bands: list["BandInfo"], as_json: bool, with_load: bool = False) -> None:
    from rankband.scores import format_score

    rows = [asdict(band) for band in bands]
    for row in rows:
        for end in ("best_score", "worst_score"):
            row[end] = None if row[end] is None else format_score(row[end])
    if as_json:
        print_json(rows)
        return
    numbers = ["id", "entries", "best_score", "worst_score"]
    print_table([{key: row[key] for key in (*numbers, "nodes")} for row in rows], numbers)
    if with_load:
        print()
        total = max(1, sum(band.entries for band in bands))
        loads = [
            {
                "id": band.id,
                "writes/s": round(band.writes),
                "reads/s": round(band.reads),
                "lag": band.lag,
                "held": band.held,
                "share": bar(band.entries / total),
                "scores, best first": _picture(band.distribution),
            }
            for band in bands
        ]
        print_table(loads, numbers={"id", "writes/s", "reads/s", "lag"})


def _picture(counts: list[int]) -> str:
    """Rounds up, so that a span with any entry shows."""
    tallest = max([1, *counts])
    return "".join(_HEIGHTS[-(-count * (len(_HEIGHTS) - 1) // tallest)] for count in counts)
