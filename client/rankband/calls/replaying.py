"""Building the same boards in another cluster from the audit stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rankband import limits
from rankband.boards import scope_for
from rankband.calls.gather import settle, unwrap
from rankband.calls.partitioned import ask_about, ask_partition
from rankband.calls.router import Router
from rankband.definition import Definition
from rankband.errors import InvalidArgument, quoted
from rankband.events import Event
from rankband.keys import Marks, encode_datetime
from rankband.text import encode_text
from rankband.times import to_us
from rankband.wire import methods
from rankband.wire.definitions import foreign_definition


@dataclass
class _Copy:
    """A leaderboard in the new cluster, and what is yet to be sent to it."""

    definition: Definition
    revision: int  # In the old cluster.
    entries: dict[tuple[bytes, bytes], tuple[bytes, bytes]] = field(default_factory=dict)
    bans: dict[str, Event] = field(default_factory=dict)


class Replay:
    """No period closes in the new cluster until `finish`, so that old ones can be filled."""

    def __init__(self, router: Router, timeout: float) -> None:
        self._router = router
        self._timeout = timeout
        self._copies: dict[int, _Copy] = {}  # By their ids in the old cluster.
        self._deleted: set[int] = set()

    async def take(self, events: Iterable[Event]) -> None:
        for event in events:
            id_ = event.leaderboard_id or 0
            if event.kind == "gap":
                raise InvalidArgument(f"the events are not all there: {event.reason}")
            if event.kind == "erase":
                await self._erase(event)
            elif event.kind == "delete":
                await self._delete(id_)
            elif id_ in self._deleted:
                continue
            elif event.kind == "define":
                await self._define(id_, event)
            elif id_ not in self._copies:
                raise InvalidArgument(
                    f"event {quoted(event.id)} comes before its leaderboard is defined; "
                    "replay needs the stream from its start"
                )
            elif event.kind == "entry":
                await self._put(self._copies[id_], event)
            elif event.kind == "ban":
                self._copies[id_].bans.setdefault(event.player or "", event)
            elif event.kind == "unban":
                self._copies[id_].bans.pop(event.player or "", None)

    async def _ask(self, method: methods.DocumentMethod, **arguments: object) -> Any:
        router = self._router
        return await router.retrying(self._timeout, lambda: router.ask(method, arguments))

    async def _define(self, id_: int, event: Event) -> None:
        try:
            source = foreign_definition(event.definition or {})
        except InvalidArgument as error:
            raise InvalidArgument(f"event {quoted(event.id)} has no definition: {error}") from None
        if id_ in self._copies and self._copies[id_].revision >= source.revision:
            return
        # A name is used again only after a deletion, which another partition may not have told yet.
        for other in [o for o, c in self._copies.items() if c.definition.name == source.name]:
            if other != id_:
                await self._delete(min(other, id_))
        if id_ not in self._deleted:
            made = await self._ask(methods.REPLAY, definition=source.to_json(), done=False)
            self._router.forget_definition(source.name)
            copy = self._copies.setdefault(id_, _Copy(source, 0))
            copy.definition, copy.revision = Definition.from_json(made), source.revision

    async def _delete(self, id_: int) -> None:
        self._deleted.add(id_)
        if copy := self._copies.pop(id_, None):
            await self._ask(methods.DELETE, name=copy.definition.name, id=copy.definition.id)

    async def _put(self, copy: _Copy, event: Event) -> None:
        definition, schedule = copy.definition, copy.definition.schedule
        if not isinstance(event.periods, dict) or len(event.periods) != 1:
            raise InvalidArgument(f"event {quoted(event.id)} must name one period")
        ((window, period),) = event.periods.items()
        board = schedule.named(schedule.window_named(window), period).prefix
        board += scope_for(definition, event.scope)
        mark = b""
        if event.score is not None and event.at:
            mark = Marks(definition).points(event.score, event.subscores) + encode_datetime(
                event.at
            )
        copy.entries[encode_text(event.player, "a player id"), board] = mark, event.data or b""
        if len(copy.entries) >= limits.SUBMIT_ROWS:
            await self._flush(copy)

    async def _flush(self, copy: _Copy, cleared: bytes = b"") -> None:
        """Also drops every entry of the player `cleared`."""
        router, rows = self._router, [(*slot, *value) for slot, value in copy.entries.items()]
        rows = [row for row in rows if row[0] != cleared] + [(cleared, b"", b"", b"")] * bool(
            cleared
        )

        async def attempt() -> None:
            definition, map = await router.definition(copy.definition.name), await router.map()
            calls = []
            for number, places in map.by_partition([row[0] for row in rows]).items():
                entries = [[part.hex() for part in rows[place]] for place in places]
                calls.append(
                    ask_partition(router, definition, number, methods.PUT, entries=entries)
                )
            unwrap(await settle(calls))

        await router.retrying(self._timeout, attempt)
        copy.entries.clear()

    async def _erase(self, event: Event) -> None:
        for copy in self._copies.values():
            copy.bans.pop(event.player or "", None)
            await self._flush(copy, encode_text(event.player, "a player id"))

    async def finish(self) -> list[str]:
        """Returns the names of the leaderboards."""
        for copy in self._copies.values():
            await self._flush(copy)
            for player, ban in copy.bans.items():
                await self._ban(copy.definition.name, player, ban)
            await self._ask(methods.REPLAY, definition=copy.definition.to_json(), done=True)
        return sorted(copy.definition.name for copy in self._copies.values())

    async def _ban(self, name: str, player: str, ban: Event) -> None:
        order = {"action": "ban", "reason": ban.reason or "", "since_us": to_us(ban.time, "time")}
        await self._router.retrying(
            self._timeout, lambda: ask_about(self._router, name, player, methods.MODERATE, **order)
        )
