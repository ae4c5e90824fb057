"""Whether answers are right, judged only by what the generators sent and saw acknowledged."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from rankband import Entry, Page, Standing
from rankband_ops.loadtest.population import Population, as_array, player_id

_MOST_EXAMPLES = 10


@dataclass
class Verdict:
    checked: int = 0
    wrong: int = 0
    examples: list[str] = field(default_factory=list)

    def note(self, fault: str | None) -> None:
        self.checked += 1
        if fault:
            self.wrong += 1
            self.examples = [*self.examples, fault][:_MOST_EXAMPLES]

    def add(self, other: "Verdict") -> None:
        self.checked += other.checked
        self.wrong += other.wrong
        self.examples = [*self.examples, *other.examples][:_MOST_EXAMPLES]


def fault_in_standing(
    standing: Standing | None, number: int, least: int | None, population: Population
) -> str | None:
    """On the all-time board, `least` is the best score acknowledged when the read began.

    On a season's board it is None: the player may have no entry there, or a worse one.
    """
    player, most = player_id(number), population.sent[number]
    if standing is None:
        return None if least is None else f"{player} has no entry"
    if standing.player != player:
        return f"the standing of {player} names {standing.player}"
    if not (least or 0) <= standing.score <= most:
        return f"{player} has the score {standing.score}, not {_between(least or 0, most)}"
    if not 1 <= standing.rank <= standing.total:
        return f"{player} has rank {standing.rank} of {standing.total}"
    return _fault_in_total(standing.total, least is not None, population)


def fault_in_page(
    page: Page, around: str | None, size: int, is_all_time: bool, population: Population
) -> str | None:
    """For the page `around` a player, or else for the top `size`."""
    for better, worse in itertools.pairwise(page):
        if worse.rank != better.rank + 1 or _order(better) >= _order(worse):
            return f"a page has {worse.player} at {worse.rank}, after {better.player}"
    players = {entry.player for entry in page}
    if len(players) < len(page):
        return "a page has a player twice"
    if around is None and (len(page) != min(size, page.total) or (page and page[0].rank != 1)):
        return f"the top {size} of {page.total} is not whole"
    if around is not None and around not in players and (page or is_all_time):
        return f"the page around {around} lacks that player"
    return _fault_in_total(page.total, is_all_time, population)


class RankBounds:
    """The ranks that a score can have had on the all-time board.

    Best scores only rise. So those who beat it at the start always did, and those who do not reach
    it in the end never did. Once the submits have stopped, the two bounds meet, but for ties.
    """

    def __init__(self, population: Population, *, at_end: bool) -> None:
        self._least = np.sort(as_array(population.acknowledged if at_end else population.first))
        self._most = np.sort(as_array(population.sent))

    def fault(self, score: int, rank: int, *, shared: bool = False) -> str | None:
        size, points = len(self._most), np.int32(score)
        best = 1 + size - int(self._least.searchsorted(points, "right"))
        worst = shared + size - int(self._most.searchsorted(points, "right" if shared else "left"))
        if best <= rank <= worst:
            return None
        return f"the score {score} has rank {rank}, not {_between(best, worst)}"


def _fault_in_total(total: int, is_all_time: bool, population: Population) -> str | None:
    right = total == population.size if is_all_time else total <= population.size
    return None if right else f"a board of {population.size} players has {total} entries"


def _order(entry: Entry) -> tuple[object, ...]:
    return -entry.score, entry.at, entry.player


def _between(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"
