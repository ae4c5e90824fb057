"""A cheap timeout, a token bucket, and a way to interrupt waiting tasks."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable


class Watchdog:
    def __init__(self, seconds: float, on_late: Callable[[], object]) -> None:
        self._seconds = seconds
        self._on_late = on_late
        self._loop = asyncio.get_running_loop()
        self._deadline: float | None = None
        self._has_timer = False

    def start(self) -> None:
        """Also starts it anew, if it is running."""
        self._deadline = self._loop.time() + self._seconds
        if not self._has_timer:
            self._set_timer(self._deadline)

    def stop(self) -> bool:
        """True if that was in time."""
        deadline, self._deadline = self._deadline, None
        return deadline is not None and self._loop.time() < deadline

    def _set_timer(self, deadline: float) -> None:
        self._has_timer = True
        self._loop.call_at(deadline, self._check, deadline)

    def _check(self, was_due: float) -> None:
        self._has_timer = False
        if self._deadline == was_due:
            self._deadline = None
            self._on_late()
        elif self._deadline is not None:
            self._set_timer(self._deadline)


class Pace:
    def __init__(self, burst: int, every_seconds: float, wake: Callable[[], None]) -> None:
        """`wake` is called when `allows` may have become true."""
        self._burst = burst
        self._every_seconds = every_seconds
        self._wake = wake
        self._spent = 0

    @property
    def allows(self) -> bool:
        return self._spent < self._burst

    def spend(self) -> None:
        if not self._spent:
            asyncio.get_running_loop().call_later(self._every_seconds, self._regain)
        self._spent = min(self._spent + 1, self._burst)

    def _regain(self) -> None:
        self._spent -= 1
        if self._spent:
            asyncio.get_running_loop().call_later(self._every_seconds, self._regain)
        self._wake()


class Interrupter:
    """Ends the blocks that it guards with an error, whatever they are waiting for."""

    def __init__(self, error: Callable[[], Exception]) -> None:
        self._error = error
        self._has_fired = False
        self._open: set[asyncio.Timeout] = set()

    def fire(self) -> None:
        self._has_fired = True
        while self._open:
            self._open.pop().reschedule(0)

    @contextlib.asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        if self._has_fired:
            raise self._error()
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._open.add(limit)
                yield
        except TimeoutError:
            if limit.expired():
                raise self._error() from None
            raise
        finally:
            self._open.discard(limit)
