"""A player's seat in the last league that they played in, and how many seats are taken."""

from typing import NamedTuple, Self

from rankband.model.checks import NOBODY, SEPARATOR
from rankband.model.keys import after_prefix
from rankband.model.leagues import Leagues
from rankband.model.periods import PERIOD_BYTES
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table

SEAT_BYTES = PERIOD_BYTES + 6
_COUNT_BYTES = 5
# In the place of the period for a player whom a merge has left with a division and no seat.
NO_PERIOD = bytes(PERIOD_BYTES)
UNSETTLED = b"\xff"  # What a row ends with until its `following` is known.
Counts = dict[tuple[bytes, int], int]  # By period and division: how many seats are taken.


class Seat(NamedTuple):
    period: bytes  # Without the leaderboard's prefix.
    division: int
    number: int  # In the division and period, from 0.
    following: int | None = None  # The division of the player's next league.

    @classmethod
    def parse(cls, value: bytes) -> Self:
        number = int.from_bytes(value[PERIOD_BYTES + 1 : -1])
        following = None if value.endswith(UNSETTLED) else value[-1] - 1
        return cls(value[:PERIOD_BYTES], value[PERIOD_BYTES], number, following)

    @classmethod
    def in_division(cls, division: int) -> Self:
        return cls(NO_PERIOD, division, 0, division)

    def encode(self) -> bytes:
        end = UNSETTLED if self.following is None else bytes([self.following + 1])
        return self.period + (self.division << 32 | self.number).to_bytes(5) + end

    def league(self, leagues: Leagues) -> bytes:
        return leagues.id_of(self.division, self.number).encode()


def seats_taken(ledger: Ledger, period: bytes, division: int) -> int:
    """`period` is a whole prefix."""
    return int.from_bytes(_count_row(ledger, period, division)[-_COUNT_BYTES - 1 : -1])


def note_seat(counts: Counts, seat: Seat) -> None:
    counts[seat[:2]] = max(counts.get(seat[:2], 0), seat.number + 1)


def raise_counts(ledger: Ledger, edits: Edits, leaderboard: bytes, counts: Counts) -> None:
    for (period, division), count in counts.items():
        raise_count(ledger, edits, leaderboard + period, division, count)


def raise_count(ledger: Ledger, edits: Edits, period: bytes, division: int, count: int) -> None:
    """At most once in a record.

    Beside the counter's own partition, each notes the last seat that it has used. A restore brings
    those rows together, so the counter is never behind the seats, whenever each was saved.
    """
    old = _count_row(ledger, period, division)
    new = _count_prefix(period, division) + count.to_bytes(_COUNT_BYTES) + SEPARATOR
    if new > old:
        edits.removed[Table.COUNTERS] += [old] if old else []
        edits.added[Table.COUNTERS].append(new)


def _count_prefix(period: bytes, division: int) -> bytes:
    return NOBODY + SEPARATOR + period + bytes([division + 1])


def _count_row(ledger: Ledger, period: bytes, division: int) -> bytes:
    prefix = _count_prefix(period, division)
    return b"".join(
        ledger.view(Table.COUNTERS).keys(prefix, after_prefix(prefix), 1, backward=True)
    )
