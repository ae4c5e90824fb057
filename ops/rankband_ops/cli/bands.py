"""`rankband bands`: seeing bands, and changing them by hand."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.display import Display
from rankband_ops.cli.options import BoardChoice, Name, argument, flag, option
from rankband_ops.cli.output import print_json, print_table
from rankband_ops.cli.steps import bar, showing_steps

if TYPE_CHECKING:
    from rankband import BandInfo

_HEIGHTS = "·▁▂▃▄▅▆▇█"


@command("bands list")
def list_bands(cli: Cli, choice: BoardChoice, name: Name) -> None:
    """List the bands that hold a board, the best scores first, with their load."""
    with cli.board(name, choice) as (board, display):
        _print_bands(board.bands(), display, with_load=True)


@command("bands split")
def split(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    at_score: Annotated[str | None, option("S", "Start a new band at this score.")] = None,
    into: Annotated[int | None, option("N", "Spread the board evenly over N bands.")] = None,
) -> None:
    """Split a board while it serves, and return when that is done."""
    if (at_score is None) == (into is None):
        raise typer.TyperException("give either --at-score or --into")
    with cli.board(name, choice) as (board, display), showing_steps(cli):
        bands = board.split(at_score=at_score, into=into)
    _print_bands(bands, display)


@command("bands merge")
def merge(
    cli: Cli,
    choice: BoardChoice,
    name: Name,
    band_ids: Annotated[
        list[int] | None, argument("[BAND]...", "Neighbours. By default, all.")
    ] = None,
) -> None:
    """Merge a board's bands while it serves, and return when that is done."""
    with cli.board(name, choice) as (board, display), showing_steps(cli):
        bands = board.merge(band_ids or [])
    _print_bands(bands, display)


@command("bands move")
def move(
    cli: Cli,
    band: Annotated[int, argument("BAND", "Its id.")],
    to: Annotated[str, option("NODE", "An id or an address.")],
    source: Annotated[str | None, option("NODE", "By default, the busiest.", "--from")] = None,
) -> None:
    """Move a replica of a band, and return when that is done."""
    with cli.cluster() as cluster, showing_steps(cli):
        cluster.move_band(band, to, source=source)
    cli.print({"band": band, "node": to}, f"band {band} is on {to}")


@command("bands release")
def release(cli: Cli, name: Name) -> None:
    """Let the planner undo a leaderboard's boundaries that were set by hand."""
    with cli.cluster() as cluster:
        cluster.release(name)
    cli.print({"released": name}, f"released the boundaries of {name}")


@command("bands pin")
def pin(
    cli: Cli,
    name: Name,
    label: Annotated[str, argument("LABEL", "As given to `serve --label`.")],
    exclusive: Annotated[bool, flag("--exclusive", "Other bands leave those nodes.")] = False,
) -> None:
    """Keep a leaderboard's bands on the nodes with a label. Its ledger is not pinned."""
    with cli.cluster() as cluster, showing_steps(cli):
        cluster.pin(name, label, exclusive=exclusive)
    cli.print({"pinned": name, "label": label}, f"pinned {name} to {label}")


@command("bands unpin")
def unpin(cli: Cli, name: Name) -> None:
    """Let a leaderboard's bands be on any node again."""
    with cli.cluster() as cluster:
        cluster.unpin(name)
    cli.print({"unpinned": name}, f"unpinned {name}")


def _print_bands(bands: list["BandInfo"], display: Display, with_load: bool = False) -> None:
    from rankband.model.scores import format_score

    rows = [asdict(band) for band in bands]
    text = format_score if display.as_json else display.score
    for row in rows:
        for end in ("best_score", "worst_score"):
            row[end] = None if row[end] is None else text(row[end])
    if display.as_json:
        print_json(rows)
        return
    numbers = ["id", "entries", "best_score", "worst_score"]
    print_table([{key: row[key] for key in (*numbers, "nodes")} for row in rows], numbers)
    if with_load:
        print("\nThe load is of whole bands, which other boards may share; see `rankband usage`.")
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
