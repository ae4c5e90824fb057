"""Writing and syncing logs, for all of a node's partitions in one trip to a disk thread."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from rankband_coordinator.tasks import is_fatal
from rankband_node.storage.disk import Disk

_TRIP_LOGS = 8  # A trip syncs one log after another, which takes long on a slow disk.

Step = Callable[[], None]


class _Done(asyncio.Future[None]):
    """A task that is cancelled waits for it first, so that no file is touched afterwards."""

    def cancel(self, msg: Any = None) -> bool:
        return False


@dataclass(slots=True)
class _Job:
    write: Step
    written: Step | None
    sync: Step | None
    done: _Done
    error: BaseException | None = None

    def attempt(self, step: Step | None) -> None:
        if step and not self.error:
            try:
                step()
            except Exception as error:
                self.error = error


class LogWriter:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._waiting: list[_Job] = []

    async def run(self, write: Step, sync: Step | None, written: Step | None = None) -> None:
        """`write` and `sync` block. Between them, `written` is called on the event loop."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._set_out)
        self._waiting.append(job := _Job(write, written, sync, _Done()))
        try:
            await job.done
        except asyncio.CancelledError:
            if job.error and is_fatal(job.error):
                raise job.error from None
            raise
        if job.error:
            raise job.error

    def _set_out(self) -> None:
        jobs, self._waiting = self._waiting, []
        for start in range(0, len(jobs), _TRIP_LOGS):
            self._disk.start(_trip(jobs[start : start + _TRIP_LOGS]))


def _trip(jobs: list[_Job]) -> Iterator[Step]:
    for job in jobs:
        job.attempt(job.write)
    if told := [job.written for job in jobs if job.written and not job.error]:
        yield partial(_call_each, told)
    for job in jobs:
        job.attempt(job.sync)
    yield partial(_call_each, [partial(job.done.set_result, None) for job in jobs])


def _call_each(steps: list[Step]) -> None:
    for step in steps:
        step()
