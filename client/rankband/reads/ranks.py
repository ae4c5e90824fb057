"""Ranks of given players: their keys from the ledger, then Count at the same cut."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rankband import limits
from rankband.concurrency.batching import Gatherer
from rankband.errors import Error, InvalidArgument, Outdated, quoted
from rankband.model.boards import division_of
from rankband.model.checks import SEPARATOR, encode_text
from rankband.model.definition import Definition
from rankband.model.keys import marks_of
from rankband.reads import handover
from rankband.reads.cache import Cache
from rankband.reads.histogram import Histogram, fetch_histogram
from rankband.reads.labels import dense_ranks, label
from rankband.reads.profiles import set_profiles
from rankband.reads.reading import Found, Reading, ReadOptions, start_reading
from rankband.reads.target import Target
from rankband.results import FriendEntry, Page, Standing
from rankband.transport.messages import from_failure, split_packed, to_failure
from rankband.transport.router import Router
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import ReadReply, ReadRequest


class RankQuery(NamedTuple):
    """Calls that agree on all of this can share one reading."""

    target: Target
    options: ReadOptions
    histogram_age: float | None = None  # Set if the ranks may be approximate.


class Ranks:
    def __init__(self, router: Router, cache: Cache) -> None:
        self._cache = cache
        self._router = router
        self._batches = Gatherer(self._read, window=2, batch_rows=limits.READ_PLAYERS)

    async def read(self, query: RankQuery, players: list[bytes]) -> list[Standing | None]:
        node = await self._node_for(query, players) if query.histogram_age is None else ""
        return await self._batches.call((query, node), players, len(players))

    async def _node_for(self, query: RankQuery, players: list[bytes]) -> str:
        if _needs_places(query.target.definition, query.options):
            return ""
        map = await self._router.map()
        is_small = len(players) <= handover.SMALL_PLAYERS or len(map.nodes) == 1
        return handover.primary_of(map, players[0]) if players and is_small else ""

    async def _read(
        self, key: tuple[RankQuery, str], calls: list[list[bytes]]
    ) -> Sequence[list[Standing | None] | Exception]:
        query, node = key
        players = calls[0] if len(calls) == 1 else list(itertools.chain(*calls))
        errors: Sequence[int] = ()
        if query.histogram_age is None or _is_never_estimated(query):
            reply = await self._exactly(query, node, players)
        else:
            reply, errors = await self._approximately(query, query.histogram_age, players)
        standings = self._standings(query, players, reply, errors)
        # A partition that is down fails only the calls that need it.
        return [
            failure_in(reply, start, end) or standings[start:end] for start, end in spans_of(calls)
        ]

    async def _exactly(self, query: RankQuery, node: str, players: list[bytes]) -> ReadReply:
        async def itself(reading: Reading, _: ReadRequest) -> ReadReply:
            return await rank_players(reading, players)

        request = ReadRequest(players=SEPARATOR.join(players))
        return await handover.read(
            self._router, query.target, query.options, methods.RANKS, request, node, itself
        )

    async def _approximately(
        self, query: RankQuery, max_age: float, players: list[bytes]
    ) -> tuple[ReadReply, list[int]]:
        """Also returns how far off each rank can be."""
        histogram = await fetch_histogram(self._router, self._cache, query.target, max_age)
        reading = await start_reading(self._router, query.target, query.options)
        found = await reading.look_up(players)
        probes = _probes(reading, players, found)
        ranks, errors, total = (
            await _estimate(reading, probes, histogram) if probes else ([], [], 0)
        )
        return await _with_profiles(reading, players, _reply(reading, found, ranks, total)), errors

    async def friends(self, query: RankQuery, players: list[bytes]) -> Page:
        reply = await self._exactly(query, await self._node_for(query, players), players)
        if failure := failure_in(reply, 0, len(players)):
            raise failure
        standings = self._standings(query, players, reply)
        marks = split_packed(reply.marks, marks_of(query.target.definition).mark_bytes)
        ranked = sorted(zip(marks, players, standings, strict=True), key=lambda row: row[:2])
        entries: list[FriendEntry] = []
        for s in (standing for _, _, standing in ranked if standing):
            last = entries[-1] if entries and query.options.shared_ties else None
            tied = last and (last.score, last.subscores) == (s.score, s.subscores)
            better = last.rank if last and query.options.dense else len(entries)
            rank = last.rank if last and tied else better + 1
            entries.append(
                FriendEntry(
                    rank,
                    s.player,
                    s.score,
                    s.subscores,
                    s.at,
                    s.data,
                    s.rank,
                    tier=s.tier,
                    zone=s.zone,
                    profile=s.profile,
                )
            )
        return Page(entries, len(entries), reply.exact, handover.token_of(self._router, reply))

    def _standings(
        self,
        query: RankQuery,
        players: Sequence[bytes],
        reply: ReadReply,
        errors: Sequence[int] = (),
    ) -> list[Standing | None]:
        """For approximate ranks, `errors` has one for each player who has an entry."""
        definition, ranks, packed = query.target.definition, reply.ranks[:], reply.marks
        marks = marks_of(definition)
        data: Iterable[bytes | None] = reply.data[:] or itertools.repeat(None)
        present: Iterable[bytes] = players
        if has_gaps := not all(ranks):
            packed = b"".join(itertools.compress(split_packed(packed, marks.mark_bytes), ranks))
            present, data = itertools.compress(players, ranks), itertools.compress(data, ranks)
        exact: Iterable[bool] = itertools.repeat(reply.exact)
        if errors:
            exact = [reply.exact and not error for error in errors]
        standings = map(
            Standing,
            filter(None, ranks),
            map(bytes.decode, present),
            *marks.decode(packed),
            data,
            itertools.repeat(reply.total),
            exact,
            itertools.repeat(handover.token_of(self._router, reply)),
            errors or itertools.repeat(0),
        )
        found = list(standings)
        if definition.tiers or definition.leagues or query.options.dense:
            label(
                definition, query.target.board, found, reply.total, reply.places, reply.dense_ranks
            )
        if query.options.with_profile:
            set_profiles(found, itertools.compress(reply.profiles, ranks))
        each = iter(found)
        return [next(each) if rank else None for rank in ranks] if has_gaps else [*found]


def encode_players(players: Iterable[str]) -> list[bytes]:
    if isinstance(players, str | bytes) or not isinstance(players, Iterable):
        raise InvalidArgument(f"players must be a list of player ids, not {quoted(players)}")
    return [encode_text(player, "a player id") for player in players]


def spans_of(calls: Sequence[Sequence[bytes]]) -> Iterator[tuple[int, int]]:
    """Where each call's players are among those of all."""
    return itertools.pairwise(itertools.accumulate(map(len, calls), initial=0))


