"""Moderators' calls to a partition, and the logs behind the audit stream."""

import heapq
from dataclasses import dataclass, replace
from typing import Any

from rankband import history, limits
from rankband.boards import leaderboard_prefix
from rankband.checks import check_choice, check_whole
from rankband.definition import Definition
from rankband.errors import Conflict, InvalidArgument, Moved
from rankband.keys import TIME_BYTES, after_prefix
from rankband.rollbacks import RollbackJob
from rankband.text import SEPARATOR, check_reason, encode_text
from rankband.wire import methods
from rankband_node.access.caller import current_caller
from rankband_node.host import Host
from rankband_node.ledger.held import held_after
from rankband_node.ledger.moderate import ACTIONS, Order, moderate
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.put import put_entries
from rankband_node.ledger.recount import REMOVALS
from rankband_node.ledger.rows import Table
from rankband_node.ledger.sweep import Sweep
from rankband_node.offload import offload
from rankband_node.replication.partitions import Partitions
from rankband_node.services.data import current_definition
from rankband_node.services.dispatch import Dispatcher
from rankband_node.sorted_set import View
from rankband_protos.internal import client_pb2 as pb

_PIECE_ROWS = 4_096


@dataclass(frozen=True)
class Target:
    id: int  # Of a definition.
    revision: int
    partition: int

    def __post_init__(self) -> None:
        check_whole("a leaderboard's id", self.id, 0, limits.LEADERBOARD_IDS)
        check_whole("a revision", self.revision, 0, 2**63)


class ModerationService:
    def __init__(self, host: Host, partitions: Partitions) -> None:
        self._host = host
        self._partitions = partitions

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.MODERATE, self._moderate)
        dispatcher.add_json(methods.HELD, self._held)
        dispatcher.add_json(methods.HISTORY, self._history)
        dispatcher.add_json(methods.SWEEP, self._sweep)
        dispatcher.add_json(methods.PUT, self._put)
        dispatcher.add(methods.LOGS, self._logs)

    async def _find(self, target: Target) -> tuple[Definition, Primary]:
        reference = pb.DefinitionRef(id=target.id, revision=target.revision)
        definition = await current_definition(self._host.mirror, reference)
        return definition, self._partitions.primary(target.partition)

    async def _moderate(
        self,
        target: Target,
        player: str,
        action: str,
        reason: str,
        match_id: str = "-",
        since_us: int = 0,
    ) -> dict[str, Any]:
        definition, primary = await self._find(target)
        check_choice("the action", action, ACTIONS)
        check_whole("since_us", since_us, 0, self._host.clock() * 2 * definition.timeline.replaying)
        ids = encode_text(player, "a player id"), encode_text(match_id, "a match id")
        order = Order(action, *ids, current_caller().name, check_reason(reason), since_us)
        if player in self._host.mirror.state.erasing:
            raise Conflict("the player is being erased")
        changed = await primary.decide(
            definition, lambda: moderate(primary.ledger, definition, order, self._host.clock())
        )
        return {"position": primary.ledger.position, "changed": changed}

    async def _held(self, target: Target, after: bytes, size: int) -> dict[str, Any]:
        check_whole("size", size, 1, limits.LISTED)
        definition, primary = await self._find(target)
        leaderboard = leaderboard_prefix(definition.id)
        rows = held_after(primary.ledger, leaderboard, after, size)
        return {"position": primary.ledger.position, "rows": [row.hex() for row in rows]}

    async def _history(
        self, target: Target, player: str, before: bytes, size: int
    ) -> dict[str, Any]:
        check_whole("size", size, 1, limits.LISTED)
        definition, primary = await self._find(target)
        prefix = leaderboard_prefix(definition.id) + encode_text(player, "a player id") + SEPARATOR
        until = before[:TIME_BYTES] or b"\xff"
        position, view = primary.ledger.position, primary.ledger.view(Table.HISTORY)
        rows = await offload(lambda: _newest(view, prefix, until, size))
        return {"position": position, "rows": [row.hex() for row in rows]}

    async def _sweep(self, target: Target, job: RollbackJob, cursor: bytes) -> dict[str, Any]:
        definition, primary = await self._find(target)
        wanted, mirror = job, self._host.mirror
        replace(job, state="dry run").checked()
        sweep = Sweep(primary.ledger, definition, wanted, self._host.storage.settings.forget_rows)

        def step() -> Any:
            # A coordinator that was deposed may still be at a rollback that has since been undone.
            stored = mirror.state.rollbacks.get(wanted.id)
            if wanted.state != "dry run" and not (stored and stored.state == wanted.state):
                raise Moved(f"rollback {wanted.id} is not {wanted.state} in this node's map")
            return sweep.step(cursor, self._host.clock())

        swept = await primary.decide(definition, step)
        return {
            "position": primary.ledger.position,
            "cursor": swept.cursor and swept.cursor.hex(),
            "submits": swept.submits,
            "refused": swept.refused,
            "oldest_us": swept.oldest_us,
            "final_periods": [prefix.hex() for prefix in swept.final_periods],
            "moves": [[part.hex() for part in move] for move in swept.moves[: limits.LISTED]],
        }

    async def _put(
        self, target: Target, entries: list[tuple[bytes, bytes, bytes, bytes]]
    ) -> dict[str, Any]:
        definition, primary = await self._find(target)
        if len(entries) > limits.SUBMIT_ROWS + 1:
            raise InvalidArgument(f"a batch holds at most {limits.SUBMIT_ROWS:,} entries")
        await primary.decide(definition, lambda: put_entries(primary.ledger, definition, entries))
        return {"position": primary.ledger.position}

    async def _logs(self, request: pb.LogsRequest) -> pb.LogsReply:
        reply, room = pb.LogsReply(), self._host.storage.settings.feed_bytes
        for number, after in zip(
            request.partitions[: limits.PARTITIONS], request.after, strict=False
        ):
            primary = self._partitions.serving(number)
            if not primary or primary.ledger.position < after:
                continue
            wal, newest = primary.replica.wal, primary.ledger.position
            start = after if wal.holds(after) else wal.latest_within(after) or wal.earliest
            records = await primary.replica.records_after(start) if room > 0 else []
            if records is not None:
                log = reply.logs.add(partition=number, start=start, newest=newest)
                log.positions.extend(position for position, _ in records if position <= newest)
                log.records.extend(payload for position, payload in records if position <= newest)
                room -= log.ByteSize()
        return reply


def _newest(view: View, prefix: bytes, until: bytes, size: int) -> list[bytes]:
    pieces = view.pieces(prefix, after_prefix(prefix), _PIECE_ROWS)
    rows = (row for piece in pieces for row in piece.tolist() if row[-TIME_BYTES:] < until)
    shown = (row for row in rows if history.kind_of(row) not in REMOVALS)
    return heapq.nlargest(size, shown, key=lambda row: row[-TIME_BYTES:])
