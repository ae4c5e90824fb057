"""Work that runs apart from its caller, on a thread or in a task, and never outlives it."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from rankband_node.storage.disk import SyncFailed

Result = TypeVar("Result")


async def offload(work: Callable[[], Result], stop: threading.Event | None = None) -> Result:
    """When cancelled, sets `stop` and waits for the work, so that no file is touched afterwards."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    return await _see_out(running, stop.set if stop else lambda: None)


async def contained(work: Coroutine[Any, Any, Result]) -> Result:
    """For a caller that catches the errors of a task group and goes on.

    Before Python 3.13, a task group that fails just as it is cancelled forgets the cancellation.
    """
    running = asyncio.create_task(work)
    return await _see_out(running, running.cancel)


def first_cause(error: BaseException) -> BaseException:
    """What set off the failure of task groups, however deeply they are nested."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def _see_out(running: asyncio.Future[Result], hurry: Callable[[], object]) -> Result:
    cancelled = None
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as error:
            cancelled = error
            hurry()
    if cancelled and (running.cancelled() or not is_fatal(running.exception())):
        raise cancelled
    return running.result()


def is_fatal(error: BaseException | None) -> bool:
    """A failed fsync must end the node, whatever else is going on."""
    return error is not None and bool(BaseExceptionGroup("", [error]).subgroup(SyncFailed))
