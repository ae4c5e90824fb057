"""Watching a node's memory and disk, and refusing writes before either runs out."""

import asyncio
import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from rankband.errors import Unavailable
from rankband_coordinator.health import shortages
from rankband_coordinator.membership import Membership
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_node.concurrency.threads import offload
from rankband_node.storage.disk import Reserve

_LOOK_SECONDS = 0.5
_ROOMY_FACTOR = 1.25  # A disk that was full needs this much more room than one that was not.
_LENT_SECONDS = 30.0  # How long a reserve that was released is left to whatever needed it.
_TRIM_SECONDS = 5.0
_M_ARENA_MAX = -8


@dataclass
class Capacity:
    """Other nodes learn of a shortage through the map's store, as their writes land here too."""

    _node_id: str
    _metadata: MetadataCache
    _own: Membership
    _memory_bytes: int
    _reserve: Reserve | None
    _lent_until: float = -math.inf
    _free_bytes: int = 0

    @property
    def disk_problem(self) -> str:
        return (
            f"its disk is nearly full, with {self._free_bytes:,} bytes free" * self._own.disk_full
        )

    @property
    def memory_problem(self) -> str:
        return "it is near its --memory, so it takes no new entries" * self._own.memory_full

    def check_submit(self, partition: int, leaderboard: int) -> str:
        """Raises if the partition takes no submits. Returns why it takes no new entries, if so."""
        state, own = self._metadata.state, self._own
        if not (state.short_nodes or own.disk_full or own.memory_full):
            return ""
        others = [holder for holder in state.short_nodes if holder.node != self._node_id]
        disks = [h.node for h in others if h.disk_full] + [self._node_id] * own.disk_full
        memories = [h.node for h in others if h.memory_full] + [self._node_id] * own.memory_full
        if why := shortages.why_no_submits(state, disks, state.partitions[partition]):
            raise Unavailable(why)
        return shortages.why_no_entries(state, memories, state.partitions[partition], leaderboard)

    def check_growth(self, partition: int) -> None:
        """Raises if the partition has no room for rows that belong to no board."""
        if why := self.check_submit(partition, 0):
            raise Unavailable(why)

    async def make_room(self) -> None:
        """Before a write that an operator needs, such as a deletion, on a disk that may be full."""
        if self._reserve:
            self._lent_until = asyncio.get_running_loop().time() + _LENT_SECONDS
            await offload(self._reserve.release_if_full)

    async def run(self, used_bytes: Callable[[], int]) -> NoReturn:
        own, clock, deleted = self._own, asyncio.get_running_loop().time, None
        self._lent_until = clock() + _LENT_SECONDS
        while True:
            own.memory_full = shortages.is_memory_full(
                used_bytes(), self._memory_bytes, own.memory_full
            )
            catalog = self._metadata.state.catalog
            before, deleted = deleted, catalog.next_id - 1 - len(catalog.by_id)
            if before not in (None, deleted):
                await self.make_room()
            if self._reserve:
                await offload(
                    partial(self._look_at_disk, self._reserve, clock() < self._lent_until)
                )
            await asyncio.sleep(_LOOK_SECONDS)

    def _look_at_disk(self, reserve: Reserve, is_lent: bool) -> None:
        self._free_bytes = reserve.free_bytes()
        margin = _ROOMY_FACTOR if self._own.disk_full else 1
        self._own.disk_full = self._free_bytes < reserve.least_free_bytes * margin
        if not (self._own.disk_full and is_lent):
            reserve.refill()


def share_heap() -> None:
    """glibc would give each thread an arena, and keep up to 64 MiB of each even when asked."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


async def keep_trimming_heap() -> None:
    """glibc keeps what merges have freed until it is asked."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_TRIM_SECONDS)
        await offload(lambda: trim(0))
