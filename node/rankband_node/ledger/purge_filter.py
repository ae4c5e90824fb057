"""Finding the keys of leaderboards that are deleted, and of periods that have left memory."""

import math
from collections.abc import Collection
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rankband.model.boards import leaderboard_prefix
from rankband.model.definition import Definition
from rankband.model.periods import LEADERBOARD_BYTES, PERIOD_BYTES
from rankband.transport import Keys
from rankband_coordinator.catalog.teams import all_teams
from rankband_coordinator.metadata.state import Catalog
from rankband_node.ledger.rows import BY_LEADERBOARD, Table, dropped_from, keys_of
from rankband_node.storage.sorted_set import View

_SAMPLES = 1_024
# Purging rewrites a whole set. Periods wait until they are worth that: for sets of up to so many
# keys, until they are this share.
_WORTHWHILE_SHARES = (10_000, 0.0), (1_000_000, 1 / 256), (math.inf, 1 / 16)


class PurgeFilter:
    """The rows of a table that are never read or written again. With no table, a band's keys."""

    def __init__(self, catalog: Catalog, table: Table | None = None) -> None:
        self._by_player = table is not None and table not in BY_LEADERBOARD
        # The edges of the leaderboards that exist lie between those of all that ever have.
        pages = catalog.by_id.summaries(_EDGES[table or Table.ENTRIES])
        first, end = (np.array([leaderboard_prefix(id_)]) for id_ in (1, catalog.next_id))
        self._bounds = _without_pairs(np.concatenate([first, *pages, end]))

    @staticmethod
    async def prepare(catalog: Catalog, table: Table = Table.ENTRIES) -> None:
        """Keeps the constructor from holding the loop when many definitions are new."""
        await catalog.by_id.prepare(_EDGES[table])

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


def of_teams(catalog: Catalog, table: Table, rows: Keys) -> NDArray[np.bool_]:
    """Which rows are about a team, which may have the id of a player who is being erased."""
    teams = [leaderboard_prefix(definition.id) for definition in all_teams(catalog)]
    if not teams:
        return np.zeros(len(rows), bool)
    keys = rows if table in BY_LEADERBOARD else keys_of(rows)
    return np.isin(keys.astype(f"S{LEADERBOARD_BYTES}"), np.array(teams))


def is_worth_purging(count: int, view: View) -> bool:
    size = sum(map(len, view.levels))
    return count > 0 and any(
        size < most and count >= share * size for most, share in _WORTHWHILE_SHARES
    )


def _edges(table: Table, definitions: Collection[Definition]) -> Keys:
    """In order, where keys that are kept begin, and where they end."""
    edges = []
    for definition in definitions:
        dropped = (edge for each in dropped_from(table, definition.schedule) for edge in each)
        edges += [
            leaderboard_prefix(definition.id),
            *dropped,
            leaderboard_prefix(definition.id + 1),
        ]
    return _without_pairs(np.array(edges, np.bytes_))


def _without_pairs(edges: Keys) -> Keys:
    """Two equal edges have nothing between them. Of an odd number, one stays."""
    firsts = np.flatnonzero(np.concatenate([[True], edges[1:] != edges[:-1]]))
    kept: Keys = edges[firsts[np.diff(firsts, append=len(edges)) % 2 == 1]]
    return kept


_EDGES = {table: partial(_edges, table) for table in Table}
