"""Live updates. A watcher reads when it is ready for more, so it costs writes nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from rankband import limits
from rankband.calls.router import Router
from rankband.checks import check_number
from rankband.cut import Cut
from rankband.definition import Definition
from rankband.errors import InvalidArgument, NotFound, quoted
from rankband.periods import ALWAYS_US
from rankband.results import Final

Answer = TypeVar("Answer")


async def changes(
    read: Callable[[float], Awaitable[Answer]],
    gist: Callable[[Answer], object],
    every: float,
) -> AsyncIterator[Answer]:
    """The first answer, and each exact one whose `gist` differs. `read` takes a `max_age`.

    All watchers read at the same moments, so those of one page share an answer, and those of
    ranks share a batch.
    """
    check_number("every", every, limits.WATCH_SECONDS, 3600)
    clock = asyncio.get_running_loop().time
    answer = await read(0)
    seen, seen_at = gist(answer), clock()
    yield answer
    while True:
        await asyncio.sleep(every - clock() % every)
        answer = await read(min(every / 2, clock() - seen_at))
        seen_at = clock()
        if getattr(answer, "exact", True) and gist(answer) != seen:
            seen = gist(answer)
            yield answer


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
    if leaderboard != str(definition.id) or window not in definition.windows:
        raise InvalidArgument(
            f"{quoted(event_id)} is not the id of an event of leaderboard {quoted(definition.name)}"
        )
    schedule = definition.schedule
    return schedule.event_order(schedule.named(definition.windows.index(window), period))
