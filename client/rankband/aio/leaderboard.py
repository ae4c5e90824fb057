"""A handle on one leaderboard: writes, and the way to its boards."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from rankband import limits
from rankband.admin.messages import period_of, timestamp, update_request
from rankband.aio.board import Board
from rankband.aio.moderation import Moderation, checked_period
from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Error, InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS
from rankband.model.checks import check_whole, checked_text, encode_text
from rankband.model.definition import OPTIONS, Definition
from rankband.model.leagues import LEAGUE
from rankband.model.options import REMOVALS, checked_options
from rankband.model.periods import Span
from rankband.model.scores import ScoreLike
from rankband.reads import across_boards, watching
from rankband.reads.leagues import league_of
from rankband.reads.reading import ReadOptions, start_reading
from rankband.reads.target import Finder, Selector, Target
from rankband.results import BoardList, BoardStanding, Final, Period, Receipt, Submit, Ties
from rankband.session import Session
from rankband.transport import reference
from rankband_protos.internal import methods
from rankband_protos.internal.players_pb2 import MoveRequest
from rankband_protos.v1 import methods as v1


@dataclass(frozen=True)
class League:
    """A player's league in one period.

    `id`: unique in its period, such as "bronze-17".
    `division`: the division's name.
    `period`: the period's id.
    `board`: any read of it gives the league's table.
    """

    id: str
    division: str
    period: str
    board: Board = field(repr=False, compare=False)


class Leaderboard(Moderation):
    """Goes by its name, so it follows a leaderboard that is deleted and created again."""

    def __init__(self, session: Session, name: str) -> None:
        encode_text(name, "a leaderboard's name")
        self._session = session
        self.name = name

    def board(
        self,
        window: str | None = None,
        *,
        scope: Mapping[str, str] | None = None,
        periods_ago: int = 0,
        at: datetime | None = None,
        period: str | int | None = None,
    ) -> Board:
        """A board of `window`, by default the first: for everyone, or for `scope`. No I/O.

        Its period is the one that holds `at`, or has the id `period`, or else the current one,
        found anew on each read. `periods_ago` counts back from there.
        """
        return Board(self._session, Selector(self.name, window, periods_ago, at, period), scope)

    async def definition(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Definition:
        """The leaderboard's options as they are now."""
        router = self._session.router
        return await router.retrying(timeout, lambda: router.fresh_definition(self.name))

    async def update(
        self, /, *, timeout: float = DEFAULT_TIMEOUT_SECONDS, **options: object
    ) -> Definition:
        """Adds `windows` or `scopes`, which count the submits that come after, or changes options.

        Those are `history`, `grace`, `retain`, `max_attempts`, `tiers`, `dump_every`, `rules`,
        `signed`, `inactive_after` and `unit`. `follow` adds keys. `remove_windows` and
        `remove_scopes` delete those boards.
        """
        changes, router = checked_options(options, (*OPTIONS, *REMOVALS)), self._session.router
        (await self.definition(timeout=timeout)).updated(changes)  # Refuses what cannot change.
        await router.perform(v1.UPDATE_LEADERBOARD, update_request(self.name, changes), timeout)
        return await self.definition(timeout=timeout)

    async def end_season(
        self,
        period: str | int,
        *,
        at: datetime | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Period:
        """Ends the season with this id, now or `at` a later time, and returns it.

        Once it has ended, doing so again changes nothing. Until then, its end can be moved.
        """
        end = None if at is None else timestamp(at)
        reply = await self._perform(v1.END_SEASON, timeout, period=checked_period(period), at=end)
        return period_of(reply.period)

    async def submit(
        self,
        player: str,
        score: ScoreLike,
        *,
        match_id: str | None = None,
        at: datetime | None = None,
        scope: Mapping[str, str] | None = None,
        subscores: Sequence[ScoreLike] | None = None,
        data: bytes | None = None,
        windows: Sequence[str] | None = None,
        signature: str | None = None,
        ranks: bool = False,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Receipt:
        """Counts one result on all of its boards, and returns once that is durable.

        A submit counts once for its `match_id`, however often it is sent. `at` is when it was
        achieved, by default now. After `Unavailable` it may or may not have counted. `windows`
        keeps it out of all others. With `ranks`, each change has the old and new rank, unless no
        exact one could be had in time.
        """
        submit = Submit(
            player,
            score,
            match_id=match_id,
            at=at,
            scope=scope,
            subscores=subscores,
            data=data,
            windows=windows,
            signature=signature,
        )
        began = asyncio.get_running_loop().time() if ranks else 0.0
        receipt = await self._session.writes.submit(self.name, submit, timeout)
        if receipt.error:
            raise receipt.error
        if ranks and receipt.changes:
            router, changes = self._session.router, receipt.changes
            left = timeout - (asyncio.get_running_loop().time() - began)
            with contextlib.suppress(Error):  # The submit has counted, and the caller must know.
                await router.retrying(
                    left,
                    lambda: across_boards.rank_changes(router, self.name, player.encode(), changes),
                )
        return receipt

    async def submit_many(
        self, submits: Iterable[Submit], *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> list[Receipt]:
        """Counts any number of results, and returns a receipt for each, in order.

        One that is refused has the status "rejected" and does not stop the rest. `timeout` bounds
        the wait for each batch of up to 2,000; when it passes, the submits left are "unknown".
        """
        return await self._session.writes.submit_many(self.name, submits, timeout)

    async def move(
        self,
        player: str,
        *,
        scope: Mapping[str, str | None],
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> bool:
        """Gives a player other values for keys in `follow`, and says if that changed any.

        All that they have earned in open periods then counts under those. None leaves a scope.
        """
        if not (isinstance(scope, Mapping) and 0 < len(scope) <= limits.SCOPE_KEYS):
            raise InvalidArgument(f"scope must be like {{'country': 'FR'}}, not {quoted(scope)}")
        router, encoded = self._session.router, encode_text(player, "a player id")
        request = MoveRequest(player=player)
        for key, value in scope.items():
            text = "" if value is None else checked_text(value, f"the value of scope {key}")
            request.scope[checked_text(key, "a scope's key")] = text

        async def attempt() -> bool:
            request.definition.CopyFrom(reference(await router.definition(self.name)))
            request.partition = (await router.map()).partition_of(encoded)
            return (await router.call_partition(request.partition, methods.MOVE, request)).changed

        return await router.retrying(timeout, attempt)

    async def league(
        self,
        player: str,
        *,
        periods_ago: int = 0,
        period: str | int | None = None,
        min_cut: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> League | None:
        """The player's league in a period, or None until their first submit in it."""
        router, encoded = self._session.router, encode_text(player, "a player id")
        options = ReadOptions.of("ordinal", min_cut)

        async def read(target: Target) -> League | None:
            if not (id_ := await league_of(router, target, options, encoded)):
                return None
            board = self.board(scope={LEAGUE: id_}, period=target.span.id)
            return League(id_, id_.rpartition("-")[0], target.span.id, board)

        finder = Finder(
            router, Selector(self.name, None, periods_ago, None, period), every_board=True
        )
        return await router.retrying(timeout, lambda: finder.attempt(read))

    async def catch_up(self, *, timeout: float = LONG_TIMEOUT_SECONDS) -> None:
        """For teams: returns once they count all that their source had acknowledged before."""
        await self._perform(v1.CATCH_UP, timeout)

    async def standings(
        self,
        player: str,
        window: str | None = None,
        *,
        periods_ago: int = 0,
        at: datetime | None = None,
        period: str | int | None = None,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        min_cut: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[BoardStanding]:
        """A player's standing on each of their boards, in a period chosen as for `board`.

        With no `window`, `period` or `periods_ago`, it reads every window, each at its own cut.
        """
        router, encoded = self._session.router, encode_text(player, "a player id")
        options = ReadOptions.of(ties, min_cut, with_data, with_profile)

        async def read(target: Target) -> list[BoardStanding]:
            reading = await start_reading(router, target, options)
            return await across_boards.read_player(reading, encoded)

        async def attempt() -> list[BoardStanding]:
            every_window = window is None and period is None and not periods_ago
            windows = (await router.definition(self.name)).windows if every_window else [window]
            selectors = [Selector(self.name, each, periods_ago, at, period) for each in windows]
            reads = [Finder(router, s, every_board=True).attempt(read) for s in selectors]
            return list(itertools.chain(*unwrap(await settle(reads))))

        return await router.retrying(timeout, attempt)

    async def periods(
        self,
        window: str | None = None,
        *,
        before: str | int | None = None,
        size: int = 100,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[Period]:
        """The periods that can be read, the newest first: from the current one, or `before` one."""
        check_whole("size", size, 0, limits.LISTED)
        definition = await self.definition(timeout=timeout)
        schedule = definition.schedule
        place, now_us = schedule.window_named(window), self._session.router.time_us
        span: Span | None = schedule.at(place, now_us)
        if before is not None:
            span = schedule.before(schedule.named(place, before))
        oldest_us = max(schedule.opened_us(place), schedule.timeline.expired_us)
        periods: list[Period] = []
        while span and span.end_us > oldest_us and len(periods) < size:
            if definition.hidden_from_us(span) <= now_us:
                break
            periods.append(schedule.describe(span))
            span = schedule.before(span)
        return periods

    async def boards(
        self,
        window: str | None = None,
        *,
        periods_ago: int = 0,
        at: datetime | None = None,
        period: str | int | None = None,
        after: str | None = None,
        size: int = limits.LISTED,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> BoardList:
        """The boards of one period that have entries, from the first or `after` a list's `next`."""
        check_whole("size", size, 1, limits.LISTED)
        router = self._session.router
        selector = Selector(self.name, window, periods_ago, at, period)

        async def read(target: Target) -> BoardList:
            return await across_boards.list_boards(await start_reading(router, target), after, size)

        finder = Finder(router, selector, every_board=True)
        return await router.retrying(timeout, lambda: finder.attempt(read))

    def finals(
        self,
        *,
        after: str | None = None,
        follow: bool = True,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> AsyncIterator[Final]:
        """An event for each period as it becomes final: all there were, or those `after` an id.

        Without `follow` it ends once caught up. `timeout` bounds each outage that it sits out.
        """
        return watching.finals(self._session.router, self.name, after, follow, timeout)
