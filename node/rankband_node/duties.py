"""Long jobs that the elected coordinator's node does, and that another can take over."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, NamedTuple, NoReturn

from rankband.errors import Error, Outdated
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.state import ClusterState
from rankband_node.offload import contained, first_cause

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
_MOST_DOUBLINGS = 3
_LONGEST_PAUSE_SECONDS = 300.0

Work = Callable[[], Coroutine[Any, Any, None]]


class Job(NamedTuple):
    """It can be done again, by this node or the next, and even by two at once."""

    what: str  # It also tells the job from the others.
    run: Work


class _Setback(NamedTuple):
    trouble: str
    failures: int  # In a row.
    retry_at: float


def pause_seconds(failures: int, took_seconds: float) -> float:
    """A job that is costly to try waits longer, so failing takes a small share of the time."""
    factor = 1 << min(failures - 1, _MOST_DOUBLINGS)
    return min(factor * max(took_seconds, _TICK_SECONDS), _LONGEST_PAUSE_SECONDS)


class Duty:
    """Does the jobs that the state calls for, one after another, until there are none."""

    def __init__(
        self,
        mirror: Mirror,
        elected: Callable[[], Awaitable[ClusterState]],
        jobs: Callable[[ClusterState], Sequence[Job]],
    ) -> None:
        self._mirror = mirror
        self._elected = elected
        self._jobs = jobs
        self._setbacks: dict[str, _Setback] = {}
        self.trouble = ""

    async def run(self) -> NoReturn:
        while True:
            state = await self._elected()
            jobs = self._jobs(state) if state.map else ()
            self._setbacks = {job.what: left for job in jobs if (left := await self._do(job))}
            trouble = next((setback.trouble for setback in self._setbacks.values()), "")
            if trouble and trouble != self.trouble:
                log.warning("%s; trying again", trouble)
            self.trouble = trouble
            await self._mirror.next_state(state, _TICK_SECONDS)

    async def _do(self, job: Job) -> _Setback | None:
        clock, last = asyncio.get_running_loop().time, self._setbacks.get(job.what)
        if last and clock() < last.retry_at:
            return last
        began = clock()
        if not (trouble := await _attempt(job)):
            return None
        failures = last.failures + 1 if last else 1
        return _Setback(trouble, failures, clock() + pause_seconds(failures, clock() - began))


async def _attempt(job: Job) -> str:
    trouble = ""
    try:
        await contained(job.run())
    except* Outdated:
        pass
    except* (Error, OSError) as errors:
        trouble = f"cannot {job.what}: {first_cause(errors)}"
    return trouble
