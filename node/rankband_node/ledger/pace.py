"""How often a partition logs the catalog when no write or barrier waits for it."""

import asyncio
from collections.abc import Callable

_BURST = 20
_EVERY_SECONDS = 0.5


class Pace:
    """A few changes are logged at once. A flood shares records, as each record costs an fsync."""

    def __init__(self, wake: Callable[[], None]) -> None:
        """`wake` is called when `allows` may have become true."""
        self._wake = wake
        self._spent = 0

    @property
    def allows(self) -> bool:
        return self._spent < _BURST

    def spend(self) -> None:
        if not self._spent:
            asyncio.get_running_loop().call_later(_EVERY_SECONDS, self._regain)
        self._spent = min(self._spent + 1, _BURST)

    def _regain(self) -> None:
        self._spent -= 1
        if self._spent:
            asyncio.get_running_loop().call_later(_EVERY_SECONDS, self._regain)
        self._wake()
