"""Waiting for a condition instead of polling it, and not waiting for what is ready."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

Result = TypeVar("Result")


class Signal:
    """Wakes those who wait for something to change."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], None] = {}

    def notify(self) -> None:
        if waiters := self._waiters:
            self._waiters = {}
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Returns True once `condition` holds, or False if it does not after `seconds`."""
        if condition():
            return True
        if seconds is not None:
            return await self._until_or_late(condition, seconds)
        while True:
            waiter: asyncio.Future[None] = asyncio.Future()
            self._waiters[waiter] = None
            try:
                await waiter
            except asyncio.CancelledError:
                self._waiters.pop(waiter, None)
                raise
            if condition():
                return True

    async def _until_or_late(self, condition: Callable[[], object], seconds: float) -> bool:
        loop, is_late = asyncio.get_running_loop(), False

        def give_up() -> None:
            nonlocal is_late
            is_late = True
            if not waiter.done():
                waiter.set_result(None)

        timer = loop.call_later(seconds, give_up)
        try:
            while not is_late:
                waiter = loop.create_future()
                self._waiters[waiter] = None
                try:
                    await waiter
                finally:
                    self._waiters.pop(waiter, None)
                if condition():
                    return True
            return False
        finally:
            timer.cancel()


def start(coroutine: Coroutine[Any, Any, Result]) -> asyncio.Future[Result]:
    """Runs a coroutine at once, and gives it a task only if it has to wait.

    Until then it has no task of its own, so it may not enter `asyncio.timeout` or a task group.
    Python 3.12 has this as eager tasks.
    """
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    try:
        awaited = context.run(coroutine.send, None)
    except StopIteration as end:
        ready: asyncio.Future[Result] = loop.create_future()
        ready.set_result(end.value)
    except Exception as error:
        ready = loop.create_future()
        ready.set_exception(error)
    else:
        return loop.create_task(_Begun(coroutine, awaited), context=context)
    return ready


async def in_own_task() -> None:
    """After this, a coroutine has a task of its own, even one that `start` runs."""
    await asyncio.sleep(0)


class _Begun(Coroutine[Any, Any, Result]):
    """A coroutine that is waiting already. Its first step only tells the task for what."""

    def __init__(self, coroutine: Coroutine[Any, Any, Result], awaited: Any) -> None:
        self._coroutine = coroutine
        self._awaited = awaited  # None if it only gave up its turn.

    def send(self, value: Any) -> Any:
        if awaited := self._awaited:
            self._awaited = None
            return awaited
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        if awaited := self._awaited:  # The task was cancelled before its first step.
            self._awaited = None
            awaited.cancel()
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Result]:
        raise TypeError("only its task runs it")
