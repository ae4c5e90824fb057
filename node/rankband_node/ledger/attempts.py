"""Counting each player's submits in a period, for `max_attempts`."""

from collections.abc import Iterable

from rankband.text import SEPARATOR
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table

_COUNT_BYTES = 4


def slot_of(player: bytes, period: bytes) -> bytes:
    return player + SEPARATOR + period


class Attempts:
    """Like a `Draft`: `counts` is read from the table together, and then changed in place."""

    def __init__(self, ledger: Ledger, slots: Iterable[bytes]) -> None:
        distinct = list(dict.fromkeys(slots))
        rows = ledger.view(Table.ATTEMPTS).find(distinct)
        counts = (int.from_bytes(row[-_COUNT_BYTES:]) >> 1 for row in rows)
        self._before = dict(zip(distinct, counts, strict=True))
        self.counts = dict(self._before)

    @staticmethod
    def slots_of(ledger: Ledger, player: bytes, leaderboard: bytes) -> list[bytes]:
        rows = ledger.view(Table.ATTEMPTS).starting_with(slot_of(player, leaderboard))
        return [row[:-_COUNT_BYTES] for row in rows]

    def write(self, edits: Edits) -> None:
        for slot, count in self.counts.items():
            if count != (before := self._before[slot]):
                edits.removed[Table.ATTEMPTS] += [_row(slot, before)] if before else []
                edits.added[Table.ATTEMPTS] += [_row(slot, count)] if count else []


def _row(slot: bytes, count: int) -> bytes:
    return slot + (count << 1 | 1).to_bytes(_COUNT_BYTES)  # No row may end in a zero byte.
