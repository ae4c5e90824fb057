"""Moderators' calls to a partition, and the logs behind the audit stream."""

import heapq
from dataclasses import dataclass, replace
from typing import Any

from rankband import history, limits
from rankband.boards import leaderboard_prefix
from rankband.checks import check_choice, check_whole
from rankband.definition import Definition
from rankband.errors import InvalidArgument
from rankband.extras import RECORD_FORMAT
from rankband.keys import TIME_BYTES, after_prefix
from rankband.rollbacks import RollbackJob
from rankband.text import SEPARATOR, check_reason, encode_text
from rankband.wire import methods
from rankband_node.access.caller import current_caller
from rankband_node.host import Host
from rankband_node.ledger.held import held_after
from rankband_node.ledger.judge import history_horizon
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.put import put_entries
from rankband_node.ledger.recount import REMOVALS, received_of
from rankband_node.ledger.rows import Table
from rankband_node.ledger.work import Work
from rankband_node.moderation.moderator import ACTIONS, Moderator
from rankband_node.moderation.orders import Order
from rankband_node.moderation.sweep import Swept
from rankband_node.replication.partitions import Partitions
from rankband_node.services.data import current_definition
from rankband_node.services.dispatch import Dispatcher
from rankband_node.services.long_calls import LongCalls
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
    def __init__(self, host: Host, partitions: Partitions, moderator: Moderator) -> None:
        self._host = host
        self._moderator = moderator
        self._stretches: LongCalls[Swept] = LongCalls(host.storage.settings)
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

    async def _logged(self, target: Target) -> tuple[Definition, Primary]:
        """For work that goes by the partition's own copy of the definition."""
        definition, primary = await self._find(target)
        await self._host.capacity.make_room()
        await primary.barrier(definition.revision)
        return definition, primary

    async def _moderate(
        self,
        target: Target,
        player: str,
        action: str,
        reason: str,
        match_id: str = "-",
        since_us: int = 0,
        request_id: str | None = None,
        period: bytes = b"",
    ) -> dict[str, Any]:
        definition, primary = await self._logged(target)
        check_choice("the action", action, ACTIONS)
        check_whole("since_us", since_us, 0, self._host.clock() * 2 * definition.timeline.replaying)
        order = Order(
            action,
            current_caller().name,
            check_reason(reason),
            encode_text(match_id, "a match id"),
            b"" if request_id is None else encode_text(request_id, "a request's id"),
            since_us,
        )
        span = None
        if action in ("disqualify", "reinstate"):
            span = definition.schedule.of(definition.schedule.leaderboard + period)
        changed = await self._moderator.carry_out(
            primary, definition.id, encode_text(player, "a player id"), order, span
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
        horizon = history_horizon(definition, self._host.clock())
        rows = await primary.perform(_newest(view, prefix, (horizon, until), size))
        return {"position": position, "rows": [row.hex() for row in rows]}

    async def _sweep(self, target: Target, job: RollbackJob, cursor: bytes) -> dict[str, Any]:
        """A stretch with a heavy player outlasts a call. It then returns the same cursor."""
        definition, primary = await self._logged(target)
        replace(job, state="dry run").checked()
        if job.leaderboard != definition.id:
            raise InvalidArgument("the rollback is of another leaderboard")
        name = (
            f"{job.id} {job.leaderboard} {job.state} {job.amend} {target.partition} {cursor.hex()}"
        )
        swept = await self._stretches.result(
            name, lambda: self._moderator.sweep(primary, target.partition, job, cursor)
        )
        swept = swept or Swept(cursor)
        return {
            "position": primary.ledger.position,
            "cursor": None if swept.cursor is None else swept.cursor.hex(),
            "submits": swept.submits,
            "refused": swept.refused,
            "oldest_us": swept.oldest_us,
            "final_periods": [prefix.hex() for prefix in swept.final_periods],
            "moves": [[part.hex() for part in move] for move in swept.moves],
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
        if request.format < RECORD_FORMAT:
            raise InvalidArgument("the logs have a later format than the caller reads; upgrade it")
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


def _newest(view: View, prefix: bytes, times: tuple[bytes, bytes], size: int) -> Work[list[bytes]]:
    """Of those received between two times. Notes and held submits do not expire."""
    horizon, until = times
    newest: list[bytes] = []

    def is_shown(row: bytes) -> bool:
        kind, received = history.kind_of(row), received_of(row)
        is_kept = received >= horizon or kind in history.LASTING
        return is_kept and received < until and kind not in REMOVALS

    for piece in view.pieces(prefix, after_prefix(prefix), _PIECE_ROWS):
        newest = heapq.nlargest(size, [*newest, *filter(is_shown, piece.tolist())], key=received_of)
        if len(piece) == _PIECE_ROWS:
            yield None
    return newest
