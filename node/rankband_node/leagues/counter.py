"""Handing out seats: one partition counts them for every division and period."""

from rankband import limits
from rankband.concurrency.batching import Gatherer
from rankband.errors import InvalidArgument
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.seats import raise_count, seats_taken

_Request = tuple[bytes, int, int]  # A period's prefix, a division, and how many seats.


class Counter:
    """A seat that comes back unused is kept only in memory, so a crash leaves it empty."""

    def __init__(self) -> None:
        # By leaderboard and division: the period, and its seats that are free again.
        self._unused: dict[tuple[int, int], tuple[bytes, list[int]]] = {}
        self._requests = Gatherer(_count_on, window=1)  # Those that wait together share a record.

    def give_back(self, leaderboard: int, period: bytes, division: int, seats: list[int]) -> None:
        self._free(leaderboard, period, division).extend(seats)

    async def take(
        self, primary: Primary, leaderboard: int, period: bytes, division: int, count: int
    ) -> list[int]:
        free = self._free(leaderboard, period, division)
        free.sort()
        seats, free[:count] = free[:count], []
        if more := count - len(seats):
            seats += await self._requests.put(primary, (period, division, more))
        return seats

    def _free(self, leaderboard: int, period: bytes, division: int) -> list[int]:
        if self._unused.get((leaderboard, division), (b"", []))[0] < period:
            self._unused[leaderboard, division] = period, []
        newest, seats = self._unused[leaderboard, division]
        return seats if newest == period else []


async def _count_on(primary: Primary, requests: list[_Request]) -> list[range]:
    return await primary.decide(None, lambda: _next_seats(primary.ledger, requests))


def _next_seats(ledger: Ledger, requests: list[_Request]) -> tuple[Record | None, list[range]]:
    taken = {counter: seats_taken(ledger, *counter) for counter in {each[:2] for each in requests}}
    seats, edits = [], Edits()
    for period, division, count in requests:
        seats.append(range(first := taken[period, division], first + count))
        taken[period, division] += count
    if max(taken.values()) > limits.DIVISION_SEATS:
        raise InvalidArgument(f"a division has at most {limits.DIVISION_SEATS:,} seats in a period")
    for counter, count in sorted(taken.items()):
        raise_count(ledger, edits, *counter, count)
    return edits.record(ledger.time_us), seats
