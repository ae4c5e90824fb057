"""Watching a node's memory and disk, and refusing writes before either runs out."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from rankband.errors import Unavailable
from rankband_coordinator import shortages
from rankband_coordinator.membership import Membership
from rankband_coordinator.mirror import Mirror
from rankband_node.offload import offload
from rankband_node.storage.reserve import Reserve

_LOOK_SECONDS = 0.5
_ROOMY_FACTOR = 1.25  # A disk that was full needs this much more room than one that was not.
_LENT_SECONDS = 30.0  # How long a reserve that was released is left to whatever needed it.


class Capacity:
    """Other nodes learn of a shortage through the map's store, as their writes land here too."""

    def __init__(
        self,
        node_id: str,
        mirror: Mirror,
        membership: Membership,
        memory_bytes: int,
        reserve: Reserve | None,
    ) -> None:
        self._node_id = node_id
        self._mirror = mirror
        self._own = membership
        self._memory_bytes = memory_bytes
        self._reserve = reserve
        self._lent_until = -math.inf
        self._free_bytes = 0

    def problems(self) -> list[str]:
        disk = f"its disk is nearly full, with {self._free_bytes:,} bytes free"
        memory = "it is near its --memory, so it takes no new entries"
        return [disk] * self._own.disk_full + [memory] * self._own.memory_full

    def check_submit(self, partition: int, leaderboard: int) -> str:
        """Raises if the partition takes no submits. Returns why it takes no new entries, if so."""
        state, own = self._mirror.state, self._own
        if not (state.short_nodes or own.disk_full or own.memory_full):
            return ""
        others = [holder for holder in state.short_nodes if holder.node != self._node_id]
        disks = [h.node for h in others if h.disk_full] + [self._node_id] * own.disk_full
        memories = [h.node for h in others if h.memory_full] + [self._node_id] * own.memory_full
        if why := shortages.why_no_submits(state, disks, state.partitions[partition]):
            raise Unavailable(why)
        return shortages.why_no_entries(state, memories, state.partitions[partition], leaderboard)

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
            catalog = self._mirror.state.catalog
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
