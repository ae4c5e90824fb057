"""Running work on threads: the shared pool, and quicker threads for commits."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TypeVar

# NumPy loads these on first use, which can fail if two threads get there at once.
import numpy.ma
import numpy.strings  # noqa: F401

from rankband_coordinator.tasks import see_out

Result = TypeVar("Result")
Work = Iterator[Callable[[], None]]
_Inbox = SimpleQueue[tuple[asyncio.AbstractEventLoop, Work]]


async def offload(work: Callable[[], Result], stop: threading.Event | None = None) -> Result:
    """When cancelled, sets `stop` and waits for the work, so that no file is touched afterwards."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    return await see_out(running, stop.set if stop else lambda: None)


def stop_preempting() -> None:
    """For a helper thread. When it wakes, it no longer takes the processor from a running thread.

    That is mostly the event loop, which has just woken it and still has the interpreter's lock.
    """
    with contextlib.suppress(AttributeError, OSError):  # Only Linux has this policy.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class DiskThreads:
    """Threads for commits, as a trip through `ThreadPoolExecutor` costs more than a small write.

    The thread that rested last is used first, as the processor still has it in its cache.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._all: list[_Inbox] = []
        self._idle: list[_Inbox] = []
        self._turn = 0

    def start(self, work: Work) -> None:
        """A thread runs `work`, and the running event loop calls whatever that yields."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = self._another()
        inbox.put((asyncio.get_running_loop(), work))

    def _another(self) -> _Inbox:
        if len(self._all) < self._most:
            inbox: _Inbox = SimpleQueue()
            self._all.append(inbox)
            threading.Thread(target=self._serve, args=[inbox], name="log", daemon=True).start()
            return inbox
        self._turn = (self._turn + 1) % self._most
        return self._all[self._turn]

    def _serve(self, inbox: _Inbox) -> None:
        stop_preempting()
        while True:
            loop, work = inbox.get()
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                for callback in work:
                    loop.call_soon_threadsafe(callback)
            if inbox.empty() and inbox not in self._idle:
                self._idle.append(inbox)
