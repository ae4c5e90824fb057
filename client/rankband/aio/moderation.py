"""A leaderboard's calls for moderators: held submits, retraction, bans, rollbacks and history."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from rankband import limits, tokens
from rankband.boards import encode_scope
from rankband.calls import sweeping
from rankband.calls.barrier import logged_everywhere
from rankband.calls.gather import settle, unwrap
from rankband.calls.operating import ask
from rankband.calls.partitioned import ask_about, ask_partition
from rankband.calls.ranks import encode_players
from rankband.calls.router import check_timeout
from rankband.calls.session import Session
from rankband.calls.target import Selector, check_readable
from rankband.checks import check_whole
from rankband.definition import Definition
from rankband.errors import Busy, Conflict, InvalidArgument, NotFound, quoted
from rankband.events import Event, event_of
from rankband.history import HistoryRow
from rankband.keys import Marks
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS
from rankband.periods import LEADERBOARD_BYTES
from rankband.rollbacks import Rollback, RollbackJob
from rankband.scores import ScoreLike, to_steps
from rankband.signing import check_key
from rankband.text import SEPARATOR, check_reason, encode_text
from rankband.times import to_us
from rankband.wire import methods

_TOKEN = "submit's or note's id"


class Moderation:
    """Each call that changes something says whether it did, and keeps its `reason` in history.

    Only a disqualification, and a rollback with `amend`, change a final period.
    """

    _session: Session
    name: str

    async def retract(
        self,
        player: str,
        match_id: str,
        *,
        reason: str = "",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Takes one submit back, as if it had never been made. It reaches as far as `history`."""
        return await self._moderate("retract", player, match_id, reason, timeout)

    async def ban(
        self, player: str, *, reason: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bool:
        """Hides her from every open board, and rejects her submits, until `unban`."""
        return await self._moderate("ban", player, None, reason, timeout)

    async def unban(
        self, player: str, *, reason: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bool:
        """Puts her entries back on the boards that are still open."""
        return await self._moderate("unban", player, None, reason, timeout)

    async def remove(
        self, player: str, *, reason: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> bool:
        """Drops her entries from every open board, and says if she had any. She may start again."""
        # Kept in history like a match id, so that a retry cannot remove what she has earned since.
        request_id = next(self._session.writes.own_ids)
        return await self._moderate("remove", player, request_id, reason, timeout)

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
        return await self._in_period("disqualify", player, window, period, reason, timeout)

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
        return await self._in_period("reinstate", player, window, period, reason, timeout)

    async def _in_period(
        self,
        action: str,
        player: str,
        window: str | None,
        period: str | int | None,
        reason: str,
        timeout: float,
    ) -> bool:
        router, order = self._session.router, self._order(action, reason)
        encode_text(player, "a player id")
        check_timeout(timeout)
        selector = Selector(self.name, window, period=period)
        brief = min(timeout, DEFAULT_TIMEOUT_SECONDS)
        definition = await router.retrying(brief, lambda: router.fresh_definition(self.name))
        span, _ = selector.span(definition, router.time_us)

        async def attempt() -> bool:
            current = await router.definition(self.name)
            if current.id != definition.id:
                raise NotFound(f"leaderboard {quoted(self.name)} was deleted")
            check_readable(current, span, router.time_us)
            prefix = span.prefix[LEADERBOARD_BYTES:].hex()
            _, reply = await ask_about(
                router, self.name, player, methods.MODERATE, period=prefix, **order
            )
            return bool(reply["changed"])

        async def amended() -> None:
            timeline = (await router.fresh_definition(self.name)).timeline
            if span.prefix.hex() in dict(timeline.amending):
                raise Busy("the archive is still being revised; see `rankband cluster status`")

        changed = await router.retrying(timeout, attempt)
        await router.retrying(timeout, amended)
        return changed

    async def approve(
        self,
        player: str,
        match_id: str,
        *,
        reason: str = "",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Lets a held submit count, with its own time and in the periods that it was made for."""
        return await self._moderate("approve", player, match_id, reason, timeout)

    async def reject(
        self,
        player: str,
        match_id: str,
        *,
        reason: str = "",
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Decides that a held submit never counts."""
        return await self._moderate("reject", player, match_id, reason, timeout)

    async def _moderate(
        self, action: str, player: str, match_id: str | None, reason: str, timeout: float
    ) -> bool:
        router, order = self._session.router, self._order(action, reason)
        if action not in ("ban", "unban"):
            order["match_id"] = encode_text(match_id, "a match id").decode()
        _, reply = await router.retrying(
            timeout, lambda: ask_about(router, self.name, player, methods.MODERATE, **order)
        )
        return bool(reply["changed"])

    def _order(self, action: str, reason: str) -> dict[str, str]:
        """Its id lets a retry learn what an attempt did whose reply was lost."""
        request_id = next(self._session.writes.own_ids)
        return {"action": action, "reason": check_reason(reason), "request_id": request_id}

    async def held(
        self, *, after: str | None = None, size: int = 100, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[Event]:
        """The submits that await review, the oldest first: from the first, or `after` an id."""
        check_whole("size", size, 1, limits.LISTED)
        router, arguments = self._session.router, {"after": _place(after), "size": size}

        async def attempt() -> list[Event]:
            definition, map = await router.definition(self.name), await router.map()
            calls = [
                ask_partition(router, definition, p.number, methods.HELD, **arguments)
                for p in map.partitions
            ]
            rows = (row for reply in unwrap(await settle(calls)) for row in reply["rows"])
            return _events(definition, rows)[:size]

        return await router.retrying(timeout, attempt)

    async def history(
        self,
        player: str,
        *,
        before: str | None = None,
        size: int = 100,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[Event]:
        """Her submits and what moderators did, the newest first: from now, or `before` an id."""
        check_whole("size", size, 1, limits.LISTED)
        router, arguments = self._session.router, {"before": _place(before), "size": size}
        definition, reply = await router.retrying(
            timeout, lambda: ask_about(router, self.name, player, methods.HISTORY, **arguments)
        )
        return _events(definition, reply["rows"])[::-1]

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
        router = self._session.router
        check_timeout(timeout)
        brief = min(timeout, DEFAULT_TIMEOUT_SECONDS)
        definition = await router.retrying(brief, lambda: router.fresh_definition(self.name))
        encode_scope(definition, scope)
        lowest, highest = (
            None if score is None else to_steps(score, definition.decimals, what)
            for score, what in ((min_score, "min_score"), (max_score, "max_score"))
        )
        job = RollbackJob(
            secrets.token_hex(6),
            definition.id,
            to_us(since, "since"),
            to_us(until, "until"),
            None if players is None else sorted({p.decode() for p in encode_players(players)}),
            None if match_id is None else encode_text(match_id, "a match id").decode(),
            dict(scope or {}),
            lowest,
            highest,
            bool(amend),
            reason=check_reason(reason),
            state="dry run" if dry_run else "running",
        )
        await ask(router, timeout, methods.ROLLBACK, name=self.name, job=job.to_json())
        if not dry_run:
            ended = await self._finished(job.id, ("running",), timeout)
            if ended.state != "done":
                raise Conflict(f"rollback {job.id} was cancelled or undone")
            return ended
        swept = await sweeping.sweep(self._session, self.name, job, brief)
        return sweeping.describe(swept.job, swept.moves)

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
        encode_text(id, "a rollback's id")
        arguments = {
            "name": self.name,
            "id": id,
            "amend": bool(amend),
            "reason": check_reason(reason),
        }
        await ask(self._session.router, timeout, methods.UNDO_ROLLBACK, **arguments)
        return await self._finished(id, ("done", "undoing"), timeout)

    async def cancel_rollback(
        self, id: str, *, reason: str = "", timeout: float = LONG_TIMEOUT_SECONDS
    ) -> Rollback:
        """Stops a running rollback, and restores what it has retracted. It is then "undone"."""
        encode_text(id, "a rollback's id")
        arguments = {"name": self.name, "id": id, "reason": check_reason(reason)}
        await ask(self._session.router, timeout, methods.CANCEL_ROLLBACK, **arguments)
        return await self._finished(id, ("running", "undoing"), timeout)

    async def rollbacks(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[Rollback]:
        """The last 100, the newest first."""
        reply = await ask(self._session.router, timeout, methods.ROLLBACKS, name=self.name)
        return [sweeping.describe(RollbackJob.from_json(job)) for job in reply["jobs"]]

    async def _finished(self, id_: str, unfinished: tuple[str, ...], timeout: float) -> Rollback:
        router = self._session.router

        async def attempt() -> Rollback:
            reply = await router.ask(methods.ROLLBACKS, {"name": self.name, "id": id_})
            job = next((RollbackJob.from_json(j) for j in reply["jobs"] if j["id"] == id_), None)
            if not job:
                raise NotFound(f"rollback {id_} is gone, with its leaderboard")
            if job.state in unfinished or (job.amend and reply["amending"]):
                raise Busy(f"rollback {id_} is still going on; see `rankband cluster status`")
            router.forget_definition(self.name)
            await logged_everywhere(router, 0)  # This client's next read then includes it.
            return sweeping.describe(job)

        return await router.retrying(timeout, attempt)

    async def add_signing_key(
        self, key_id: str, secret: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[str]:
        """Accepts signatures by this key from now on. Returns the ids of all the keys."""
        check_key(key_id, secret)
        return await self._keys(timeout, add=[key_id, secret], drop=None)

    async def remove_signing_key(
        self, key_id: str, *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[str]:
        encode_text(key_id, "a key's id")
        return await self._keys(timeout, add=None, drop=key_id)

    async def signing_keys(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[str]:
        """Their ids. A secret cannot be read back."""
        return await self._keys(timeout, add=None, drop=None)

    async def _keys(self, timeout: float, **change: Any) -> list[str]:
        router = self._session.router

        async def attempt() -> list[str]:
            reply = await router.ask(methods.SIGNING_KEYS, {"name": self.name, **change})
            if any(change.values()):
                await logged_everywhere(router, reply["revision"])
            return list(reply["ids"])

        return await router.retrying(timeout, attempt)


def _place(event_id: str | None) -> str:
    if event_id is not None and not isinstance(event_id, str):
        raise InvalidArgument(f"{quoted(event_id)} is not a {_TOKEN}")
    return "" if event_id is None else tokens.unseal(_TOKEN, event_id).hex()


def _events(definition: Definition, rows: Iterable[str]) -> list[Event]:
    """The oldest first."""
    parsed = (HistoryRow.parse(bytes.fromhex(row), Marks(definition).mark_bytes) for row in rows)
    places = sorted((row.received + row.player + SEPARATOR, row) for row in parsed)
    events = (event_of(definition, row, tokens.seal(_TOKEN, place)) for place, row in places)
    return [event for event in events if event]
