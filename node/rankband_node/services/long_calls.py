"""Work that may outlast the call that began it. The caller asks again until it has the result."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from rankband_node.pins import Pins
from rankband_node.settings import Settings

Result = TypeVar("Result")

_WAIT_SECONDS = 1.0


class LongCalls(Generic[Result]):
    def __init__(self, settings: Settings) -> None:
        self._tasks: Pins[asyncio.Task[Result]] = Pins(settings)
        self._running: set[asyncio.Task[Result]] = set()

    async def result(
        self, name: str, work: Callable[[], Coroutine[Any, Any, Result]]
    ) -> Result | None:
        """None while the work of this name is still going on."""
        if not (task := self._tasks.get(name)):
            self._running.add(task := asyncio.create_task(work()))
            task.add_done_callback(self._ended)
            self._tasks.put(name, task)
        await asyncio.wait([task], timeout=_WAIT_SECONDS)
        if not task.done():
            return None
        self._tasks.drop(name)
        return task.result()

    def _ended(self, task: asyncio.Task[Result]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Its caller may have gone, and asyncio would log that.
