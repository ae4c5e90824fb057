"""The calls that read and set profiles. A profile is one row in its player's partition."""

import weakref

from rankband import limits
from rankband.errors import InvalidArgument, Moved
from rankband.model.checks import SEPARATOR, checked_data, split_texts
from rankband.model.rules import ERASED
from rankband_coordinator.catalog.leaderboards import check_not_restoring
from rankband_node.auth.token_scope import anywhere
from rankband_node.host import Host
from rankband_node.ledger.record import Edits, Record
from rankband_node.ledger.rows import NO_LEADERBOARD, Table
from rankband_node.ledger.slots import PlayerSlots, leaderboard_slot
from rankband_node.ledger.submit_checks import rejection
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_node.storage.sorted_set import View
from rankband_protos.internal import methods
from rankband_protos.internal import players_pb2 as pb
from rankband_protos.internal.client_pb2 import Position

_ENDING = leaderboard_slot(b"", NO_LEADERBOARD)
_HOT_PLAYERS = 256  # In each partition.
# The top pages ask for the same few again and again. Any change makes a new view.
_hot: weakref.WeakKeyDictionary[View, dict[bytes, bytes]] = weakref.WeakKeyDictionary()


def _stored(view: View, players: list[bytes]) -> list[bytes]:
    known = _hot.setdefault(view, {})
    if missing := [player for player in players if player not in known]:
        rows = zip(missing, view.find([player + _ENDING for player in missing]), strict=True)
        known |= {player: row[len(player) + len(_ENDING) : -1] for player, row in rows}
    if len(known) > _HOT_PLAYERS:
        del _hot[view]
    return [known[player] for player in players]


class ProfileService:
    def __init__(self, host: Host, partitions: Partitions) -> None:
        self._host = host
        self._partitions = partitions

    @rpc(methods.READ_PROFILES, "read", anywhere, eager=True)
    async def read(self, request: pb.ReadProfilesRequest) -> pb.ReadProfilesReply:
        players = split_texts(request.players, "player ids", limits.SUBMIT_ROWS)
        map, cut = self._host.metadata.state.map, request.cut
        if not map or len(cut) != len(map.partitions):
            raise Moved("the cluster is starting, or is another one")
        profiles = [b""] * len(players)
        for number, places in map.by_partition(players).items():
            self._partitions.check_current(number)
            if (ledger := self._partitions.primary(number).ledger).position < cut[number]:
                raise Moved(f"partition {number} has not reached the position that was asked for")
            found = _stored(ledger.view(Table.PROFILES), [players[place] for place in places])
            for place, profile in zip(places, found, strict=True):
                profiles[place] = profile
        return pb.ReadProfilesReply(profiles=profiles)

    @rpc(methods.WRITE_PROFILES, "submit", time="stores")
    async def write(self, request: pb.WriteProfilesRequest) -> Position:
        host, primary = self._host, self._partitions.primary(request.partition)
        players = split_texts(request.players, "player ids", limits.SUBMIT_ROWS)
        names = split_texts(request.names, "names", limits.SUBMIT_ROWS, allow_empty=True)
        map = host.metadata.state.map
        if len(names) != len(players) or len(request.data) not in (0, len(players)):
            raise InvalidArgument("the batch has columns of different lengths")
        if map and not map.holds_all(request.partition, players):
            raise InvalidArgument(f"the batch has a player outside partition {request.partition}")
        data = [checked_data(each) for each in request.data]
        host.capacity.check_growth(request.partition)

        def decide() -> tuple[Record | None, None]:
            check_not_restoring(state := host.metadata.state)
            if not state.erased_ids.isdisjoint(players):
                raise rejection(ERASED, "the player is being erased")
            table, edits = (
                PlayerSlots(primary.ledger, Table.PROFILES, NO_LEADERBOARD, players),
                Edits(),
            )
            for place, (player, name) in enumerate(zip(players, names, strict=True)):
                own = data[place] if data else table.values[player].partition(SEPARATOR)[2][:-1]
                table.values[player] = name + SEPARATOR + own + SEPARATOR if name or own else b""
            table.write(edits)
            return edits.record(primary.ledger.next_time_us(host.clock())), None

        await primary.decide(None, decide)
        return Position(position=primary.ledger.position)
