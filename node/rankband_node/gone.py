"""Finding the keys of leaderboards that are deleted, and of periods that have left memory."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rankband.boards import leaderboard_prefix
from rankband.periods import LEADERBOARD_BYTES, PERIOD_BYTES
from rankband.wire.packing import Keys
from rankband_coordinator.state import Catalog
from rankband_node.ledger.rows import BY_LEADERBOARD, Table, dropped_from, keys_of
from rankband_node.sorted_set import View

_SAMPLES = 1_024
# Purging rewrites a whole set. In a large one, periods wait until they are worth that.
_SMALL_KEYS = 1_000_000
_WORTHWHILE_SHARE = 1 / 16


class Gone:
    """The rows of a table that are never read or written again. With no table, a band's keys."""

    def __init__(self, catalog: Catalog, table: Table | None = None) -> None:
        self._by_player = table is not None and table not in BY_LEADERBOARD
        live = [0, *sorted(catalog.by_id), catalog.next_id]
        gaps = [(low + 1, high) for low, high in pairwise(live) if low + 1 < high]
        ranges = [(leaderboard_prefix(start), leaderboard_prefix(end)) for start, end in gaps]
        for definition in catalog.by_id.values():
            ranges += dropped_from(table or Table.ENTRIES, definition.schedule)
        self._bounds = np.array([bound for each in sorted(ranges) for bound in each], np.bytes_)

    def spared(self, rows: Keys) -> NDArray[np.bool_]:
        keys = keys_of(rows) if self._by_player else rows
        prefixes = keys.astype(f"S{LEADERBOARD_BYTES + PERIOD_BYTES}")
        return np.equal(self._bounds.searchsorted(prefixes, "right") % 2, 0)

    def count_in(self, view: View) -> int:
        """For a set of keys. Removed keys count too, as they take room."""
        places = (run.below(self._bounds) for run in view.runs)
        return sum(int((place[1::2] - place[::2]).sum()) for place in places)

    def estimate_in(self, view: View) -> int:
        """The same for a set in another order, from a sample."""
        count = 0
        for run in view.runs if len(self._bounds) else ():
            step = len(run.keys) // _SAMPLES + 1
            count += step * int((~self.spared(run.keys[::step])).sum())
        return count


def is_worth_purging(count: int, view: View) -> bool:
    size = sum(map(len, view.levels))
    return count > 0 and (size < _SMALL_KEYS or count >= _WORTHWHILE_SHARE * size)
