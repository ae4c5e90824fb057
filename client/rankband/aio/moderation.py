"""A leaderboard's calls for moderators: held submits, retraction, bans, rollbacks and history."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from rankband import limits
from rankband.admin.messages import event_of, rollback_of, timestamp
from rankband.errors import InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS
from rankband.model.checks import check_reason, check_whole, checked_text
from rankband.model.events import Event
from rankband.model.scores import ScoreLike, format_score, from_steps, to_steps
from rankband.model.signing import check_key
from rankband.reads.ranks import encode_players
from rankband.results import Rollback
from rankband.session import Session
from rankband.transport.router import check_timeout
from rankband_protos import Method, Reply, Request
from rankband_protos.v1 import methods as v1


class Moderation:
    """Each call that changes something says whether it did, and keeps its `reason` in history.

    Only a disqualification, and a rollback with `amend`, change a final period.
    """

    _session: Session
    name: str

    async def _perform(
        self, method: Method[Request, Reply], timeout: float, **fields: object
    ) -> Reply:
        """Makes a call of the public API about this leaderboard."""
        request = method.request(**{"leaderboard": self.name, **fields})
        return await self._session.router.perform(method, request, timeout)

    async def retract(
        self,
        player: str,
        match_id: str,
        *,
        reason: str = "",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Takes one submit back, as if it had never been made. It reaches as far as `history`."""
        order = _about_submit(player, match_id, reason)
        return (await self._perform(v1.RETRACT, timeout, **order)).changed

    async def ban(
        self, player: str, *, reason: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bool:
        """Hides the player from every open board, and rejects their submits, until `unban`."""
        return (await self._perform(v1.BAN, timeout, **_about(player, reason))).changed

    async def unban(
        self, player: str, *, reason: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bool:
        """Puts the player's entries back on the boards that are still open."""
        return (await self._perform(v1.UNBAN, timeout, **_about(player, reason))).changed

    async def remove(
        self, player: str, *, reason: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bool:
        """Drops the player's entries from every open board, and says if there were any.

        The player may start again.
        """
        return (await self._perform(v1.REMOVE, timeout, **_about(player, reason))).had_entries

    async def disqualify(
        self,
        player: str,
        window: str | None = None,
        *,
        period: str | int | None = None,
        reason: str = "",
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> bool:
        """Takes a player off all boards of one period, open or final, until `reinstate`.

        The default is the first window's current period. It returns once any archive is revised.
        """
        order = _about_period(player, window, period, reason)
        return (await self._perform(v1.DISQUALIFY, timeout, **order)).changed

    async def reinstate(
        self,
        player: str,
        window: str | None = None,
        *,
        period: str | int | None = None,
        reason: str = "",
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> bool:
        """Undoes `disqualify`. What the player has earned in the period meanwhile counts too."""
        order = _about_period(player, window, period, reason)
        return (await self._perform(v1.REINSTATE, timeout, **order)).changed

    async def merge_players(
        self,
        player: str,
        *,
        into: str,
        reason: str = "",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Gives the open boards that there would be if `into` had made the submits of both.

        Final periods keep both ids. Once begun, it goes on even if the call times out.
        """
        order = {**_about(player, reason), "into": checked_text(into, "a player id")}
        return (await self._perform(v1.MERGE_PLAYERS, timeout, **order)).changed

    async def approve(
        self,
        player: str,
        match_id: str,
        *,
        reason: str = "",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Lets a held submit count, with its own time and in the periods that it was made for."""
        order = _about_submit(player, match_id, reason)
        return (await self._perform(v1.APPROVE_HELD, timeout, **order)).changed

    async def reject(
        self,
        player: str,
        match_id: str,
        *,
        reason: str = "",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Decides that a held submit never counts."""
        order = _about_submit(player, match_id, reason)
        return (await self._perform(v1.REJECT_HELD, timeout, **order)).changed

    async def held(
        self, *, after: str | None = None, size: int = 100, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[Event]:
        """The submits that await review, the oldest first: from the first, or `after` an id."""
        check_whole("size", size, 1, limits.LISTED)
        reply = await self._perform(v1.LIST_HELD, timeout, after=_event_id(after), size=size)
        return list(map(event_of, reply.submits))

    async def history(
        self,
        player: str,
        *,
        before: str | None = None,
        size: int = 100,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[Event]:
        """A player's submits and moderators' notes, the newest first: from now, or `before` one."""
        check_whole("size", size, 1, limits.LISTED)
        fields = {"player": checked_text(player, "a player id"), "before": _event_id(before)}
        reply = await self._perform(v1.HISTORY, timeout, **fields, size=size)
        return list(map(event_of, reply.events))

    async def rollback(
        self,
        *,
        since: datetime,
        until: datetime,
        players: Iterable[str] | None = None,
        match_id: str | None = None,
        scope: Mapping[str, str] | None = None,
        min_score: ScoreLike | None = None,
        max_score: ScoreLike | None = None,
        amend: bool = False,
        dry_run: bool = False,
        reason: str = "",
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> Rollback:
        """Retracts the submits received from `since` to before `until` that match all the rest.

        It returns when that is done, and goes on regardless if it times out. `amend` also changes
        final periods. A dry run changes nothing, and has the `moves` that there would be.
        """
        if not isinstance(scope or {}, Mapping):
            raise InvalidArgument(f"scope must be like {{'region': 'eu'}}, not {quoted(scope)}")
        reply = await self._perform(
            v1.ROLLBACK,
            timeout,
            since=timestamp(since, "since"),
            until=timestamp(until, "until"),
            players=None if players is None else {"players": sorted(set(encode_players(players)))},
            match_id=None if match_id is None else checked_text(match_id, "a match id"),
            scope={
                checked_text(key, "a scope's key"): checked_text(value, f"the value of scope {key}")
                for key, value in (scope or {}).items()
            },
            min_score=await self._bound(min_score, "min_score", timeout),
            max_score=await self._bound(max_score, "max_score", timeout),
            amend=bool(amend),
            dry_run=bool(dry_run),
            reason=check_reason(reason),
        )
        return rollback_of(reply.rollback)

    async def _bound(self, score: ScoreLike | None, what: str, timeout: float) -> str | None:
        """A score as text. A float is rounded to the leaderboard's decimals, as in a submit."""
        if score is None:
            return None
        router = self._session.router
        check_timeout(timeout)
        brief = min(timeout, DEFAULT_TIMEOUT_SECONDS)
        places = (await router.retrying(brief, lambda: router.fresh_definition(self.name))).decimals
        return format_score(from_steps(to_steps(score, places, what), places))

    async def undo_rollback(
        self,
        id: str,
        *,
        amend: bool = False,
        reason: str = "",
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> Rollback:
        """Restores what a rollback retracted, while history has it. Returns as `rollback` does.

        It changes final periods if the rollback did, or with `amend`, which may also come later.
        """
        order = {"id": checked_text(id, "a rollback's id"), "reason": check_reason(reason)}
        reply = await self._perform(v1.UNDO_ROLLBACK, timeout, **order, amend=bool(amend))
        return rollback_of(reply.rollback)

    async def cancel_rollback(
        self, id: str, *, reason: str = "", timeout: float = LONG_TIMEOUT_SECONDS
    ) -> Rollback:
        """Stops a running rollback, and restores what it has retracted. It is then "undone"."""
        order = {"id": checked_text(id, "a rollback's id"), "reason": check_reason(reason)}
        return rollback_of((await self._perform(v1.CANCEL_ROLLBACK, timeout, **order)).rollback)

    async def rollbacks(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[Rollback]:
        """The last 100 rollbacks, the newest first."""
        return list(map(rollback_of, (await self._perform(v1.LIST_ROLLBACKS, timeout)).rollbacks))

    async def add_signing_key(
        self, key_id: str, secret: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[str]:
        """Accepts signatures by this key from now on. Returns the ids of all the keys."""
        check_key(key_id, secret)
        reply = await self._perform(v1.ADD_SIGNING_KEY, timeout, key_id=key_id, secret=secret)
        return list(reply.key_ids)

    async def remove_signing_key(
        self, key_id: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[str]:
        """Refuses signatures by this key from now on. Returns the ids of the keys that are left."""
        key_id = checked_text(key_id, "a key's id")
        return list((await self._perform(v1.REMOVE_SIGNING_KEY, timeout, key_id=key_id)).key_ids)

    async def signing_keys(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[str]:
        """The ids of the signing keys. A secret cannot be read back."""
        return list((await self._perform(v1.LIST_SIGNING_KEYS, timeout)).key_ids)


def checked_period(period: object) -> str:
    """A period's id as text. A season's may be given as a number."""
    if type(period) not in (str, int):
        raise InvalidArgument(f"a period's id must be text, not {quoted(period)}")
    return checked_text(period if isinstance(period, str) else quoted(period), "a period's id")


def _about(player: str, reason: str) -> dict[str, str]:
    return {"player": checked_text(player, "a player id"), "reason": check_reason(reason)}


def _about_submit(player: str, match_id: str, reason: str) -> dict[str, str]:
    return {**_about(player, reason), "match_id": checked_text(match_id, "a match id")}


def _about_period(
    player: str, window: str | None, period: str | int | None, reason: str
) -> dict[str, str]:
    return {
        **_about(player, reason),
        "window": "" if window is None else checked_text(window, "a window"),
        "period": "" if period is None else checked_period(period),
    }


def _event_id(event_id: object) -> str | None:
    if event_id is None or (isinstance(event_id, str) and event_id and event_id.isascii()):
        return event_id
    raise InvalidArgument(f"{quoted(event_id)} is not a submit's or note's id")
