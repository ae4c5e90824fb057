"""Things that a node keeps for a reader between its calls, such as a view of a sorted set."""

import asyncio
from typing import Generic, TypeVar

from rankband.errors import Busy
from rankband_node.settings import Settings

Kept = TypeVar("Kept")


class Retained(Generic[Kept]):
    """What has not been used for a while is let go, so a reader may simply go away."""

    def __init__(self, settings: Settings, *, evicts: bool = False) -> None:
        """When it is full it refuses a new reader, or `evicts` the one that has waited longest."""
        self._settings = settings
        self._evicts = evicts
        self._kept: dict[str, tuple[Kept, asyncio.TimerHandle]] = {}

    def put(self, name: str, kept: Kept) -> None:
        self.drop(name)
        if len(self._kept) >= self._settings.most_retained:
            if not self._evicts:
                raise Busy(f"the node already keeps {len(self._kept):,} exports and copies open")
            self.drop(next(iter(self._kept)))
        seconds = self._settings.retain_seconds
        self._kept[name] = kept, asyncio.get_running_loop().call_later(seconds, self.drop, name)

    def get(self, name: str) -> Kept | None:
        if name not in self._kept:
            return None
        kept, _ = self._kept[name]
        self.put(name, kept)
        return kept

    def drop(self, name: str) -> None:
        if name in self._kept:
            self._kept.pop(name)[1].cancel()
