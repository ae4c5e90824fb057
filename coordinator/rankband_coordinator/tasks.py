"""Tasks whose failure their caller survives, and the failures that nothing may survive."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from rankband.errors import Error

Result = TypeVar("Result")


class Fatal(Error):
    """An error that must end the node, whatever else is going on."""


async def contained(work: Coroutine[Any, Any, Result]) -> Result:
    """For a caller that catches the errors of a task group and goes on.

    Before Python 3.13, a task group that fails just as it is cancelled forgets the cancellation.
    """
    running = asyncio.create_task(work)
    return await see_out(running, running.cancel)


def first_cause(error: BaseException) -> BaseException:
    """What set off the failure of task groups, however deeply they are nested."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def see_out(running: asyncio.Future[Result], hurry: Callable[[], object]) -> Result:
    """Waits for `running` to end even if the caller is cancelled, and then calls `hurry`."""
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
    return error is not None and bool(BaseExceptionGroup("", [error]).subgroup(Fatal))
