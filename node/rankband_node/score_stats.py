"""What a board's scores look like, for the rules about outliers."""

import asyncio
from collections.abc import Iterable
from functools import partial

from rankband.concurrency.batching import settle, unwrap
from rankband.concurrency.waiting import in_own_task
from rankband.errors import Busy, Unavailable
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.boards import scopes_of
from rankband.model.definition import Definition
from rankband.reads.cache import MISS, Cache
from rankband.reads.reading import start_reading
from rankband.reads.target import Target
from rankband.transport import Router
from rankband_node.ledger.submit_checks import ScoreStats

_LEAST_ENTRIES = 100
_FRESH_SECONDS = 5.0
_YOUNG_SECONDS = 0.5  # For a board that had too few entries.
_READ_SECONDS = 1.0
_READS_AT_ONCE = 16
_FOR_EVER = float("inf")


class ScoreStatsCache:
    """While the bands do not answer, the last that they said will do."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._cache = Cache()
        self._turns = asyncio.Semaphore(_READS_AT_ONCE)
        self._spare_bands_until = 0.0

    async def of(
        self, definition: Definition, scopes: Iterable[bytes], now_us: int
    ) -> dict[bytes, ScoreStats]:
        """For the widest board of each submit, in the first window's current period."""
        if not any(rule.test == "outlier>" for rule in definition.fair_play):
            return {}
        span = definition.schedule.at(definition.schedule.places[0], now_us)
        endings = (scopes_of(definition, scope)[:1] for scope in set(scopes))
        boards = sorted({span.prefix + ending for widest in endings for ending in widest})
        score_stats = unwrap(await settle([self._get(Target(definition, span, b)) for b in boards]))
        return {board: spread for board, spread in zip(boards, score_stats, strict=True) if spread}

    async def _get(self, target: Target) -> ScoreStats | None:
        known: ScoreStats | None = self._cache.peek(target.board, _FOR_EVER)
        now = asyncio.get_running_loop().time()
        if known is not MISS and now < self._spare_bands_until:
            return known
        max_age = _FRESH_SECONDS if known else _YOUNG_SECONDS
        try:
            read = partial(self._read, target)
            return await self._cache.get(target.board, max_age, DEFAULT_TIMEOUT_SECONDS, read)
        except Unavailable as error:
            self._spare_bands_until = now + _FRESH_SECONDS
            if known is MISS:
                raise Busy(f"a rule about outliers needs the board's scores: {error}") from None
            return known

    async def _read(self, target: Target, _: float) -> ScoreStats | None:
        async def attempt() -> ScoreStats | None:
            current = await self._router.definition(target.definition.name)
            reading = await start_reading(self._router, Target(current, target.span, target.board))
            total = (await reading.count()).total
            if total < _LEAST_ENTRIES:
                return None
            keys = [await reading.key_at(place) for place in (total // 2, total // 100)]
            if reading.end in keys:
                raise Busy("a band is behind the ledger")
            return ScoreStats(*(reading.marks.unpack(key[len(target.board) :])[0] for key in keys))

        await in_own_task()
        async with self._turns:
            return await self._router.retrying(_READ_SECONDS, attempt)
