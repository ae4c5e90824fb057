"""Moderators' calls about one player or one submit.

Any node takes a call of the public API, and passes it on to the primary of the player's partition.
"""

import heapq
from collections.abc import Iterable, Mapping

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import NotFound, Pending, quoted
from rankband.model import cursors
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR, check_choice, check_reason, check_whole, encode_text
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, after_prefix, marks_of
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.reads.target import Selector, check_readable
from rankband.transport import reference
from rankband_coordinator.catalog import leaderboards, settling
from rankband_node.audit.events import event_message, event_of
from rankband_node.auth.caller import current_caller
from rankband_node.auth.token_scope import by_name, by_reference
from rankband_node.host import Host
from rankband_node.ledger import history
from rankband_node.ledger.evaluate import history_horizon
from rankband_node.ledger.held import held_after, held_count
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.recount import REMOVALS, received_of
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import bans_of
from rankband_node.ledger.work import Work
from rankband_node.moderation.moderator import ACTIONS, Moderator
from rankband_node.moderation.orders import Order
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc import requests
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_node.storage.sorted_set import View
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import DefinitionRef
from rankband_protos.internal.moderation_pb2 import (
    ModerateReply,
    ModerateRequest,
    RowsReply,
    RowsRequest,
)
from rankband_protos.v1 import methods as v1
from rankband_protos.v1 import moderation_pb2 as pb
from rankband_protos.v1.events_pb2 import Event
from rankband_protos.v1.leaderboard_pb2 import RemoveRequest, RemoveResponse

_PIECE_ROWS = 4_096
_EVENT_ID = "submit's or note's id"

_AboutSubmit = pb.RetractRequest | pb.ApproveHeldRequest | pb.RejectHeldRequest
_AboutPeriod = pb.DisqualifyRequest | pb.ReinstateRequest
_AboutPlayer = _AboutSubmit | _AboutPeriod | pb.BanRequest | pb.UnbanRequest | RemoveRequest


