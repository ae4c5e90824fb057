"""Building the same boards in another cluster from the audit stream."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from rankband import limits
from rankband.admin.definitions import foreign_definition
from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband.model.boards import scope_for
from rankband.model.checks import check_reason, encode_text
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband.model.keys import encode_datetime, marks_of
from rankband.model.periods import LEADERBOARD_BYTES
from rankband.model.times import to_us
from rankband.transport.messages import pack_definition, reference, unpack_definition
from rankband.transport.router import Router
from rankband_protos.internal import audit_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.moderation_pb2 import ModerateRequest
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.leaderboard_pb2 import DeleteLeaderboardRequest

# The kinds that replay acts on, and the fields that they need.
_NEEDED = {
    "define": ("leaderboard_id", "definition"),
    "delete": ("leaderboard_id",),
    "entry": ("leaderboard_id", "player", "periods"),
    "withheld": ("leaderboard_id", "player", "periods"),
    "ban": ("leaderboard_id", "player", "time"),
    "unban": ("leaderboard_id", "player"),
    "disqualify": ("leaderboard_id", "player", "periods"),
    "reinstate": ("leaderboard_id", "player", "periods"),
    "erase": ("player",),
}


def check_replayable(event: Event) -> None:
    """All that can be told from one event alone."""
    if not isinstance(event, Event):
        raise InvalidArgument(f"replay takes Event objects, not {quoted(event)}")
    if event.kind == "gap":
        raise InvalidArgument(f"the events have a gap, at {quoted(event.id)}")
    for name in _NEEDED.get(event.kind, ()):
        if getattr(event, name) is None:
            raise InvalidArgument(f"event {quoted(event.id)} has no {name}")
    if event.player is not None:
        encode_text(event.player, "a player id")
    if "periods" in _NEEDED.get(event.kind, ()) and (
        len(event.periods or ()) != 1 or (event.score is None) != (event.at is None)
    ):
        raise InvalidArgument(
            f"event {quoted(event.id)} needs one period, and both or neither of score and at"
        )


def definition_in(event: Event) -> Definition:
    try:
        return foreign_definition(event.definition or {})
    except InvalidArgument as error:
        raise InvalidArgument(
            f"event {quoted(event.id)} has a malformed definition: {error}"
        ) from None


def undefined(event: Event) -> InvalidArgument:
    return InvalidArgument(
        f"the leaderboard of event {quoted(event.id)} has not been defined; "
        "replay needs the stream from its start"
    )


@dataclass
class _Copy:
    """A leaderboard in the new cluster, and what is yet to be sent to it."""

    definition: Definition
    revision: int  # In the old cluster.
    entries: dict[tuple[bytes, bytes], tuple[bytes, bytes]] = field(default_factory=dict)
    withheld: dict[tuple[bytes, bytes], tuple[bytes, bytes]] = field(default_factory=dict)
    # The last ban or unban of each player, and disqualification or reinstatement in each period.
    orders: dict[tuple[str, bytes], Event] = field(default_factory=dict)

    def period_of(self, event: Event) -> bytes:
        schedule = self.definition.schedule
        ((window, period),) = (event.periods or {}).items()
        return schedule.named(schedule.window_named(window), period).prefix

    def note(self, order: Event) -> None:
        """The orders of a restored cluster come in no order."""
        period = b"" if order.kind in ("ban", "unban") else self.period_of(order)
        last = self.orders.get(key := (order.player or "", period))
        if not (last and last.time and order.time and order.time < last.time):
            self.orders[key] = order


class Replay:
    """No period closes in the new cluster until `finish`, so that old ones can be filled."""

    def __init__(self, router: Router, timeout: float) -> None:
        self._router = router
        self._timeout = timeout
        self._copies: dict[int, _Copy] = {}  # By their ids in the old cluster.
        self._deleted: set[int] = set()

    async def take(self, events: Iterable[Event]) -> None:
        for event in events:
            check_replayable(event)
            id_ = event.leaderboard_id or 0
            if event.kind == "erase":
                await self._erase(event)
            elif event.kind == "delete":
                await self._delete(id_)
            elif id_ in self._deleted or event.kind not in _NEEDED:
                continue
            elif event.kind == "define":
                await self._define(id_, event)
            elif id_ not in self._copies:
                raise undefined(event)
            elif event.kind in ("entry", "withheld"):
                await self._put(self._copies[id_], event)
            else:
                self._copies[id_].note(event)

    async def _copy(self, source: Definition, *, done: bool) -> Definition:
        request = pb.ReplayRequest(definition=pack_definition(source), done=done)
        return unpack_definition(await self._router.perform(methods.REPLAY, request, self._timeout))

    async def _drop(self, name: str, is_doomed: Callable[[Definition], bool]) -> None:
        router = self._router
        with contextlib.suppress(NotFound):
            if is_doomed(
                await router.retrying(self._timeout, lambda: router.fresh_definition(name))
            ):
                request = DeleteLeaderboardRequest(leaderboard=name)
                await router.perform(v1.DELETE_LEADERBOARD, request, self._timeout)

    async def _define(self, id_: int, event: Event) -> None:
        source = definition_in(event)
        if id_ in self._copies and self._copies[id_].revision >= source.revision:
            return
        # A name is used again only after a deletion, which another partition may not have told yet.
        for other in [o for o, c in self._copies.items() if c.definition.name == source.name]:
            if other != id_:
                await self._delete(min(other, id_))
        if id_ not in self._deleted:
            if id_ not in self._copies:  # What an earlier replay left would mix with this one.
                await self._drop(source.name, lambda left: left.timeline.replaying)
            made = await self._copy(source, done=False)
            copy = self._copies.setdefault(id_, _Copy(source, 0))
            copy.definition, copy.revision = made, source.revision

    async def _delete(self, id_: int) -> None:
        self._deleted.add(id_)
        if copy := self._copies.pop(id_, None):
            await self._drop(copy.definition.name, lambda found: found.id == copy.definition.id)

    async def _put(self, copy: _Copy, event: Event) -> None:
        definition = copy.definition
        board = copy.period_of(event) + scope_for(definition, event.scope)
        mark = b""
        if event.score is not None and event.at:
            points = marks_of(definition).points(event.score, event.subscores)
            mark = points + encode_datetime(event.at)
        entries = copy.entries if event.kind == "entry" else copy.withheld
        entries[encode_text(event.player, "a player id"), board] = mark, event.data or b""
        if len(copy.entries) >= limits.SUBMIT_ROWS:
            await self._flush(copy)

    async def _flush(self, copy: _Copy, cleared: bytes = b"") -> None:
        """Also drops every entry of the player `cleared`."""
        router, rows = self._router, [(*slot, *value) for slot, value in copy.entries.items()]
        if cleared:
            rows = [*(row for row in rows if row[0] != cleared), (cleared, b"", b"", b"")]

        async def attempt() -> None:
            definition, map_ = await router.definition(copy.definition.name), await router.map()
            if definition.id != copy.definition.id:
                raise Conflict(f"another replay has taken over {quoted(definition.name)}")
            calls = []
            for number, places in map_.by_partition([row[0] for row in rows]).items():
                request = pb.PutRequest(definition=reference(definition), partition=number)
                for player, board, mark, data in map(rows.__getitem__, places):
                    request.entries.add(player=player, board=board, mark=mark, data=data)
                calls.append(router.call_partition(number, methods.PUT, request))
            unwrap(await settle(calls))

        await router.retrying(self._timeout, attempt)
        copy.entries.clear()

    async def _erase(self, event: Event) -> None:
        player = encode_text(event.player, "a player id")
        for copy in self._copies.values():
            copy.orders = {key: each for key, each in copy.orders.items() if key[0] != event.player}
            copy.withheld = {key: each for key, each in copy.withheld.items() if key[0] != player}
            await self._flush(copy, player)

    async def finish(self) -> list[str]:
        """Returns the names of the leaderboards."""
        for copy in self._copies.values():
            # Withheld entries go onto their boards, and the disqualifications then take them off.
            for slot, value in copy.withheld.items():
                copy.entries |= {slot: value} if value[0] else {}
                if len(copy.entries) >= limits.SUBMIT_ROWS:
                    await self._flush(copy)
            await self._flush(copy)
            for (player, period), order in copy.orders.items():
                if order.kind in ("ban", "disqualify"):
                    await self._order(copy.definition.name, player, period, order)
        for copy in self._copies.values():
            await self._copy(copy.definition, done=True)
        return sorted(copy.definition.name for copy in self._copies.values())

    async def _order(self, name: str, player: str, period: bytes, event: Event) -> None:
        router = self._router

        async def attempt() -> None:
            order = ModerateRequest(
                definition=reference(await router.definition(name)),
                partition=(await router.map()).partition_of(player.encode()),
                player=player,
                action=event.kind,
                reason=check_reason(event.reason or ""),
                period=period[LEADERBOARD_BYTES:],
                since_us=0 if period else to_us(event.time, "time"),
            )
            await router.call_partition(order.partition, methods.MODERATE, order)

        await router.retrying(self._timeout, attempt)
