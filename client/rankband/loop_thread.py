"""The thread on which the blocking client runs the asyncio client."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from rankband import forks

Result = TypeVar("Result")


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """gRPC hands any loop the events of all, and raises if one of the others has been closed."""
    if "PollerCompletionQueue" not in context["message"]:
        loop.default_exception_handler(context)


class LoopThread:
    """One event loop for the whole process, started on first use and anew after a fork."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._inherited: list[object] = []
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        self._inherited.append(self._loop)  # Freeing it would run the ends of the parent's tasks.
        self._lock, self._loop = threading.Lock(), None

    def run(self, call: Coroutine[Any, Any, Result]) -> Result:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_exception_handler(_report)
                threading.Thread(
                    target=self._loop.run_forever, name="rankband", daemon=True
                ).start()
        loop, ended = self._loop, threading.Lock()
        tasks: list[asyncio.Task[Result]] = []

        def begin() -> None:
            tasks.append(task := loop.create_task(call))
            task.add_done_callback(lambda _: ended.release())

        # A bare lock wakes the caller in a fraction of the time that a concurrent future takes.
        ended.acquire()
        loop.call_soon_threadsafe(begin)
        try:
            ended.acquire()
        except BaseException:
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())  # The wait was interrupted.
            raise
        return tasks[0].result()