class ModerationService:
    def __init__(self, host: Host, partitions: Partitions, moderator: Moderator) -> None:
        self.moderator = moderator
        self._host = host
        self._router = host.session.router
        self._partitions = partitions

    @rpc(v1.RETRACT, "moderate", by_name)
    async def retract(self, request: pb.RetractRequest) -> pb.RetractResponse:
        return pb.RetractResponse(changed=await self._order("retract", request, request.match_id))

    @rpc(v1.APPROVE_HELD, "moderate", by_name)
    async def approve(self, request: pb.ApproveHeldRequest) -> pb.ApproveHeldResponse:
        changed = await self._order("approve", request, request.match_id)
        return pb.ApproveHeldResponse(changed=changed)

    @rpc(v1.REJECT_HELD, "moderate", by_name)
    async def reject(self, request: pb.RejectHeldRequest) -> pb.RejectHeldResponse:
        return pb.RejectHeldResponse(changed=await self._order("reject", request, request.match_id))

    @rpc(v1.BAN, "moderate", by_name)
    async def ban(self, request: pb.BanRequest) -> pb.BanResponse:
        return pb.BanResponse(changed=await self._order("ban", request))

    @rpc(v1.UNBAN, "moderate", by_name)
    async def unban(self, request: pb.UnbanRequest) -> pb.UnbanResponse:
        return pb.UnbanResponse(changed=await self._order("unban", request))

    @rpc(v1.REMOVE, "moderate", by_name)
    async def remove(self, request: RemoveRequest) -> RemoveResponse:
        """History keeps the call's id like a match id, so a retry removes nothing earned since."""
        return RemoveResponse(had_entries=await self._order("remove", request, current_call().id))

    @rpc(v1.DISQUALIFY, "moderate", by_name)
    async def disqualify(self, request: pb.DisqualifyRequest) -> pb.DisqualifyResponse:
        return pb.DisqualifyResponse(changed=await self._order_in_period("disqualify", request))

    @rpc(v1.REINSTATE, "moderate", by_name)
    async def reinstate(self, request: pb.ReinstateRequest) -> pb.ReinstateResponse:
        return pb.ReinstateResponse(changed=await self._order_in_period("reinstate", request))

    async def _order(
        self, action: str, request: _AboutPlayer, match_id: str | None = None, period: bytes = b""
    ) -> bool:
        call, partition = current_call(), await self._partition_of(request.player)
        definition = await self._router.definition(request.leaderboard)
        if period and not period.startswith(leaderboard_prefix(definition.id)):
            raise NotFound(f"leaderboard {quoted(request.leaderboard)} was deleted")
        if period:
            check_readable(definition, span := definition.schedule.of(period), self._router.time_us)
            if settling.awaits_settling(definition, span, self._host.clock()):
                self._router.forget_definition(definition.name)
                raise Pending("the period's leagues are still being settled")
        order = ModerateRequest(
            definition=reference(definition),
            partition=partition,
            player=request.player,
            action=action,
            reason=request.reason,
            match_id=match_id,
            request_id=call.id,
            period=period[LEADERBOARD_BYTES:],
            by=current_caller().name,
        )
        reply = await self._router.call_partition(partition, methods.MODERATE, order)
        call.cut = self._router.known.token
        return reply.changed

    async def _order_in_period(self, action: str, request: _AboutPeriod) -> bool:
        """The memo holds the period, which may turn between attempts, and then the outcome too."""
        call, name = current_call(), request.leaderboard
        memo = call.recall(tuple[bytes, bool | None, str])
        definition = await self._router.fresh_definition(name)
        if not memo:
            selector = Selector(name, request.window or None, period=request.period or None)
            raise call.note((selector.span(definition, self._router.time_us)[0].prefix, None, ""))
        period, changed, call.cut = memo
        if changed is None:
            raise call.note((period, await self._order(action, request, period=period), call.cut))
        if period.hex() in dict(definition.timeline.amending):
            raise Pending("the archive is still being revised; see `rankband cluster status`")
        call.redefined = name
        return changed

    @rpc(v1.LIST_HELD, "moderate", by_name)
    async def list_held(self, request: pb.ListHeldRequest) -> pb.ListHeldResponse:
        size, place = requests.size(request), _place(request.after)
        definition = await self._router.definition(request.leaderboard)
        asked = [
            RowsRequest(
                definition=reference(definition), partition=p.number, place=place, size=size
            )
            for p in (await self._router.map()).partitions
        ]
        calls = [self._router.call_partition(r.partition, methods.HELD_ROWS, r) for r in asked]
        replies = unwrap(await settle(calls))
        held = self._events(definition, (row for reply in replies for row in reply.rows), size)
        return pb.ListHeldResponse(submits=held, total=sum(reply.total for reply in replies))

    @rpc(v1.HISTORY, "moderate", by_name)
    async def history(self, request: pb.HistoryRequest) -> pb.HistoryResponse:
        size, partition = requests.size(request), await self._partition_of(request.player)
        definition = await self._router.definition(request.leaderboard)
        asked = RowsRequest(
            definition=reference(definition),
            partition=partition,
            player=request.player,
            place=_place(request.before),
            size=size,
        )
        reply = await self._router.call_partition(partition, methods.HISTORY_ROWS, asked)
        events = self._events(definition, reply.rows, size)[::-1]
        return pb.HistoryResponse(
            events=events,
            banned=reply.banned,
            has_played=reply.has_played,
            disqualified=reply.disqualified,
        )

    async def _partition_of(self, player: str) -> int:
        return (await self._router.map()).partition_of(encode_text(player, "a player id"))

    def _events(self, definition: Definition, rows: Iterable[bytes], size: int) -> list[Event]:
        """The oldest of these rows, in order. The caller's later reads include them."""
        current_call().cut = self._router.known.token
        parsed = (HistoryRow.parse(row, marks_of(definition).mark_bytes) for row in rows)
        places = sorted((row.received + row.player + SEPARATOR, row) for row in parsed)[:size]
        events = (event_of(definition, row, cursors.seal(_EVENT_ID, at)) for at, row in places)
        return [event_message(event) for event in events if event]

    async def logged(self, of: DefinitionRef, partition: int) -> tuple[Definition, Primary]:
        """For work that goes by the partition's own copy of the definition."""
        definition = await self._host.metadata.definition(of)
        primary = self._partitions.primary(partition)
        await self._host.capacity.make_room()
        await primary.barrier(definition.revision)
        return definition, primary

    @rpc(methods.MODERATE, "moderate", by_reference, time="stores")
    async def moderate(self, request: ModerateRequest) -> ModerateReply:
        definition, primary = await self.logged(request.definition, request.partition)
        action, caller, has = request.action, current_caller(), request.HasField
        check_choice("the action", action, ACTIONS)
        if action not in ("disqualify", "reinstate"):
            leaderboards.check_has_players(definition, f"call to {action}")
        latest_us = self._host.clock() * 2 * definition.timeline.replaying
        check_whole("since_us", request.since_us, 0, latest_us)
        order = Order(
            action,
            (caller.is_node and request.by) or caller.name,
            check_reason(request.reason),
            encode_text(request.match_id if has("match_id") else "-", "a match id"),
            encode_text(request.request_id, "a request's id") if has("request_id") else b"",
            request.since_us,
        )
        span = None
        if action in ("disqualify", "reinstate"):
            span = definition.schedule.of(definition.schedule.leaderboard + request.period)
        player = encode_text(request.player, "a player id")
        changed = await self.moderator.carry_out(primary, definition.id, player, order, span)
        return ModerateReply(position=primary.ledger.position, changed=changed)

    @rpc(methods.HELD_ROWS, "node")
    async def held_rows(self, request: RowsRequest) -> RowsReply:
        definition = await self._host.metadata.definition(request.definition)
        ledger = self._partitions.primary(request.partition).ledger
        rows = held_after(
            ledger, prefix := leaderboard_prefix(definition.id), request.place, request.size
        )
        return RowsReply(position=ledger.position, rows=rows, total=held_count(ledger, prefix))

    @rpc(methods.HISTORY_ROWS, "node")
    async def history_rows(self, request: RowsRequest) -> RowsReply:
        definition = await self._host.metadata.definition(request.definition)
        primary = self._partitions.primary(request.partition)
        prefix = leaderboard_prefix(definition.id) + request.player.encode() + SEPARATOR
        times = (
            history_horizon(definition, self._host.clock()),
            request.place[:TIME_BYTES] or b"\xff",
        )
        position, view = primary.ledger.position, primary.ledger.view(Table.HISTORY)
        rows = await primary.perform(_newest(view, prefix, times, request.size))
        player = request.player.encode()
        bans = bans_of(primary.ledger, definition, [player]).get(player)
        return RowsReply(
            position=position,
            rows=rows,
            banned=bool(bans and bans.in_force),
            disqualified=_names_of(definition, bans.disqualified if bans else {}),
            has_played=_has_played(primary.ledger, leaderboard_prefix(definition.id), player),
        )


