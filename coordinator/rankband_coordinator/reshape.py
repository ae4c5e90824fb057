"""Starting a step: new bands, with other boundaries, in place of those that cover a range."""

from dataclasses import dataclass
from itertools import pairwise

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.keys import END_OF_KEYS, FIRST_KEY
from rankband.map import Band
from rankband_coordinator.placement import Placement
from rankband_coordinator.state import ClusterState
from rankband_coordinator.steps import begin_step, is_busy
from rankband_coordinator.store import Transaction


@dataclass(frozen=True)
class Reshape:
    """A wish: strictly between `start` and `end`, bands begin at `boundaries` and nowhere else.

    With `start` equal to `end`, it is the wish for one boundary there.
    """

    start: bytes
    end: bytes
    boundaries: tuple[bytes, ...]
    reason: str

    def __post_init__(self) -> None:
        inside = all(self.start <= boundary <= self.end for boundary in self.boundaries)
        ascending = all(a < b for a, b in pairwise(self.boundaries))
        if not (inside and ascending and FIRST_KEY < self.start <= self.end < END_OF_KEYS):
            raise InvalidArgument("the boundaries must be in order and inside the range")
        if len(self.boundaries) >= limits.SPLIT_BANDS:
            raise InvalidArgument(f"one step makes at most {limits.SPLIT_BANDS} bands")

    def replaced(self, state: ClusterState) -> list[Band]:
        return [band for band in state.bands if band.start < self.end and self.start < band.end]

    def is_done(self, state: ClusterState) -> bool:
        starts = {band.start for band in state.bands}
        inside = {start for start in starts if self.start < start < self.end}
        return inside <= set(self.boundaries) <= starts

    def begin(self, state: ClusterState) -> Transaction | None:
        """Records the step, unless the wish is met or another step has one of these bands."""
        old = self.replaced(state)
        if self.is_done(state) or any(is_busy(state, band) for band in old):
            return None
        if not state.cluster or not state.staying:
            return None
        if len(old) > limits.SPLIT_BANDS:
            raise InvalidArgument(f"one step replaces at most {limits.SPLIT_BANDS} bands")
        ranges = pairwise([old[0].start, *self.boundaries, old[-1].end])
        placement = Placement(state, (band.nodes for band in state.all_bands if band not in old))
        new = [
            Band(band_id, start, end, placement.complete([], state.cluster.replicas))
            for band_id, (start, end) in enumerate(ranges, state.next_band_id)
        ]
        return begin_step(state, old, new, self.reason)
