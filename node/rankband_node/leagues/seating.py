"""Finding seats for the players of a batch who have none in the current period.

The ledger is only offered them. It takes one with a submit that it accepts, in the same record,
so no player is seated twice, and no seat is given twice.
"""

import contextlib
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import accumulate, chain

from rankband import limits
from rankband.concurrency.batching import Gatherer, settle, unwrap
from rankband.errors import Busy, Conflict, InvalidArgument, Outdated, Retry
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import NOBODY
from rankband.model.definition import Definition
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.transport import reference
from rankband.writes.submits import SubmitRow, Verdicts
from rankband_node.host import Host
from rankband_node.leagues.promotion import Promotion
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.roster import check_seats_stay
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import Seat
from rankband_node.ledger.slots import PlayerSlots
from rankband_node.ledger.submit_checks import Evidence
from rankband_protos.internal import methods
from rankband_protos.internal.players_pb2 import Earned, TakeSeatsRequest

_Batch = tuple[list[SubmitRow], Evidence]


class Seating:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._router = host.session.router
        self.promotion = Promotion(self._router)
        # One batch at a time, so that a player who is in two is offered only one seat.
        self._batches = Gatherer(self._submit_together, window=1, batch_rows=limits.SUBMIT_ROWS)

    async def submit(
        self, primary: Primary, definition: Definition, rows: list[SubmitRow], evidence: Evidence
    ) -> Verdicts:
        """As `Primary.submit`."""
        players = [row.player for row in rows]
        check_seats_stay(
            primary.ledger, definition, players
        )  # Before it can hold up other batches.
        if self._unseated(primary, definition, players)[1]:
            return await self._batches.call((primary, definition), (rows, evidence), len(rows))
        return await primary.submit(definition, rows, evidence)

    async def _submit_together(
        self, key: tuple[Primary, Definition], batches: list[_Batch]
    ) -> list[Verdicts]:
        primary, definition = key
        rows = list(chain.from_iterable(rows for rows, _ in batches))
        async with self._offering(primary, definition, [row.player for row in rows]) as seats:
            evidence = replace(Evidence.joined([each for _, each in batches]), seats=seats)
            verdicts = await primary.submit(definition, rows, evidence)
        sizes = [len(rows) for rows, _ in batches]
        return list(map(verdicts.part, accumulate(sizes[:-1], initial=0), sizes))

    @contextlib.asynccontextmanager
    async def _offering(
        self,
        primary: Primary,
        definition: Definition,
        players: Collection[bytes],
        first_division: int = 0,
    ) -> AsyncIterator[Mapping[bytes, Seat]]:
        """The seats that the ledger has not taken by the end of the block go back."""
        period, last = self._unseated(primary, definition, players)
        seats = await self._take(primary, definition, period, last, first_division) if last else {}
        try:
            yield seats
        except (Busy, Outdated, Conflict, InvalidArgument):  # After any other, it may commit.
            await self._give_back(primary, definition, seats)
            raise
        await self._give_back(primary, definition, seats)

    @contextlib.asynccontextmanager
    async def offering_to_heir(
        self, primary: Primary, definition: Definition, player: bytes, earned: Earned
    ) -> AsyncIterator[Mapping[bytes, Seat]]:
        """For a merge: the old id's seat if it is in the player's division, or else a new one."""
        period, last = self._unseated(primary, definition, [player])
        if last and earned.seat.startswith(period):
            is_new = not last[player]
            if is_new or await self.division_of(primary, definition, player) == earned.division:
                yield {player: Seat.parse(earned.seat)}
                return
        players = [player] if earned.rows or earned.boards else []
        async with self._offering(primary, definition, players, earned.division) as seats:
            yield seats

    async def division_of(self, primary: Primary, definition: Definition, player: bytes) -> int:
        """The one that the player is in, or would be in after a submit."""
        leaderboard, leagues = leaderboard_prefix(definition.id), definition.leagues
        stored = PlayerSlots(primary.ledger, Table.SEATS, leaderboard, [player]).values[player]
        if not (leagues and stored):
            return 0
        if not self._unseated(primary, definition, [player])[1]:
            return Seat.parse(stored).division
        seats = {player: Seat.parse(stored)}
        return (await self.promotion.divisions(primary.ledger, definition, leagues, seats))[player]

    def _unseated(
        self, primary: Primary, definition: Definition, players: Iterable[bytes]
    ) -> tuple[bytes, dict[bytes, bytes]]:
        """The current period, and for each player with no seat in it, the last seat if any."""
        if not definition.leagues:
            return b"", {}
        now_us = primary.ledger.next_time_us(self._host.clock())
        span = definition.schedule.at(definition.schedule.places[0], now_us)
        players = players if now_us < span.end_us else ()  # The event may be over.
        period, leaderboard = span.prefix[LEADERBOARD_BYTES:], span.prefix[:LEADERBOARD_BYTES]
        stored = PlayerSlots(primary.ledger, Table.SEATS, leaderboard, players).values
        return period, {player: seat for player, seat in stored.items() if seat < period}

    async def _take(
        self,
        primary: Primary,
        definition: Definition,
        period: bytes,
        last: Mapping[bytes, bytes],
        first_division: int,
    ) -> dict[bytes, Seat]:
        assert definition.leagues
        known = {player: Seat.parse(seat) for player, seat in last.items() if seat}
        divisions = await self.promotion.divisions(
            primary.ledger, definition, definition.leagues, known
        )
        groups: dict[int, list[bytes]] = {}
        for player in last:
            groups.setdefault(divisions.get(player, first_division), []).append(player)
        asked = [self._ask(definition, period, d, len(some), []) for d, some in groups.items()]
        return {
            player: Seat(period, division, number)
            for (division, some), numbers in zip(
                groups.items(), unwrap(await settle(asked)), strict=True
            )
            for player, number in zip(some, numbers, strict=True)
        }

    async def _give_back(
        self, primary: Primary, definition: Definition, offered: Mapping[bytes, Seat]
    ) -> None:
        """It tries only once, as a seat that came back twice would be given out twice."""
        groups: dict[tuple[bytes, int], list[int]] = {}
        stored = PlayerSlots(
            primary.ledger, Table.SEATS, leaderboard_prefix(definition.id), offered
        ).values
        for player, seat in offered.items():
            if not stored[player].startswith(seat.encode()[:-1]):
                groups.setdefault((seat.period, seat.division), []).append(seat.number)
        for (period, division), numbers in groups.items():
            with contextlib.suppress(Retry):
                await self._ask(definition, period, division, 0, numbers)

    async def _ask(
        self, definition: Definition, period: bytes, division: int, count: int, unused: list[int]
    ) -> list[int]:
        request = TakeSeatsRequest(
            definition=reference(definition),
            partition=(await self._router.map()).partition_of(NOBODY),
            period=leaderboard_prefix(definition.id) + period,
            division=division,
            count=count,
            unused=unused,
        )
        reply = await self._router.call_partition(request.partition, methods.TAKE_SEATS, request)
        return reply.seats[:]