def _names_of(definition: Definition, disqualified: Mapping[bytes, bool]) -> list[str]:
    """Of the periods that a player is disqualified from, as far as they still exist."""
    schedule = definition.schedule
    spans = [
        schedule.of(schedule.leaderboard + each) for each, is_so in disqualified.items() if is_so
    ]
    kept = (
        span for span in spans if span.window in schedule.places and not schedule.is_expired(span)
    )
    return list(map(schedule.name_of, kept))


def _has_played(ledger: Ledger, leaderboard: bytes, player: bytes) -> bool:
    """A ban or a removal leaves a note even for an id that never has."""
    slot, own = player + SEPARATOR + leaderboard, leaderboard + player + SEPARATOR
    for table in (Table.ENTRIES, Table.WITHHELD, Table.BASES):
        if len(ledger.view(table).walk(slot, after_prefix(slot), 1)):
            return True
    rows = ledger.view(Table.HISTORY).walk(own, after_prefix(own), _PIECE_ROWS).tolist()
    return any(history.kind_of(row) in history.SUBMITS for row in rows)


def _place(event_id: str) -> bytes:
    return cursors.unseal(_EVENT_ID, event_id) if event_id else b""


def _newest(view: View, prefix: bytes, times: tuple[bytes, bytes], size: int) -> Work[list[bytes]]:
    """Of those received between two times. Notes and held submits do not expire."""
    horizon, until = times
    newest: list[bytes] = []

    def is_shown(row: bytes) -> bool:
        kind, received = history.kind_of(row), received_of(row)
        is_kept = received >= horizon or kind in history.LASTING
        return is_kept and received < until and kind not in (*REMOVALS, history.CARRIED)

    for piece in view.pieces(prefix, after_prefix(prefix), _PIECE_ROWS):
        newest = heapq.nlargest(size, [*newest, *filter(is_shown, piece.tolist())], key=received_of)
        if len(piece) == _PIECE_ROWS:
            yield None
    return newest
