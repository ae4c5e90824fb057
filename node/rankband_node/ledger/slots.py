"""The small tables that keep one value for a player: attempts, rates and bans."""

from collections.abc import Iterable

from rankband.text import SEPARATOR
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table

_WHOLE_LEADERBOARD = b"\xfe"  # Stands in the place of a period.
_COUNT_BYTES = 4


def period_slot(player: bytes, period: bytes) -> bytes:
    return player + SEPARATOR + period


def leaderboard_slot(player: bytes, leaderboard: bytes) -> bytes:
    return player + SEPARATOR + leaderboard + _WHOLE_LEADERBOARD


class Slots:
    """Like a `Draft`: `values` is read from the table together, and then changed in place."""

    def __init__(self, ledger: Ledger, table: Table, slots: Iterable[bytes]) -> None:
        self._table = table
        distinct = list(dict.fromkeys(slots))
        found = zip(distinct, ledger.view(table).find(distinct), strict=True)
        self._before = {slot: row[len(slot) :] for slot, row in found}
        self.values = dict(self._before)  # Empty for none. No value may end in a zero byte.

    def write(self, edits: Edits) -> None:
        for slot, value in self.values.items():
            if value != (before := self._before[slot]):
                edits.removed[self._table] += [slot + before] if before else []
                edits.added[self._table] += [slot + value] if value else []


class Attempts(Slots):
    """How many submits a player has made in a period, for `max_attempts`."""

    def __init__(self, ledger: Ledger, slots: Iterable[bytes]) -> None:
        super().__init__(ledger, Table.ATTEMPTS, slots)

    @staticmethod
    def slots_of(ledger: Ledger, player: bytes, leaderboard: bytes) -> list[bytes]:
        rows = ledger.view(Table.ATTEMPTS).starting_with(period_slot(player, leaderboard))
        return [row[:-_COUNT_BYTES] for row in rows]

    def count(self, slot: bytes) -> int:
        return int.from_bytes(self.values[slot]) >> 1

    def add(self, slot: bytes, more: int) -> None:
        count = self.count(slot) + more
        self.values[slot] = (count << 1 | 1).to_bytes(_COUNT_BYTES) if count > 0 else b""
