"""A made-up game, in which a crowd of players earns points round after round."""

import itertools
import random
from dataclasses import dataclass

from rankband import Client, Entry, Submit

LEADERBOARD = "arena"
YOU = "you"

_MOODS = "brave calm dizzy eager fuzzy grim hasty jolly keen lucky mighty nimble quiet rusty sly"
_ANIMALS = "badger crane dingo eel ferret gecko heron ibex koala lynx moth newt otter puffin raven"
_REGIONS = ("africa", "americas", "asia", "europe", "oceania")
_MATCHES_IN_A_ROUND = 500
_LEADERS = 10
_NEIGHBOURS = 2


@dataclass(frozen=True)
class Scoreboard:
    """The board after a round."""

    submits: int
    players: int
    leaders: list[Entry]
    around_you: list[Entry]  # Those who are not among the leaders.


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
