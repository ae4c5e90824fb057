"""The call that moves a player. It is one record, as is a move that comes with a submit."""

from collections.abc import Mapping

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.model import rules
from rankband.model.boards import NOWHERE
from rankband.model.checks import encode_text
from rankband.model.definition import Definition
from rankband_node.auth.token_scope import by_reference
from rankband_node.host import Host
from rankband_node.ledger.entry_overlay import Entries
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Record
from rankband_node.ledger.roster import Roster
from rankband_node.ledger.slots import bans_of, disqualified_in
from rankband_node.ledger.submit_checks import rejection
from rankband_node.ledger.work import Turn
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal.moderation_pb2 import ModerateReply
from rankband_protos.internal.players_pb2 import MoveRequest


class MoveService:
    def __init__(self, host: Host, partitions: Partitions) -> None:
        self._host = host
        self._partitions = partitions

    @rpc(methods.MOVE, "submit", by_reference, time="stores")
    async def move(self, request: MoveRequest) -> ModerateReply:
        host, player = self._host, encode_text(request.player, "a player id")
        definition = await host.metadata.definition(request.definition)
        primary = self._partitions.primary(request.partition)
        if (map := host.metadata.state.map) and map.partition_of(player) != request.partition:
            raise InvalidArgument(f"the player is outside partition {request.partition}")
        values = _values_of(definition, request.scope)
        host.capacity.check_submit(request.partition, definition.id)

        def decide() -> tuple[Record | None, bool]:
            if player in host.metadata.state.erased_ids:
                raise rejection(rules.ERASED, "the player is being erased")
            turn = Turn(primary.ledger, host.clock())
            changed = move(primary.ledger, definition, turn, player, values)
            return turn.record(), changed

        changed = await primary.decide(definition, decide)
        return ModerateReply(position=primary.ledger.position, changed=changed)


def _values_of(definition: Definition, scope: Mapping[str, str]) -> dict[str, bytes]:
    if not 0 < len(scope) <= limits.SCOPE_KEYS:
        raise InvalidArgument(f"a move names 1 to {limits.SCOPE_KEYS} keys")
    for key in (key for key in sorted(scope) if key not in definition.follow):
        followed = ", ".join(definition.follow) or "no key"
        raise InvalidArgument(
            f"{quoted(key)} is not in follow; {quoted(definition.name)} follows {followed}"
        )
    return {
        key: encode_text(value, f"the value of scope {key}") if value else NOWHERE
        for key, value in scope.items()
    }


def move(
    ledger: Ledger, definition: Definition, turn: Turn, player: bytes, values: Mapping[str, bytes]
) -> bool:
    """False if the player has these values already."""
    bans = bans_of(ledger, definition, [player])
    if player in bans and bans[player].in_force:
        raise rejection(rules.BANNED, f"player {quoted(player.decode())} is banned")
    turn.next_time()
    entries = Entries(ledger, definition, disqualified_in(bans), turn.time_us)
    roster = Roster(ledger, definition, [player], entries, {})
    if not roster.move(player, values):
        return False
    entries.write(turn.edits)
    roster.write(turn.edits)
    return True
