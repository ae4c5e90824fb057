"""The ledger's rows in bulk. Nothing is read of a row but its player, leaderboard and period."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.model.checks import SEPARATOR
from rankband.model.keys import END_OF_KEYS, TIME_BYTES, after_key
from rankband.model.map import Map
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.transport import Keys
from rankband_coordinator.metadata.state import Catalog
from rankband_node.ledger.entry_overlay import is_open, period_of
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.purge_filter import PurgeFilter, of_teams
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import DERIVED, Table
from rankband_node.settings import Settings
from rankband_node.storage.sorted_set import Level, View
from rankband_protos.internal.record_pb2 import Told

_PLAYER_STARTS = {Table.HISTORY: LEADERBOARD_BYTES, Table.HELD: LEADERBOARD_BYTES + TIME_BYTES}


def table_named(name: str) -> Table:
    if name not in set(Table):
        raise InvalidArgument(f"the ledger has no table {quoted(name)}")
    return Table(name)


def players_of(table: Table, rows: Keys) -> Keys:
    start = _PLAYER_STARTS.get(table, 0)
    players: Keys = np.strings.slice(rows, start, np.strings.find(rows, SEPARATOR, start))
    return players


def belong_to(players: Collection[bytes], table: Table, rows: Keys) -> NDArray[np.bool_]:
    if not players:
        return np.zeros(len(rows), bool)
    return np.isin(players_of(table, rows), np.array(list(players)))


def by_partition(map: Map, table: Table, pieces: Sequence[Keys]) -> dict[int, list[Keys]]:
    """The rows of each piece, still in order, under the partition that holds their player."""
    groups: dict[int, list[Keys]] = {}
    for rows in pieces:
        for number, places in map.by_partition(players_of(table, rows).tolist()).items():
            groups.setdefault(number, []).append(rows.take(places))
    return groups


@dataclass(frozen=True)
class FrozenLedger:
    """A partition's tables as they were at one position."""

    position: int
    views: Mapping[Table, View]
    catalog: Catalog
    erased: Collection[bytes]
    is_base: bool = False  # Logs will be replayed on it, and may remove any row.

    def read(self, table: Table, start: bytes, settings: Settings) -> tuple[list[Keys], bytes]:
        """The next rows that are worth keeping, and where to go on; empty at the end. Blocks."""
        gone, pieces, room = PurgeFilter(self.catalog, table), [], settings.feed_bytes
        for rows in self.views[table].pieces(start, END_OF_KEYS, settings.row_group_keys):
            kept = rows[gone.spared(rows) & ~self._is_left_out(table, rows)]
            pieces += [kept] if len(kept) else []
            if (room := room - rows.nbytes) <= 0:
                return pieces, after_key(bytes(rows[-1]))
        return pieces, b""

    def _is_left_out(self, table: Table, rows: Keys) -> NDArray[np.bool_]:
        """Teams in open periods were saved at other moments than their members, so a restored
        cluster counts them again.
        """
        if self.is_base:
            return np.full(len(rows), table in DERIVED)
        is_team = of_teams(self.catalog, table, rows)
        left_out = (belong_to(self.erased, table, rows) & ~is_team) | (table in DERIVED)
        if table in (Table.ENTRIES, Table.WITHHELD):
            periods, by_id = map(period_of, rows[is_team].tolist()), self.catalog.by_id
            left_out[is_team] = [
                is_open(by_id[int.from_bytes(p[:LEADERBOARD_BYTES])], p) for p in periods
            ]
        return left_out


def check_undefined(ledger: Ledger) -> None:
    """A late request of a restore must not bring back what has changed since."""
    if ledger.catalog.next_id > 1:
        raise Conflict("the cluster has leaderboards, so no more rows can be restored")


def load(ledger: Ledger, table: Table, pieces: Sequence[Keys]) -> tuple[Record | None, None]:
    """Adds the rows that are absent, so a request can be repeated."""
    check_undefined(ledger)
    view, levels = ledger.view(table), []
    for rows in pieces:
        absent = view.count_below(rows) == view.count_below(np.strings.add(rows, after_key(b"")))
        if table is Table.PROFILES:  # One that was set in this cluster is the newer.
            starts = np.strings.add(players_of(table, rows), SEPARATOR).tolist()
            absent = np.array([not row for row in view.find(starts)])
        levels.append(Level.of(rows[absent].tolist()))
    level = Level.joined(levels)
    return Record(
        ledger.time_us, {table: level}, restored=True, told=Told()
    ) if level else None, None


def check_pieces(table: Table, pieces: Sequence[Keys]) -> None:
    last = b""
    for rows in pieces:
        in_order = len(rows) and rows[0] > last and (rows[1:] > rows[:-1]).all()
        start = _PLAYER_STARTS.get(table, 0)
        if not (in_order and (np.strings.find(rows, SEPARATOR, start) > start).all()):
            raise InvalidArgument(f"the batch has malformed rows of {table}")
        last = bytes(rows[-1])
