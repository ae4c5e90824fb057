"""A partition's part in leagues, and the coordinator's job that settles a closed period.

A player's next submit works out their division if it has to. Settling stores it for everyone else,
before any amendment, archiving or expiry may change what it follows from.
"""

import asyncio
from functools import partial

import numpy as np

from rankband import limits
from rankband.concurrency.batching import settle, unwrap
from rankband.errors import InvalidArgument, Moved, NotFound, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR, encode_text
from rankband.model.definition import Definition
from rankband.model.keys import END_OF_KEYS, after_key
from rankband.model.leagues import Leagues
from rankband.transport import reference
from rankband_coordinator.catalog import period_lifecycle, settling
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.reconciler import Job
from rankband_node.auth.token_scope import by_reference
from rankband_node.host import Host
from rankband_node.leagues.counter import Counter
from rankband_node.leagues.promotion import Promotion
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.ledger.seats import SEAT_BYTES, UNSETTLED, Seat
from rankband_node.ledger.slots import PlayerSlots
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal import players_pb2 as pb

_PARTITIONS_AT_ONCE = 4
_REST = 3  # Times as long as a stretch took. The start of a period is busy enough already.


class LeagueService:
    def __init__(self, host: Host, partitions: Partitions, promotion: Promotion) -> None:
        self._host = host
        self._partitions = partitions
        self._promotion = promotion
        self._counter = Counter()

    @rpc(methods.READ_SEAT, "read", by_reference, time="tells")
    async def read_seat(self, request: pb.ReadSeatRequest) -> pb.ReadSeatReply:
        self._partitions.check_current(request.partition)
        definition = await self._host.metadata.definition(request.definition)
        ledger = self._partitions.primary(request.partition).ledger
        if ledger.position < request.position:
            raise Moved(f"partition {request.partition} has not reached the position")
        player, leaderboard = (
            encode_text(request.player, "a player id"),
            leaderboard_prefix(definition.id),
        )
        reply = pb.ReadSeatReply(
            position=ledger.position, time_us=max(self._host.clock(), ledger.time_us)
        )
        if stored := PlayerSlots(ledger, Table.SEATS, leaderboard, [player]).values[player]:
            seat = Seat.parse(stored)
            reply.period, reply.league = (
                leaderboard + seat.period,
                seat.league(_leagues_of(definition)).decode(),
            )
        return reply

    @rpc(methods.TAKE_SEATS, "node")
    async def take_seats(self, request: pb.TakeSeatsRequest) -> pb.TakeSeatsReply:
        primary = self._partitions.primary(request.partition)
        counter = request.definition.id, request.period, request.division
        self._counter.give_back(*counter, request.unused[:])
        seats = await self._counter.take(primary, *counter, request.count)
        return pb.TakeSeatsReply(position=primary.ledger.position, seats=seats)

    @rpc(methods.SETTLE_SEATS, "node")
    async def settle_seats(self, request: pb.SettleSeatsRequest) -> pb.SettleSeatsReply:
        definition = await self._host.metadata.definition(request.definition)
        primary = self._partitions.primary(request.partition)
        await primary.barrier(definition.revision)  # After the close, nobody is seated.
        size = min(self._host.storage.settings.compaction_rows, limits.SUBMIT_ROWS)
        seats, cursor = _unsettled(primary.ledger, definition, request.cursor, size)
        if seats:
            ledger, leagues = primary.ledger, _leagues_of(definition)
            divisions = await self._promotion.divisions(ledger, definition, leagues, seats)
            await primary.decide(None, lambda: _store(ledger, definition, seats, divisions))
        return pb.SettleSeatsReply(position=primary.ledger.position, cursor=cursor)


def _leagues_of(definition: Definition) -> Leagues:
    if not definition.leagues:
        raise InvalidArgument(f"leaderboard {quoted(definition.name)} has no leagues")
    return definition.leagues


def _unsettled(
    ledger: Ledger, definition: Definition, cursor: bytes, size: int
) -> tuple[dict[bytes, Seat], bytes | None]:
    """The seats of closed periods among the table's next rows, and where to go on."""
    rows = ledger.view(Table.SEATS).walk(cursor, END_OF_KEYS, size)
    if not len(rows):
        return {}, None
    leaderboard, schedule = leaderboard_prefix(definition.id), definition.schedule
    current = schedule.first_ending_after(schedule.places[0], definition.timeline.closed_us)
    wanted = np.strings.startswith(keys_of(rows), leaderboard) & np.strings.endswith(
        rows, UNSETTLED
    )
    seats = {r.partition(SEPARATOR)[0]: Seat.parse(r[-SEAT_BYTES:]) for r in rows[wanted].tolist()}
    closed = {
        p: s for p, s in seats.items() if not current or leaderboard + s.period < current.prefix
    }
    return closed, after_key(bytes(rows[-1])) if len(rows) == size else None


def _store(
    ledger: Ledger, definition: Definition, seats: dict[bytes, Seat], divisions: dict[bytes, int]
) -> tuple[Record | None, None]:
    table, edits = (
        PlayerSlots(ledger, Table.SEATS, leaderboard_prefix(definition.id), seats),
        Edits(),
    )
    for player, seat in seats.items():
        if table.values[player] == seat.encode():  # The player may have a new seat by now.
            table.values[player] = seat._replace(following=divisions[player]).encode()
    table.write(edits)
    return edits.record(ledger.time_us), None


def settling_jobs(host: Host, state: ClusterState) -> list[Job]:
    due = filter(settling.is_unsettled, period_lifecycle.deriving(state.catalog))
    return [Job(f"settle the leagues of {quoted(d.name)}", partial(_settle, host, d)) for d in due]


async def _settle(host: Host, due: Definition) -> None:
    router, turns = host.session.router, asyncio.Semaphore(_PARTITIONS_AT_ONCE)
    clock = asyncio.get_running_loop().time

    async def stretch(request: pb.SettleSeatsRequest) -> pb.SettleSeatsReply:
        if not (definition := host.metadata.state.catalog.by_id.get(due.id)):
            raise NotFound("the leaderboard was deleted")
        request.definition.CopyFrom(reference(definition))
        return await router.call_partition(request.partition, methods.SETTLE_SEATS, request)

    async def on_partition(number: int) -> None:
        request = pb.SettleSeatsRequest(partition=number)
        async with turns:
            while True:
                began = clock()
                reply = await router.retrying(DEFAULT_TIMEOUT_SECONDS, partial(stretch, request))
                if not reply.HasField("cursor"):
                    return
                request.cursor = reply.cursor
                await asyncio.sleep(min(_REST * (clock() - began), 1))

    unwrap(await settle(list(map(on_partition, host.metadata.state.partitions))))
    await host.commit_as_leader(lambda state: settling.settled(state, due))
