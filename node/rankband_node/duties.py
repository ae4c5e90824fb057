"""Long jobs that the elected coordinator's node does, and that another can take over."""

import logging
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, NamedTuple, NoReturn

from rankband.errors import Error, Outdated
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.state import ClusterState
from rankband_node.offload import contained, first_cause

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0

Work = Callable[[], Coroutine[Any, Any, None]]


class Job(NamedTuple):
    """It can be done again, by this node or the next, and even by two at once."""

    what: str
    run: Work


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
        self.trouble = ""

    async def run(self) -> NoReturn:
        while True:
            state = await self._elected()
            troubles = [await _attempt(job) for job in (self._jobs(state) if state.map else ())]
            trouble = next(filter(None, troubles), "")
            if trouble and trouble != self.trouble:
                log.warning("%s; trying again", trouble)
            self.trouble = trouble
            await self._mirror.next_state(state, _TICK_SECONDS)


async def _attempt(job: Job) -> str:
    trouble = ""
    try:
        await contained(job.run())
    except* Outdated:
        pass
    except* (Error, OSError) as errors:
        trouble = f"cannot {job.what}: {first_cause(errors)}"
    return trouble
