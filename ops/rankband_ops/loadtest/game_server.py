"""One client's calls, as a game server would make them."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from rankband import Page, Submit, aio
from rankband_ops.loadtest import checks
from rankband_ops.loadtest.population import REGIONS, Population, player_id, region_of
from rankband_ops.loadtest.workloads import Plan

BATCH = 1_000

_TOP = 100
_AROUND = 5
_CACHE_SECONDS = 1.0
_PAGES_CHECKED = 0.05  # A page takes longer to check than to read from the cache.
_MOST_RANKS = 10_000
_SCOPES = {region: {"region": region} for region in REGIONS}


@dataclass
class Findings:
    verdict: checks.Verdict = field(default_factory=checks.Verdict)
    # A fair sample of scores and their all-time ranks, which can be judged only after the run.
    ranks: list[tuple[int, int]] = field(default_factory=list)
    ranks_seen: int = 0

    def sample(self, draw: random.Random, score: int, rank: int) -> None:
        self.ranks_seen += 1
        if len(self.ranks) < _MOST_RANKS:
            self.ranks.append((score, rank))
        elif (place := draw.randrange(self.ranks_seen)) < _MOST_RANKS:
            self.ranks[place] = score, rank


class GameServer:
    """Each operation returns whether its answer was exact, or raises what the client raised."""

    def __init__(
        self,
        arena: aio.Leaderboard,
        plan: Plan,
        population: Population,
        number: int,
        findings: Findings,
    ) -> None:
        self._arena = arena
        self._population = population
        self._timeout = plan.timeout
        self._findings = findings
        # Players stay with one client, as only a client's own writes are sure to be in its reads.
        self._share = number, plan.servers
        self._draw = random.Random(f"{plan.seed} {number}")
        self._play: Callable[[int], int] = (
            population.set_record
            if plan.workload.sets_records
            else partial(population.play, self._draw)
        )
        self._is_all_time = plan.workload.reads == "all-time"
        self.board = {
            "all-time": arena.board("all"),
            "first season": arena.board("season", period=1),
            "current season": arena.board("season"),
        }[plan.workload.reads]
        self.operations: dict[str, Callable[[], Awaitable[bool]]] = {
            "submit": lambda: self._submit(self._pick()),
            "submit-rank": self._submit_and_rank,
            "submit-batch": self._submit_batch,
            "rank": lambda: self._rank(self._pick()),
            "around": self._around,
            "top": lambda: self._top(None),
            "cached-top": lambda: self._top(_CACHE_SECONDS),
        }

    def _pick(self) -> int:
        return self._population.pick(self._draw, *self._share)

    async def _submit(self, number: int) -> bool:
        score, scope = self._play(number), _SCOPES[region_of(number)]
        await self._arena.submit(player_id(number), score, scope=scope, timeout=self._timeout)
        self._population.acknowledge(number, score)
        return True

    async def _submit_and_rank(self) -> bool:
        number = self._pick()
        await self._submit(number)
        return await self._rank(number)

    async def _submit_batch(self) -> bool:
        numbers = [self._pick() for _ in range(BATCH)]
        played = [(number, self._play(number)) for number in numbers]
        submits = [Submit(player_id(n), score, scope=_SCOPES[region_of(n)]) for n, score in played]
        receipts = await self._arena.submit_many(submits, timeout=self._timeout)
        for (number, score), receipt in zip(played, receipts, strict=True):
            if not receipt.error:
                self._population.acknowledge(number, score)
        for receipt in receipts:
            if receipt.error:
                raise receipt.error
        return True

    async def _rank(self, number: int) -> bool:
        least = self._population.acknowledged[number] if self._is_all_time else None
        standing = await self.board.rank(player_id(number), timeout=self._timeout)
        if standing and not standing.exact:
            return False
        findings = self._findings
        findings.verdict.note(checks.fault_in_standing(standing, number, least, self._population))
        if standing and self._is_all_time:
            findings.sample(self._draw, int(standing.score), standing.rank)
        return True

    async def _around(self) -> bool:
        player = player_id(self._pick())
        return self._check(await self.board.around(player, _AROUND, timeout=self._timeout), player)

    async def _top(self, max_age: float | None) -> bool:
        return self._check(await self.board.top(_TOP, max_age=max_age, timeout=self._timeout), None)

    def _check(self, page: Page, around: str | None) -> bool:
        if page.exact and self._draw.random() < _PAGES_CHECKED:
            fault = checks.fault_in_page(page, around, _TOP, self._is_all_time, self._population)
            self._findings.verdict.note(fault)
        return page.exact
