"""Finding a player's league."""

from rankband.errors import InvalidArgument, quoted
from rankband.model.boards import board_of, scope_of
from rankband.model.leagues import LEAGUE
from rankband.reads.reading import ReadOptions, start_reading
from rankband.reads.target import Target
from rankband.transport import reference
from rankband.transport.router import Router
from rankband_protos.internal import methods
from rankband_protos.internal.players_pb2 import ReadSeatRequest


async def league_of(
    router: Router, target: Target, options: ReadOptions, player: bytes
) -> str | None:
    """The league's id. The ledger keeps a player's last seat, and the boards tell earlier ones."""
    definition, map = target.definition, await router.map()
    if not definition.leagues:
        await router.recheck(definition)
        raise InvalidArgument(f"leaderboard {quoted(definition.name)} has no leagues")
    number = map.partition_of(player)
    request = ReadSeatRequest(
        definition=reference(definition),
        partition=number,
        position=router.known.including(options.min_cut).positions[number],
        player=player.decode(),
    )
    seat = await router.call_partition(number, methods.READ_SEAT, request)
    router.saw_time(seat.time_us)
    if seat.period <= target.span.prefix:
        return seat.league if seat.period == target.span.prefix else None
    keys, _ = await (await start_reading(router, target, options)).look_up_boards(player)
    scopes = (scope_of(definition, board_of(definition, key)) for key in keys)
    return next((scope[LEAGUE] for scope in scopes if LEAGUE in scope), None)
