"""Finding the keys of leaderboards that are deleted, and of periods that have left memory."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rankband.boards import leaderboard_prefix
from rankband.periods import LEADERBOARD_BYTES, PERIOD_BYTES
from rankband.wire.packing import Keys
from rankband_coordinator.state import Catalog
from rankband_node.sorted_set import View

_SAMPLES = 1_024
# Purging rewrites a whole set. In a large one, periods wait until they are worth that.
_SMALL_KEYS = 1_000_000
_WORTHWHILE_SHARE = 1 / 16


class Gone:
    """Ranges of keys that are never read or written again."""

    def __init__(self, catalog: Catalog, *, periods: bool = True) -> None:
        live = [0, *sorted(catalog.by_id), catalog.next_id]
        gaps = [(low + 1, high) for low, high in pairwise(live) if low + 1 < high]
        self.deleted = sum(end - start for start, end in gaps)  # How many leaderboards.
        ranges = [(leaderboard_prefix(start), leaderboard_prefix(end)) for start, end in gaps]
        if periods:
            ranges += [each for d in catalog.by_id.values() for each in d.schedule.gone]
        self._bounds = np.array([bound for each in sorted(ranges) for bound in each], np.bytes_)

    def spared(self, keys: Keys) -> NDArray[np.bool_]:
        """Which of these keys, each starting with a leaderboard's id, are outside the ranges."""
        prefixes = keys.astype(f"S{LEADERBOARD_BYTES + PERIOD_BYTES}")
        return np.equal(self._bounds.searchsorted(prefixes, "right") % 2, 0)

    def count_in(self, view: View) -> int:
        """For a set of keys. Removed keys count too, as they take room."""
        places = (run.below(self._bounds) for run in view.runs)
        return sum(int((place[1::2] - place[::2]).sum()) for place in places)

    def estimate_in(self, view: View, rekey: Callable[[Keys], Keys]) -> int:
        """The same for a set in another order, from a sample."""
        count = 0
        for run in view.runs if len(self._bounds) else ():
            step = len(run.keys) // _SAMPLES + 1
            count += step * int((~self.spared(rekey(run.keys[::step]))).sum())
        return count


def is_worth_purging(count: int, view: View) -> bool:
    size = sum(map(len, view.levels))
    return count > 0 and (size < _SMALL_KEYS or count >= _WORTHWHILE_SHARE * size)
