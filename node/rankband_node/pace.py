"""A token bucket: a few things happen at once, and a flood of them at a steady rate."""

import asyncio
from collections.abc import Callable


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
