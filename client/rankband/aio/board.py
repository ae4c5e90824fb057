"""A handle on one board: every read, and the board's bands."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from rankband import limits
from rankband.errors import InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS, LONG_TIMEOUT_SECONDS
from rankband.model.checks import check_number, check_whole, encode_text
from rankband.model.keys import after_prefix, marks_of
from rankband.model.scores import Score, ScoreLike
from rankband.reads import bands, pages, watching
from rankband.reads.bands import Shape
from rankband.reads.cache import cached
from rankband.reads.labels import dense_ranks
from rankband.reads.pages import Place, TopQuery
from rankband.reads.ranks import RankQuery, encode_players
from rankband.reads.reading import (
    PLAIN,
    ArchiveReading,
    Reading,
    ReadOptions,
    require_exact,
    start_reading,
)
from rankband.reads.target import Finder, Selector, Target
from rankband.results import BandInfo, Page, Period, RankUpdate, Standing, Ties
from rankband.session import Session
from rankband.transport.messages import unpack_map
from rankband.transport.router import check_timeout
from rankband_protos.internal import methods
from rankband_protos.internal.operators_pb2 import ReshapeRequest

Result = TypeVar("Result")

_HIGHEST_RANK = 2**62
_HISTOGRAM_SECONDS = 10.0
_WATCH_SECONDS = 0.25


class Board:
    """One ranking. Its reads share these options:

    `ties`: "ordinal" ranks 1, 2, 3, 4; "shared" ranks equal scores and subscores 1, 2, 2, 4;
    and "dense" ranks them 1, 2, 2, 3.
    `with_data`, `with_profile`: also fetch each entry's `data`, or each player's `profile`.
    `min_cut`: the `cut` of any receipt or answer, from any client. This answer is no older.
    `max_age`: the age in seconds of an answer that the caller would still accept. Callers share
    a cached answer, so none may change it.
    """

    def __init__(
        self, session: Session, selector: Selector, scope: Mapping[str, str] | None
    ) -> None:
        self._session = session
        self._router = session.router
        self._selector = selector
        scope = dict(scope) if isinstance(scope, Mapping) else scope
        self._finder = Finder(session.router, selector, scope)
        self._cache = session.cache
        self._identity = repr((selector, scope))

    async def period(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Period:
        """The period that a read would now be about."""
        router, name = self._router, self._selector.name
        definition = await router.retrying(timeout, lambda: router.fresh_definition(name))
        return definition.schedule.describe(self._selector.span(definition, router.time_us)[0])

    @cached
    async def top(
        self,
        n: int = 10,
        *,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Page:
        """The best `n` entries."""
        check_whole("n", n, 0, limits.PAGE_ENTRIES)
        options = ReadOptions.of(ties, min_cut, with_data, with_profile)
        read = self._session.tops.read
        return await self._retrying(timeout, lambda target: read(TopQuery(target, n, options)))

    @cached
    async def page(
        self,
        *,
        start: int | None = None,
        after: str | None = None,
        before: str | None = None,
        min_score: ScoreLike | None = None,
        max_score: ScoreLike | None = None,
        size: int = 50,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Page:
        """`size` entries from the `start`-th, `after` a page's `next`, or `before` its `previous`.

        `min_score` and `max_score`, both included, narrow the board to a range. `start` then counts
        from the best in that range, and the page's tokens stay inside it.
        """
        check_whole("size", size, 0, limits.PAGE_ENTRIES)
        check_whole("start", 1 if start is None else start, 1, _HIGHEST_RANK)
        if [start, after, before].count(None) < 2:
            raise InvalidArgument("give at most one of start, after and before")
        token = after if before is None else before
        back, forth = (0, size) if before is None else (size, 0)

        options = ReadOptions.of(ties, min_cut, with_data, with_profile)

        def read(target: Target) -> Awaitable[Page]:
            place = Place.first(target, min_score, max_score)
            if token is not None:
                place = Place.parse(token, target.board).within(place)
            request = place.request(back=back, forth=forth)
            request.skip = start - 1 if start else 0
            return pages.read_page(self._router, target, options, request)

        return await self._retrying(timeout, read)

    @cached
    async def rank(
        self,
        player: str,
        *,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        approximate: bool = False,
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Standing | None:
        """The player's standing, or None if they have no entry."""
        players = [encode_text(player, "a player id")]
        options = ReadOptions.of(ties, min_cut, with_data, with_profile)
        age = _histogram_age(approximate, max_age)
        read = self._session.ranks.read
        (standing,) = await self._retrying(
            timeout, lambda t: read(RankQuery(t, options, age), players)
        )
        return standing

    @cached
    async def ranks(
        self,
        players: Iterable[str],
        *,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        approximate: bool = False,
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> list[Standing | None]:
        """A standing or None for each player, in order. Each 10,000 are read at one cut.

        With `approximate`, a rank outside the top 1,000 comes from a histogram that is at most
        `max_age` old, by default 10 s. It is within `rank_error` of the true rank at that time.
        """
        age = _histogram_age(approximate, max_age)
        options = ReadOptions.of(ties, min_cut, with_data, with_profile)
        encoded = encode_players(players)
        standings: list[Standing | None] = []

        async def attempt(target: Target) -> list[Standing | None]:
            query = RankQuery(target, options, age)
            batch = encoded[len(standings) : len(standings) + limits.READ_PLAYERS]
            return await self._session.ranks.read(query, batch)

        while len(standings) < len(encoded):
            standings += await self._retrying(timeout, attempt)
        return standings

    @cached
    async def around(
        self,
        player: str,
        k: int = 5,
        *,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Page:
        """Up to `k` better entries, the player's, and up to `k` worse. Empty without an entry."""
        check_whole("k", k, 0, (limits.PAGE_ENTRIES - 1) // 2)
        encoded = encode_text(player, "a player id")
        options = ReadOptions.of(ties, min_cut, with_data, with_profile)

        def read(target: Target) -> Awaitable[Page]:
            request = Place.first(target).request(back=k, forth=k + 1)
            request.players = encoded
            return pages.read_page(self._router, target, options, request)

        return await self._retrying(timeout, read)

    @cached
    async def friends(
        self,
        players: Iterable[str],
        *,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Page:
        """The players who have an entry, ranked among themselves. Each also has `board_rank`."""
        distinct = list(dict.fromkeys(encode_players(players)))
        if len(distinct) > limits.READ_PLAYERS:
            raise InvalidArgument(f"a friends list holds at most {limits.READ_PLAYERS:,} players")
        options = ReadOptions.of(ties, min_cut, with_data, with_profile)
        read = self._session.ranks.friends
        return await self._retrying(
            timeout, lambda target: read(RankQuery(target, options), distinct)
        )

    @cached
    async def count(
        self,
        *,
        min_score: ScoreLike | None = None,
        max_score: ScoreLike | None = None,
        ties: Ties = "ordinal",
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> int:
        """How many entries have a score in the range, both ends included. Always exact."""
        options = ReadOptions.of(ties, min_cut)._replace(dense=False)

        def read(target: Target) -> Awaitable[int]:
            place = Place.first(target, min_score, max_score)
            return pages.count_between(self._router, target, options, place)

        return await self._retrying(timeout, read)

    @cached
    async def rank_of_score(
        self,
        score: ScoreLike,
        *,
        subscores: Sequence[ScoreLike] | None = None,
        ties: Ties = "ordinal",
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> int:
        """The rank that a new entry would get: behind its equals, or shared with them.

        Without `subscores`, every entry with this score counts as an equal. Always exact.
        """
        options = ReadOptions.of(ties, min_cut)

        async def read(target: Target) -> int:
            marks, board = marks_of(target.definition), target.board
            points = (
                marks.score_prefix(score) if subscores is None else marks.points(score, subscores)
            )
            if options.dense:
                reading = await start_reading(self._router, target, options)
                (rank,) = await dense_ranks(reading, board, [board + points])
                require_exact(reading.protocol)
                return rank
            end = board + points if ties == "shared" else after_prefix(board + points)
            return 1 + await pages.count_between(
                self._router, target, options, Place(board, board, end)
            )

        return await self._retrying(timeout, read)

    @cached
    async def score_at(
        self,
        percentile: float,
        *,
        min_cut: str | None = None,
        max_age: float | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Score | None:
        """The worst score that has this percentile, or None on an empty board. Always exact."""
        check_number("percentile", percentile, 0, 100)
        options = ReadOptions.of("ordinal", min_cut)
        return await self._read(
            lambda reading: pages.score_at(reading, percentile), options, timeout
        )

    def watch_top(
        self,
        n: int = 10,
        *,
        ties: Ties = "ordinal",
        with_data: bool = False,
        with_profile: bool = False,
        every: float = _WATCH_SECONDS,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> AsyncIterator[Page]:
        """The best `n` entries, and again when they change. It looks `every` so many seconds.

        A slow watcher skips to the newest state. `timeout` bounds each outage that it sits out.
        """
        return watching.changes(
            self._session.watching,
            lambda age: self.top(
                n,
                ties=ties,
                with_data=with_data,
                with_profile=with_profile,
                max_age=age,
                timeout=timeout,
            ),
            lambda page: page.entries,
            every,
            timeout,
        )

    def watch_rank(
        self,
        player: str,
        *,
        ties: Ties = "ordinal",
        with_profile: bool = False,
        every: float = _WATCH_SECONDS,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> AsyncIterator[RankUpdate]:
        """A player's standing, and again when its rank, score or tier changes. As `watch_top`."""

        async def attempt(target: Target) -> watching.PeriodStanding:
            query = RankQuery(target, ReadOptions.of(ties, with_profile=with_profile))
            (standing,) = await self._session.ranks.read(query, encode_players([player]))
            return watching.PeriodStanding(target.span.prefix, standing)

        return watching.rank_updates(
            self._session.watching, lambda: self._retrying(timeout, attempt), every, timeout
        )

    async def scan(
        self,
        *,
        size: int = limits.PAGE_ENTRIES,
        ties: Ties = "ordinal",
        with_profile: bool = False,
        min_cut: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> AsyncIterator[Page]:
        """The whole board at one cut, in pages of `size`: no entry is skipped or repeated.

        Take each page within a minute of the last. `timeout` is for each page.
        """
        check_whole("size", size, 1, limits.PAGE_ENTRIES)
        options = ReadOptions.of(ties, min_cut, with_profile=with_profile)

        async def begin(target: Target) -> Reading:
            reading = await start_reading(self._router, target, options, secrets.token_hex(12))
            await reading.count()
            require_exact(reading.protocol)
            return reading

        reading = await self._retrying(timeout, begin)
        async for page in pages.scan(self._router, reading, size, timeout):
            yield page

    async def bands(self, *, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> list[BandInfo]:
        """The bands that hold this board, the best scores first."""
        await self._router.retrying(timeout, self._router.fresh_map)
        return await self._read(
            lambda reading: bands.list_bands(self._router, _in_bands(reading)), PLAIN, timeout
        )

    async def split(
        self,
        *,
        at_score: ScoreLike | None = None,
        into: int | None = None,
        timeout: float = LONG_TIMEOUT_SECONDS,
    ) -> list[BandInfo]:
        """Starts a new band at `at_score`, or spreads the board evenly over `into` bands.

        Returns the board's bands when it is done. Reads and writes go on meanwhile. The planner
        leaves these boundaries alone until `Cluster.release`.
        """
        if (at_score is None) == (into is None):
            raise InvalidArgument("give either at_score or into")
        if into is not None:
            check_whole("into", into, 1, limits.SPLIT_BANDS)
        return await self._reshape(
            lambda reading: bands.split(reading, at_score, into), "splits", timeout
        )

    async def merge(
        self, band_ids: Sequence[int] = (), *, timeout: float = LONG_TIMEOUT_SECONDS
    ) -> list[BandInfo]:
        """Makes one band of these neighbours, or of all the board's. Returns as `split` does."""
        return await self._reshape(
            lambda reading: bands.merge(reading, band_ids), "merges", timeout
        )

    async def _reshape(
        self, plan: Callable[[Reading], Awaitable[Shape]], verb: str, timeout: float
    ) -> list[BandInfo]:
        check_timeout(timeout)
        await self._router.retrying(DEFAULT_TIMEOUT_SECONDS, self._router.fresh_map)
        start, end, boundaries = await self._read(
            lambda reading: plan(_in_bands(reading)), PLAIN, DEFAULT_TIMEOUT_SECONDS
        )
        reason = f"an operator {verb} bands of {quoted(self._selector.name)}"
        request = ReshapeRequest(start=start, end=end, boundaries=boundaries, reason=reason)
        self._router.adopt(
            unpack_map(await self._router.perform(methods.RESHAPE, request, timeout))
        )
        return await self.bands()

    async def _read(
        self, read: Callable[[Reading], Awaitable[Result]], options: ReadOptions, timeout: float
    ) -> Result:
        async def attempt(target: Target) -> Result:
            return await read(await start_reading(self._router, target, options))

        return await self._retrying(timeout, attempt)

    def _retrying(
        self, timeout: float, attempt: Callable[[Target], Awaitable[Result]]
    ) -> Awaitable[Result]:
        return self._router.retrying(timeout, lambda: self._finder.attempt(attempt))


async def read_with(
    board: Board, read: Callable[[Reading], Awaitable[Result]], timeout: float
) -> Result:
    """For the console, which makes a read that the library has no method for."""
    return await board._read(read, PLAIN, timeout)


def _histogram_age(approximate: bool, max_age: float | None) -> float | None:
    return (_HISTOGRAM_SECONDS if max_age is None else max_age) if approximate else None


def _in_bands(reading: Reading) -> Reading:
    if isinstance(reading, ArchiveReading):
        raise InvalidArgument(f"period {reading.span.id} is archived, so no band holds it")
    return reading
