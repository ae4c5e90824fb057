"""Calls about players who have an entry, all equally likely, so that no cache helps."""

import random

from benchmarks.closed_loop import rank_all, submit_all
from rankband import Submit, aio
from rankband_ops.loadtest.population import Population, player_id, region_of


class KnownPlayers:
    def __init__(self, arena: aio.Leaderboard, population: Population, *, regions: bool) -> None:
        self.count = population.size  # The first so many have an entry.
        self._arena = arena
        self._board = arena.board()
        self._population = population
        self._regions = regions
        self._draw = random.Random(1)

    def _pick(self, count: int) -> list[int]:
        return self._draw.choices(range(self.count), k=count)

    async def submit(self, count: int) -> None:
        played = [(n, self._population.play(self._draw, n)) for n in self._pick(count)]
        submits = [
            Submit(player_id(n), score, scope={"region": region_of(n)} if self._regions else None)
            for n, score in played
        ]
        await submit_all(self._arena, submits)
        for number, score in played:
            self._population.acknowledge(number, score)

    async def rank(self, count: int) -> None:
        await rank_all(self._board, list(map(player_id, self._pick(count))))
