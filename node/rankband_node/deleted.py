"""Finding the keys of leaderboards that have been deleted."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rankband.boards import LEADERBOARD_BYTES, leaderboard_prefix
from rankband.wire.packing import Keys
from rankband_coordinator.state import Catalog
from rankband_node.sorted_set import View


class Deleted:
    """The ids that a catalog has given out and no longer holds. They never come back."""

    def __init__(self, catalog: Catalog) -> None:
        live = [0, *sorted(catalog.by_id), catalog.next_id]
        gaps = [(low + 1, high) for low, high in pairwise(live) if low + 1 < high]
        self.count = sum(end - start for start, end in gaps)
        self._bounds = np.array([leaderboard_prefix(id_) for gap in gaps for id_ in gap], np.bytes_)

    def spared(self, keys: Keys) -> NDArray[np.bool_]:
        """Which of these keys, each starting with a leaderboard's id, belong to a live one."""
        places = self._bounds.searchsorted(keys.astype(f"S{LEADERBOARD_BYTES}"), "right")
        return np.equal(places % 2, 0)

    def occur_in(self, view: View) -> bool:
        places = (run.below(self._bounds) for run in view.runs)
        return any((place[::2] != place[1::2]).any() for place in places)
