"""A timeout that is set for every commit and nearly never runs out, so it seldom takes a timer."""

import asyncio
from collections.abc import Callable


class Watchdog:
    def __init__(self, seconds: float, on_late: Callable[[], None]) -> None:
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
