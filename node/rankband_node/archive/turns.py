"""Calls to a store that may hang. They must hold up neither live calls nor a node's stop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from rankband import limits
from rankband_node.archive.store import ArchiveStore, ArchiveUnavailable

Result = TypeVar("Result")


class Turns:
    """For work that can be left half done. Unlike `offload`, a cancelled caller does not wait.

    The work keeps its turn until it ends, so a store that hangs takes only so many threads.
    """

    def __init__(self, store: ArchiveStore, at_once: int) -> None:
        self._store = store
        self._free = asyncio.Semaphore(at_once)
        self._waiting = 0

    async def take(self, work: Callable[[], Result]) -> Result:
        if not await self._wait():
            raise ArchiveUnavailable(f"the archive {self._store.location} is slow or overloaded")
        running = asyncio.get_running_loop().run_in_executor(None, work)
        running.add_done_callback(self._ended)
        return await asyncio.shield(running)

    async def _wait(self) -> bool:
        if self._waiting >= limits.ARCHIVE_WAITING:
            return False
        self._waiting += 1
        try:
            async with asyncio.timeout(limits.ARCHIVE_WAIT_SECONDS):
                return await self._free.acquire()
        except TimeoutError:
            return False
        finally:
            self._waiting -= 1

    def _ended(self, running: asyncio.Future[Result]) -> None:
        self._free.release()
        running.exception()  # Its caller may have gone, and asyncio would log that.
