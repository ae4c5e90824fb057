"""Working out players' next divisions from their places in leagues that have closed."""

from collections.abc import Mapping

from rankband.errors import Busy
from rankband.model.boards import EVERYONE, leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import marks_of
from rankband.model.leagues import Leagues
from rankband.reads.reading import require_exact, start_reading
from rankband.reads.target import Target
from rankband.transport import Router
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import Seat

_LEAGUE_SCOPE = bytes([EVERYONE + 1])  # Leagues are a leaderboard's first scope.


class Promotion:
    def __init__(self, router: Router) -> None:
        self._router = router
        # By leaderboard: the router knows a cut with every submit of the periods up to here.
        self._seen_us: dict[int, int] = {}

    async def divisions(
        self, ledger: Ledger, definition: Definition, leagues: Leagues, seats: Mapping[bytes, Seat]
    ) -> dict[bytes, int]:
        """For players of this ledger, by their last seats. One who has no entry there stays."""
        found: dict[bytes, int] = {}
        unsettled: dict[bytes, dict[bytes, Seat]] = {}
        for player, seat in seats.items():
            found[player] = seat.division if seat.following is None else seat.following
            if seat.following is None and (leagues.promote or leagues.relegate):
                unsettled.setdefault(seat.period, {})[player] = seat
        for period, some in unsettled.items():
            found |= await self._by_place(ledger, definition, leagues, period, some)
        return found

    async def _by_place(
        self,
        ledger: Ledger,
        definition: Definition,
        leagues: Leagues,
        period: bytes,
        seats: Mapping[bytes, Seat],
    ) -> dict[bytes, int]:
        span = definition.schedule.of(leaderboard_prefix(definition.id) + period)
        if span.end_us > (closed_us := definition.timeline.closed_us):
            raise Busy(f"the leagues of period {span.id} are still closing")
        if span.end_us > self._seen_us.get(definition.id, 0):
            await logged_everywhere(self._router, definition.revision)
            self._seen_us[definition.id] = closed_us
        start, width = span.prefix + _LEAGUE_SCOPE, marks_of(definition).mark_bytes
        boards = [start + seat.league(leagues) + SEPARATOR for seat in seats.values()]
        slots = [player + SEPARATOR + board for player, board in zip(seats, boards, strict=True)]
        rows = zip(seats, boards, ledger.view(Table.ENTRIES).find(slots), strict=True)
        ranked = [
            (player, board, board + row[-width:] + player) for player, board, row in rows if row
        ]
        distinct = list(dict.fromkeys(boards))
        ends = [board[:-1] + b"\x02" for board in distinct]
        reading = await start_reading(self._router, Target(definition, span, span.prefix))
        before = (await reading.count([*distinct, *ends, *(key for *_, key in ranked)])).before
        require_exact(reading.protocol)
        bounds = dict(zip(distinct, zip(before, before[len(ends) :], strict=False), strict=False))
        found = {}
        for (player, board, _), place in zip(ranked, before[2 * len(ends) :], strict=True):
            (first, end), division = bounds[board], seats[player].division
            found[player] = division + leagues.step(division, place - first + 1, end - first)
        return found
