"""The table `feeds`: how far teams have followed each partition of their source."""

from collections.abc import Mapping
from typing import NamedTuple

from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import NOBODY, SEPARATOR
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import Slots, leaderboard_slot


class Cursor(NamedTuple):
    """A partition keeps this for itself: the teams have all of its records up to a position."""

    position: int
    forces: int  # The cluster's number of forced failovers. One may have lost either end's records.


def _slot(teams: int, kind: bytes) -> bytes:
    return leaderboard_slot(NOBODY, leaderboard_prefix(teams)) + kind


def read_cursor(ledger: Ledger, teams: int) -> Cursor | None:
    (value,) = Slots(ledger, Table.FEEDS, [_slot(teams, b"c")]).values.values()
    return Cursor(int.from_bytes(value[:8]), int.from_bytes(value[8:-1])) if value else None


def write_cursors(ledger: Ledger, cursors: Mapping[int, Cursor]) -> tuple[Record | None, None]:
    table, edits = Slots(ledger, Table.FEEDS, (_slot(teams, b"c") for teams in cursors)), Edits()
    for teams, (position, forces) in cursors.items():
        table.values[_slot(teams, b"c")] = position.to_bytes(8) + forces.to_bytes(4) + SEPARATOR
    table.write(edits)
    return edits.record(ledger.time_us), None


class Fences:
    """A team's partition keeps these, so that a push that was delayed cannot undo a later one."""

    def __init__(self, ledger: Ledger, teams: int, sources: list[int]) -> None:
        self._slots = {source: _slot(teams, b"f" + source.to_bytes(2)) for source in sources}
        self.table = Slots(ledger, Table.FEEDS, self._slots.values())

    def admits(self, source: int, position: int) -> bool:
        slot, value = self._slots[source], position.to_bytes(8) + SEPARATOR
        self.table.values[slot] = max(self.table.values[slot], value)
        return self.table.values[slot] == value
