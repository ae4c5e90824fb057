"""Views that are kept for a reader who needs them for longer than the undo period."""

import asyncio
from typing import Generic, TypeVar

from rankband.errors import Busy
from rankband_node.settings import Settings

Pinned = TypeVar("Pinned")


class Pins(Generic[Pinned]):
    """A pin lapses when it has not been used for a while, so a reader may simply go away."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pins: dict[str, tuple[Pinned, asyncio.TimerHandle]] = {}

    def put(self, name: str, pinned: Pinned) -> None:
        self.drop(name)
        if len(self._pins) >= self._settings.most_pins:
            raise Busy(f"the node already keeps {len(self._pins):,} exports and copies open")
        lapse = asyncio.get_running_loop().call_later(self._settings.pin_seconds, self.drop, name)
        self._pins[name] = pinned, lapse

    def get(self, name: str) -> Pinned | None:
        if name not in self._pins:
            return None
        pinned, _ = self._pins[name]
        self.put(name, pinned)
        return pinned

    def drop(self, name: str) -> None:
        if name in self._pins:
            self._pins.pop(name)[1].cancel()
