"""The reconciler: it looks for the jobs that the cluster's state calls for, and runs them.

A job keeps its progress in the metadata or the ledger, so another node can take it over. One that
fails is reported and tried again. It never ends the node, as the next one would fail too.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from rankband.errors import Error, Outdated
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.tasks import contained, first_cause, is_fatal

log = logging.getLogger(__name__)

IDLE_SECONDS = 10.0  # A lane that ticks often may wait so long while no leaderboard needs it.
_TICK_SECONDS = 1.0
_URGENT_TICK_SECONDS = 0.1
_REST_SECONDS = 0.05  # After a look that got nothing done, however often the map changes.
_MOST_DOUBLINGS = 3
_LONGEST_PAUSE_SECONDS = 300.0
_BATCH_SHARES = 100  # What one transaction surely takes.
_LOOKING = "look for work"

Work = Callable[[], Coroutine[Any, Any, None]]


class Failures(dict[int, Exception]):
    """What went wrong for some of the shares in a batch, by their keys."""

    @contextlib.contextmanager
    def of(self, key: int) -> Iterator[None]:
        """Notes the block's failure, and lets the batch go on."""
        try:
            yield
        except Exception as error:
            if is_fatal(error):
                raise
            self[key] = error


Batch = Callable[[Sequence[int], Failures], Coroutine[Any, Any, None]]


class Share(NamedTuple):
    """A leaderboard's or partition's part in work that is done for many. If it raises, all fail."""

    batch: Batch
    key: int


class Job(NamedTuple):
    """Work that can be done again, by this node or the next, and even by two at once."""

    what: str  # This text also tells the job from the others.
    run: Work | Share
    progress: Callable[[], str] = str


Jobs = Sequence[Job] | Awaitable[Sequence[Job]]  # A long look for them lets other tasks run.


@dataclass(frozen=True)
class _Setback:
    trouble: str
    failures: int  # In a row.
    retry_at: float


def pause_seconds(failures: int, took_seconds: float) -> float:
    """A job that is costly to try waits longer, so failing takes a small share of the time."""
    factor = 1 << min(failures - 1, _MOST_DOUBLINGS)
    return min(factor * max(took_seconds, _TICK_SECONDS), _LONGEST_PAUSE_SECONDS)


def trouble_of(what: str, error: Exception) -> str:
    cause = first_cause(error)
    return f"cannot {what}: {cause if is_foreseen(error) else f'unexpected {cause!r}'}"


def is_foreseen(error: Exception) -> bool:
    """Any other is a fault of the code, and its traceback belongs in the log."""
    return isinstance(first_cause(error), Error | OSError)


@dataclass(frozen=True)
class Lane:
    """Jobs that run one after another. Lanes run side by side, so none holds up another."""

    find: Callable[[ClusterState], Jobs]
    tick_seconds: float = _TICK_SECONDS  # Between looks, while the state stays the same.
    # The cluster's availability depends on it. It needs neither a map nor the time, looks again
    # soon while it has work, and never pauses for long after a failure.
    is_urgent: bool = False


class Reconciler:
    def __init__(
        self,
        metadata: MetadataCache,
        lanes: Sequence[Lane],
        is_in_charge: Callable[[], bool] = lambda: True,
        knows_time: Callable[[], bool] = lambda: True,
    ) -> None:
        self._is_in_charge = is_in_charge
        self._workers = [_Worker(metadata, lane, is_in_charge, knows_time) for lane in lanes]

    def problems(self) -> list[str]:
        """The first failure of each lane."""
        return [each.trouble for each in self._workers if each.trouble and self._is_in_charge()]

    def progress(self) -> tuple[str, ...]:
        """What is running now."""
        running = (each.running for each in self._workers if each.running)
        return tuple(": ".join(filter(None, (job.what, job.progress()))) for job in running)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for worker in self._workers:
                tasks.create_task(worker.run())


@dataclass
class _Worker:
    _metadata: MetadataCache
    _lane: Lane
    _is_in_charge: Callable[[], bool]
    _knows_time: Callable[[], bool]
    _setbacks: dict[str, _Setback] = field(default_factory=dict)
    running: Job | None = None

    @property
    def trouble(self) -> str:
        first = next((setback.trouble for setback in self._setbacks.values()), "")
        others = len(self._setbacks) - 1
        return f"{first} (and {others:,} more)" if others > 0 else first

    async def run(self) -> NoReturn:
        metadata, lane = self._metadata, self._lane
        while True:
            if not self._is_in_charge():
                self._setbacks.clear()
                await metadata.changed.until(self._is_in_charge)
            state, done = metadata.state, []
            if lane.is_urgent or (state.map and self._knows_time()):
                for batch in _batches(await self._look(state)):
                    self.running = batch[0]
                    done.append(await self._do(batch))
                self.running = None
            if not (any(done) or lane.is_urgent):
                await asyncio.sleep(_REST_SECONDS)
            is_busy = lane.is_urgent and done
            await metadata.next_state(state, _URGENT_TICK_SECONDS if is_busy else lane.tick_seconds)

    async def _look(self, state: ClusterState) -> list[Job]:
        """The jobs that are due, and not pausing after a failure."""
        jobs: Sequence[Job] = ()

        async def look() -> None:
            nonlocal jobs
            found = self._lane.find(state)
            jobs = found if isinstance(found, Sequence) else await found

        if not (self._is_ready(_LOOKING) and await self._do([Job(_LOOKING, look)])):
            return []
        whats = {job.what for job in jobs}
        self._setbacks = {what: left for what, left in self._setbacks.items() if what in whats}
        return [job for job in jobs if self._is_ready(job.what)]

    def _is_ready(self, what: str) -> bool:
        last = self._setbacks.get(what)
        return not last or asyncio.get_running_loop().time() >= last.retry_at

    async def _do(self, jobs: Sequence[Job]) -> bool:
        """True if any of them did not fail."""
        clock = asyncio.get_running_loop().time
        began, is_logged = clock(), False
        errors = await _attempt([job.run for job in jobs])
        for job, error in zip(jobs, errors, strict=True):
            if not error or isinstance(first_cause(error), Outdated):
                self._setbacks.pop(job.what, None)
                continue
            trouble, last = trouble_of(job.what, error), self._setbacks.get(job.what)
            if not (is_logged or (last and last.trouble == trouble)):
                is_logged, details = True, None if is_foreseen(error) else error
                log.warning("%s; trying again", trouble, exc_info=details)
            failures = last.failures + 1 if last else 1
            pause = pause_seconds(failures, clock() - began)
            retry_at = clock() + (_TICK_SECONDS if self._lane.is_urgent else pause)
            self._setbacks[job.what] = _Setback(trouble, failures, retry_at)
        return not all(errors)


def _batches(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """Shares of the same work come together, and every other job comes alone."""
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.run.batch if isinstance(job.run, Share) else id(job), []).append(job)
    for group in groups.values():
        yield from (group[n : n + _BATCH_SHARES] for n in range(0, len(group), _BATCH_SHARES))


async def _attempt(runs: Sequence[Work | Share]) -> list[Exception | None]:
    first, failures, of_all = runs[0], Failures(), Failures()
    ids = [run.key if isinstance(run, Share) else 0 for run in runs]
    with of_all.of(0):
        await contained(first.batch(ids, failures) if isinstance(first, Share) else first())
    return [failures.get(id_) or of_all.get(0) for id_ in ids]
