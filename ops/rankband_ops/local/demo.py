"""A made-up game, in which a crowd of players earns points round after round, and its table."""

import itertools
import random
from collections.abc import Iterable
from dataclasses import dataclass

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from rankband import Client, Entry, Submit

LEADERBOARD = "arena"
YOU = "you"

_MOODS = "brave calm dizzy eager fuzzy grim hasty jolly keen lucky mighty nimble quiet rusty sly"
_ANIMALS = "badger crane dingo eel ferret gecko heron ibex koala lynx moth newt otter puffin raven"
_REGIONS = ("africa", "americas", "asia", "europe", "oceania")
_MATCHES_IN_A_ROUND = 500
_LEADERS = 10
_NEIGHBOURS = 2
_ROUNDS_BETWEEN_PRINTS = 8


@dataclass(frozen=True)
class Scoreboard:
    """The board after a round."""

    submits: int
    players: int
    leaders: list[Entry]
    around_you: list[Entry]  # The neighbours who are not among the leaders.


class Game:
    """Each player has a skill, so some pull ahead. Yours grows with every round."""

    def __init__(self, client: Client, chance: random.Random) -> None:
        self._arena = client.create(LEADERBOARD, keep="sum", scopes=["region"])
        self._chance = chance
        names = itertools.product(_MOODS.split(), _ANIMALS.split(), range(10, 20))
        self._crowd = [f"{mood}-{animal}-{number}" for mood, animal, number in names]
        self._skills = {player: chance.uniform(10, 100) for player in self._crowd} | {YOU: 5.0}
        self._regions = {player: chance.choice(_REGIONS) for player in self._skills}
        self._submits = 0

    def play_round(self) -> Scoreboard:
        self._skills[YOU] = min(self._skills[YOU] + 0.2, 40)
        players = [YOU, *self._chance.sample(self._crowd, _MATCHES_IN_A_ROUND - 1)]
        for receipt in self._arena.submit_many(map(self._play_match, players)):
            if receipt.error:
                raise receipt.error
        self._submits += len(players)
        board = self._arena.board()
        leaders = board.top(_LEADERS)
        around_you = [each for each in board.around(YOU, _NEIGHBOURS) if each.rank > _LEADERS]
        return Scoreboard(self._submits, leaders.total, list(leaders), around_you)

    def _play_match(self, player: str) -> Submit:
        points = round(self._chance.expovariate(1 / self._skills[player]))
        return Submit(player, points, scope={"region": self._regions[player]})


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