def failure_in(reply: ReadReply, start: int, end: int) -> Error | None:
    if not reply.failures:
        return None
    failed = next(filter(reply.failures.__contains__, range(start, end)), None)
    return None if failed is None else from_failure(reply.failures[failed])


async def rank_players(reading: Reading, players: Sequence[bytes]) -> ReadReply:
    return await _with_profiles(reading, players, await _ranks_of(reading, players))


async def _with_profiles(reading: Reading, players: Sequence[bytes], reply: ReadReply) -> ReadReply:
    """Of the players who have an entry, so a partition that is down fails no other's call."""
    if not reading.options.with_profile:
        return reply
    ranked = [player if rank else b"" for player, rank in zip(players, reply.ranks, strict=True)]
    reply.profiles.extend(await reading.profiles(ranked))
    return reply


async def _ranks_of(reading: Reading, players: Sequence[bytes]) -> ReadReply:
    found = await reading.look_up(players)
    if not (probes := _probes(reading, players, found)):
        return _reply(reading, found, [], 0)
    tally = await reading.count(probes)
    if not (reading.options.dense or _needs_places(reading.definition, reading.options)):
        return _reply(reading, found, [count + 1 for count in tally.before], tally.total)
    dense = await dense_ranks(reading, reading.board, probes) if reading.options.dense else []
    keys = [reading.board + m + player for m, player in zip(found.marks, players, strict=True) if m]
    before = (await reading.count(keys)).before if reading.definition.leagues else []
    reply = _reply(reading, found, [count + 1 for count in tally.before], tally.total)
    reply.MergeFrom(ReadReply(dense_ranks=dense, places=[count + 1 for count in before]))
    return reply


def _needs_places(definition: Definition, options: ReadOptions) -> bool:
    """A zone in a league goes by the ordinal rank."""
    return options.shared_ties and definition.leagues is not None


def _is_never_estimated(query: RankQuery) -> bool:
    definition, board = query.target.definition, query.target.board
    is_league = division_of(definition, board) is not None
    return query.target.is_archived or query.options.dense or is_league


def _probes(reading: Reading, players: Sequence[bytes], found: Found) -> list[bytes]:
    """One for each player who has an entry."""
    board, points_bytes = reading.board, reading.marks.points_bytes
    if reading.options.shared_ties:
        return [board + mark[:points_bytes] for mark in found.marks if mark]
    return [
        board + mark + player for mark, player in zip(found.marks, players, strict=True) if mark
    ]


def _reply(reading: Reading, found: Found, ranks: list[int], total: int) -> ReadReply:
    """`ranks` are those of the players who have an entry."""
    # A band that is behind may not have counted the last of them yet.
    reply = handover.reply_of(reading, max([total, *ranks]))
    marks = found.marks
    if len(ranks) < len(marks):
        own, no_mark = iter(ranks), bytes(reading.marks.mark_bytes)
        ranks, marks = [next(own) if m else 0 for m in marks], [m or no_mark for m in marks]
    reply.ranks.extend(ranks)
    reply.marks = b"".join(marks)
    if reading.options.with_data:
        reply.data.extend(found.data)
    for index, error in found.errors.items():
        if isinstance(error, Outdated) or not isinstance(error, Error):
            raise error
        reply.failures[index].CopyFrom(to_failure(error))
    return reply


async def _estimate(
    reading: Reading, probes: list[bytes], histogram: Histogram
) -> tuple[list[int], list[int], int]:
    """Ranks, their errors and the total. Bands count only those that may be near the top."""
    ranks, errors = histogram.estimate(probes)
    total, near_top = histogram.total, ranks - errors <= limits.EXACT_RANKS
    if near_top.any():
        tally = await reading.count(itertools.compress(probes, near_top))
        ranks[near_top], errors[near_top], total = np.array(tally.before) + 1, 0, tally.total
        ranks = np.minimum(ranks, max(total, ranks[near_top].max()))
    return ranks.tolist(), errors.tolist(), total
