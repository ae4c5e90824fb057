"""The demo's table."""

import itertools
from collections.abc import Iterable

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from rankband_ops.demo import LEADERBOARD, YOU, Scoreboard

_ROUNDS_BETWEEN_PRINTS = 8


def show(rounds: Iterable[Scoreboard], address: str) -> None:
    """Redraws one table on a terminal. Anywhere else, prints a table every few rounds."""
    console = Console()
    print("A made-up game on a temporary node. Ctrl-C ends it. Meanwhile, try:\n")
    print(f"  rankband top {LEADERBOARD} --scope region=asia --address {address}", flush=True)
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            for scoreboard in rounds:
                live.update(_draw(scoreboard), refresh=True)
        return
    for scoreboard in itertools.islice(rounds, 0, None, _ROUNDS_BETWEEN_PRINTS):
        with console.capture() as table:
            console.print(_draw(scoreboard))
        print(table.get(), end="", flush=True)


def _draw(scoreboard: Scoreboard) -> Group:
    table = Table(
        Column("RANK", justify="right", min_width=5),
        Column("PLAYER", min_width=18),
        Column("SCORE", justify="right", min_width=7),
        box=box.SIMPLE,
    )
    for section in (scoreboard.leaders, scoreboard.around_you):
        table.add_section()
        for entry in section:
            style = "bold green" if entry.player == YOU else None
            table.add_row(f"{entry.rank:,}", Text(entry.player), f"{entry.score:,}", style=style)
    totals = f"  {scoreboard.submits:,} submits from {scoreboard.players:,} players"
    return Group(table, Text(totals, style="dim"))
