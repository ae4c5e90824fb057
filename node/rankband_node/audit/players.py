"""Events about what the ledger keeps of a player beside entries, from the rows that it adds."""

from rankband.model.boards import NOWHERE
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband.model.keys import decode_time
from rankband.model.leagues import LEAGUE
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.model.times import from_us
from rankband.reads.profiles import decode_profile
from rankband.results import Profile
from rankband_node.audit.events import period_of
from rankband_node.ledger.homes import decode_home
from rankband_node.ledger.rows import Table
from rankband_node.ledger.seats import NO_PERIOD, Seat

TABLES = (Table.PROFILES, Table.HOMES, Table.SEATS, Table.ACTIVITY)


def split_row(row: bytes) -> tuple[bytes, bytes, bytes]:
    """The player, the leaderboard's prefix and the value."""
    player, _, rest = row.partition(SEPARATOR)
    return player, rest[:LEADERBOARD_BYTES], rest[LEADERBOARD_BYTES + 1 :]


def profile_event(player: bytes, value: bytes) -> Event:
    profile = decode_profile(value[:-1]) or Profile()
    return Event(
        id="", kind="profile", player=player.decode(), name=profile.name, data=profile.data
    )


def player_event(definition: Definition, table: str, player: bytes, value: bytes) -> Event:
    event = Event(
        id="",
        kind="active",
        leaderboard=definition.name,
        leaderboard_id=definition.id,
        player=player.decode(),
    )
    if table == Table.ACTIVITY:
        event.at = from_us(decode_time(value))
    elif table == Table.HOMES:
        values = decode_home(value).values.items()
        event.kind, event.state = "move", value
        event.scope = {key: own.replace(NOWHERE, b"").decode() for key, own in values}
    elif leagues := definition.leagues:
        seat, event.kind, event.state = Seat.parse(value), "seat", value
        event.scope, prefix = {}, definition.schedule.leaderboard + seat.period
        if seat.period != NO_PERIOD:
            event.periods = dict([period_of(definition, prefix)])
            event.scope[LEAGUE] = seat.league(leagues).decode()
            event.scope["division"] = leagues.divisions[seat.division]
        if seat.following is not None:
            event.scope["next_division"] = leagues.divisions[seat.following]
    return event
