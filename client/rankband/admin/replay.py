"""Building the same boards in another cluster from the audit stream."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from rankband import limits
from rankband.admin.definitions import foreign_definition
from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband.limits import LONG_TIMEOUT_SECONDS
from rankband.model.boards import scope_for
from rankband.model.checks import NOBODY, check_reason, encode_text
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband.model.keys import encode_datetime, marks_of
from rankband.model.periods import LEADERBOARD_BYTES, PERIOD_BYTES
from rankband.model.times import to_us
from rankband.results import Profile
from rankband.transport.messages import pack_definition, reference, unpack_definition
from rankband.transport.router import Router
from rankband.writes.profiles import write_profiles
from rankband_protos.internal import audit_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.audit_pb2 import PutRequest as Put
from rankband_protos.internal.moderation_pb2 import ModerateRequest
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.leaderboard_pb2 import CatchUpRequest, DeleteLeaderboardRequest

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
    "move": ("leaderboard_id", "player", "state"),
    "seat": ("leaderboard_id", "player", "state"),
    "active": ("leaderboard_id", "player", "at"),
    "profile": ("player",),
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
    expired_us: int  # There, before the events begin.
    # By player, board and whether it is withheld.
    entries: dict[tuple[bytes, bytes, bool], Put.Entry] = field(default_factory=dict)
    players: dict[bytes, Put.Player] = field(default_factory=dict)
    last_seats: dict[bytes, bytes] = field(default_factory=dict)  # By period and division.
    # The last ban or unban of each player, and disqualification or reinstatement in each period.
    orders: dict[tuple[str, bytes], Event] = field(default_factory=dict)

    def period_of(self, event: Event) -> bytes:
        schedule = self.definition.schedule
        ((window, period),) = (event.periods or {}).items()
        return schedule.named(schedule.window_named(window), period).prefix

    def note_player(self, event: Event) -> None:
        player = encode_text(event.player, "a player id")
        known, state = (
            self.players.setdefault(player, Put.Player(player=player)),
            event.state or b"",
        )
        if event.kind == "move":
            known.home = state
        elif event.kind == "seat":
            known.seat, counter = state, state[: PERIOD_BYTES + 1]
            self.last_seats[counter] = max(self.last_seats.get(counter, b""), state)
        elif time := event.at if event.kind == "active" else event.time:
            known.active = max(known.active, encode_datetime(time))

    def is_derived(self, entry: Event) -> bool:
        """Teams are counted from their members, but an old period's members may have expired."""
        schedule = self.definition.schedule
        return bool(self.definition.teams) and (
            schedule.of(self.period_of(entry)).end_us > schedule.timeline.as_of_us
        )

    def has_lost(self, period: bytes) -> bool:
        schedule = self.definition.schedule
        return bool(period) and schedule.of(period).window not in schedule.places

    def note(self, order: Event) -> None:
        """The orders of a restored cluster come in no order."""
        is_ban = order.kind in ("ban", "unban")
        removed = set(self.definition.schedule.names).difference(self.definition.windows)
        if removed.intersection(order.periods or ()):
            return
        period = b"" if is_ban else self.period_of(order)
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
        self._profiles: dict[str, Profile] = {}  # Yet to be sent.

    async def take(self, events: Iterable[Event]) -> None:
        for event in events:
            check_replayable(event)
            id_ = event.leaderboard_id or 0
            if event.kind == "erase":
                await self._erase(event)
            elif event.kind == "delete":
                await self._delete(id_)
            elif event.kind == "profile":
                await self._set_profile(event)
            elif event.kind == "submit":
                if (
                    (copy := self._copies.get(id_))
                    and copy.definition.tracks_activity
                    and event.status != "held"
                ):
                    await self._put(copy, event)
            elif id_ in self._deleted or event.kind not in _NEEDED:
                continue
            elif event.kind == "define":
                await self._define(id_, event)
            elif id_ not in self._copies:
                raise undefined(event)
            elif event.kind in ("entry", "withheld", "move", "seat", "active"):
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
                listed = await router.retrying(self._timeout, router.definitions)
                for each in (*(d.name for d in listed if d.teams and d.teams.of == name), name):
                    request = DeleteLeaderboardRequest(leaderboard=each)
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
            else:
                await self._flush(self._copies[id_])  # Its scopes may be about to go.
            made = await self._copy(source, done=False)
            copy = self._copies.setdefault(id_, _Copy(source, 0, source.timeline.expired_us))
            copy.definition, copy.revision = made, source.revision

    async def _delete(self, id_: int) -> None:
        self._deleted.add(id_)
        if copy := self._copies.pop(id_, None):
            await self._drop(copy.definition.name, lambda found: found.id == copy.definition.id)

    async def _set_profile(self, event: Event) -> None:
        self._profiles[event.player or ""] = Profile(event.name, event.data)
        if len(self._profiles) >= limits.SUBMIT_ROWS:
            await self._flush_profiles()

    async def _flush_profiles(self) -> None:
        await write_profiles(self._router, self._profiles, self._timeout, with_data=True)
        self._profiles.clear()

    async def _put(self, copy: _Copy, event: Event) -> None:
        if event.kind not in ("entry", "withheld"):
            copy.note_player(event)
        elif not copy.is_derived(event):
            definition, is_withheld = copy.definition, event.kind == "withheld"
            board = copy.period_of(event) + scope_for(
                definition, event.scope, allow_nowhere=is_withheld
            )
            entry = Put.Entry(
                player=encode_text(event.player, "a player id"), board=board, withheld=is_withheld
            )
            if event.score is not None and event.at:
                points = marks_of(definition).points(event.score, event.subscores)
                entry.mark = points + encode_datetime(event.at)
                entry.data, entry.state = event.data or b"", event.state or b""
            copy.entries[entry.player, board, is_withheld] = entry
        if max(len(copy.entries), len(copy.players)) >= limits.SUBMIT_ROWS:
            await self._flush(copy)

    async def _flush(self, copy: _Copy, cleared: bytes = b"") -> None:
        """Also drops all that the leaderboard has of the player `cleared`."""
        entries = [entry for entry in copy.entries.values() if entry.player != cleared]
        entries += [Put.Entry(player=cleared)] if cleared else []
        await self._send(copy.definition, entries, list(copy.players.values()))
        copy.entries.clear()
        copy.players.clear()

    async def _send(
        self, to: Definition, entries: list[Put.Entry], players: list[Put.Player]
    ) -> None:
        router = self._router

        async def attempt() -> None:
            definition, map_ = await router.definition(to.name), await router.map()
            if definition.id != to.id:
                raise Conflict(f"another replay has taken over {quoted(definition.name)}")
            requests = defaultdict[int, Put](lambda: Put(definition=reference(definition)))
            for entry in entries:
                requests[map_.partition_of(entry.player)].entries.append(entry)
            for player in players:
                requests[map_.partition_of(player.player)].players.append(player)
            for number, request in requests.items():
                request.partition = number
            unwrap(
                await settle(
                    [router.call_partition(n, methods.PUT, r) for n, r in requests.items()]
                )
            )

        await router.retrying(self._timeout, attempt)

    async def _erase(self, event: Event) -> None:
        player = encode_text(event.player, "a player id")
        await self._set_profile(Event(id="", kind="profile", player=event.player))
        for copy in (copy for copy in self._copies.values() if not copy.definition.teams):
            copy.orders = {key: each for key, each in copy.orders.items() if key[0] != event.player}
            await self._flush(copy, player)

    async def finish(self) -> list[str]:
        """Returns the names of the leaderboards."""
        await self._flush_profiles()
        for copy in self._copies.values():
            await self._flush(copy)
            seats = [Put.Player(player=NOBODY, seat=seat) for seat in copy.last_seats.values()]
            for start in range(0, len(seats), limits.SUBMIT_ROWS):  # For the divisions' counters.
                await self._send(copy.definition, [], seats[start : start + limits.SUBMIT_ROWS])
            for (player, period), order in copy.orders.items():
                if order.kind in ("ban", "disqualify") and not copy.has_lost(period):
                    await self._order(copy.definition.name, player, period, order)
        for copy in self._copies.values():
            await self._copy(copy.definition.with_timeline(expired_us=copy.expired_us), done=True)
        for name in (
            copy.definition.name for copy in self._copies.values() if copy.definition.teams
        ):
            await self._router.perform(
                v1.CATCH_UP, CatchUpRequest(leaderboard=name), LONG_TIMEOUT_SECONDS
            )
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
