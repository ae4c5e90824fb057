"""Threads for commits. A trip through `ThreadPoolExecutor` costs more than a small write."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue

Work = Iterator[Callable[[], None]]
_Inbox = SimpleQueue[tuple[asyncio.AbstractEventLoop, Work]]


def stop_preempting() -> None:
    """For a helper thread. When it wakes, it no longer takes the processor from a running thread.

    That is mostly the event loop, which has just woken it and still has the interpreter's lock.
    """
    with contextlib.suppress(AttributeError, OSError):  # Only Linux has this policy.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class DiskThreads:
    """The thread that rested last is used first, as the processor still has it in its cache."""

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
