"""Live updates. A watcher reads when it is ready for more, so it costs writes nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, TypeVar

from rankband import limits
from rankband.concurrency import forks
from rankband.errors import InvalidArgument, NotFound, Unavailable, quoted
from rankband.model.checks import check_number
from rankband.model.cut import Cut
from rankband.model.definition import Definition
from rankband.model.periods import ALWAYS_US
from rankband.results import Final, Page, RankUpdate, Standing
from rankband.transport.router import Router, check_timeout


class PeriodStanding(NamedTuple):
    period: bytes  # Its prefix.
    standing: Standing | None

    @property
    def exact(self) -> bool:
        return not self.standing or self.standing.exact


Answer = TypeVar("Answer", Page, PeriodStanding)


class Pace:
    """Bounds how often a client's watchers look, so that they leave time for other calls."""

    def __init__(self) -> None:
        self.after_fork()
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        self._free = asyncio.Semaphore(round(limits.WATCH_LOOKS * limits.WATCH_SECONDS))

    async def turn(self) -> None:
        await self._free.acquire()
        asyncio.get_running_loop().call_later(limits.WATCH_SECONDS, self._free.release)


async def changes(
    pace: Pace,
    read: Callable[[float], Awaitable[Answer]],
    gist: Callable[[Answer], object],
    every: float,
    timeout: float,
) -> AsyncIterator[Answer]:
    """The first exact answer, and each exact one whose `gist` differs. `read` takes a `max_age`.

    All watchers read at the same moments, so those of one page share an answer, and those of
    ranks share a batch.
    """
    check_number("every", every, limits.WATCH_SECONDS, 3600)
    check_timeout(timeout)
    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout
    while not (answer := await read(0)).exact:
        if clock() >= deadline:
            raise Unavailable(f"no exact answer within {timeout:g} s: a band is behind the ledger")
        await asyncio.sleep(limits.WATCH_SECONDS)
    seen, seen_at = gist(answer), clock()
    yield answer
    while True:
        await asyncio.sleep(every - clock() % every)
        await pace.turn()
        answer = await read(min(every / 2, clock() - seen_at))
        seen_at = clock()
        if answer.exact and gist(answer) != seen:
            seen = gist(answer)
            yield answer


async def rank_updates(
    pace: Pace, read: Callable[[], Awaitable[PeriodStanding]], every: float, timeout: float
) -> AsyncIterator[RankUpdate]:
    """Ranks in two periods say nothing about each other, so a new period is no move."""

    def gist(found: PeriodStanding) -> object:
        s = found.standing
        return s and (found.period, s.rank, s.score, s.subscores, s.tier, s.zone, s.profile)

    last_period, last = b"", None
    async for period, standing in changes(pace, lambda _: read(), gist, every, timeout):
        moved = last.rank - standing.rank if last and standing and period == last_period else 0
        yield RankUpdate(standing, moved)
        last_period, last = period, standing


async def finals(
    router: Router, name: str, after: str | None, follow: bool, timeout: float
) -> AsyncIterator[Final]:
    """Events are worked out from the definition, so they are the same however late one asks."""
    definition = await router.retrying(timeout, lambda: router.fresh_definition(name))
    leaderboard = definition.id
    last = (ALWAYS_US, 0) if after is None else _order_of(definition, after)
    while definition.id == leaderboard:
        schedule, timeline = definition.schedule, definition.timeline
        for span in schedule.finals_after(last):
            period, cut = schedule.describe(span), Cut(router.known.cluster, timeline.final_cut)
            yield Final(f"{leaderboard}/{period.window}/{period.id}", period, cut.token)
            last = schedule.event_order(span)
            await asyncio.sleep(0)
        if not follow:
            return
        definition = await router.changed_definition(definition, timeout)
    raise NotFound(f"leaderboard {quoted(name)} was deleted")


def _order_of(definition: Definition, event_id: object) -> tuple[int, int]:
    leaderboard, _, rest = event_id.partition("/") if isinstance(event_id, str) else ("", "", "")
    window, _, period = rest.rpartition("/")
    if leaderboard != str(definition.id) or window not in definition.schedule.names:
        raise InvalidArgument(
            f"{quoted(event_id)} is not the id of an event of leaderboard {quoted(definition.name)}"
        )
    schedule = definition.schedule
    # The window may have been removed since, and even added again.
    spans = [schedule.named(n, period) for n, name in enumerate(schedule.names) if name == window]
    opened = [span for span in spans if span.end_us > schedule.opened_us(span.window)]
    return schedule.event_order((opened or spans)[-1])
