"""Ranks of given players: their keys from the ledger, then Count at the same cut."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rankband import limits
from rankband.calls.archived import start_reading
from rankband.calls.cache import Cache
from rankband.calls.gather import Gatherer
from rankband.calls.histogram import Histogram, fetch_histogram
from rankband.calls.reading import Found, Reading
from rankband.calls.router import Router
from rankband.calls.target import Target
from rankband.cut import Cut
from rankband.errors import InvalidArgument, quoted
from rankband.results import FriendEntry, Page, Standing, Ties
from rankband.text import encode_text
from rankband.wire.packing import Counts


@dataclass(frozen=True)
class RankQuery:
    """Calls that agree on all of this can share one reading."""

    target: Target
    ties: Ties
    with_data: bool
    min_cut: Cut | None
    histogram_age: float | None = None  # Set if the ranks may be approximate.


class Ranks:
    def __init__(self, router: Router, cache: Cache) -> None:
        self._cache = cache
        self._router = router
        self._batches = Gatherer(self._read, window=2, batch_rows=limits.READ_PLAYERS)

    async def read(self, query: RankQuery, players: list[bytes]) -> list[Standing | None]:
        return await self._batches.put(query, players, len(players))

    async def _read(
        self, query: RankQuery, calls: list[list[bytes]]
    ) -> list[list[Standing | None] | Exception]:
        histogram, target = None, query.target
        if query.histogram_age is not None and not target.definition.schedule.is_archived(
            target.span
        ):
            histogram = await fetch_histogram(
                self._router, self._cache, target, query.histogram_age
            )
        reading = await start_reading(self._router, target, query.min_cut)
        players = list(itertools.chain(*calls))
        found = await reading.look_up(players, with_data=query.with_data)
        standings = await _standings(
            reading, players, found, query.ties, query.with_data, histogram
        )
        outcomes: list[list[Standing | None] | Exception] = []
        start = 0
        for call in calls:
            end = start + len(call)
            # A partition that is down fails only the calls that need it.
            errors = map(found.errors.get, range(start, end)) if found.errors else ()
            outcomes.append(next(filter(None, errors), None) or standings[start:end])
            start = end
        return outcomes


def encode_players(players: Iterable[str]) -> list[bytes]:
    if isinstance(players, str | bytes) or not isinstance(players, Iterable):
        raise InvalidArgument(f"players must be a list of player ids, not {quoted(players)}")
    return [encode_text(player, "a player id") for player in players]


async def read_friends(reading: Reading, players: list[bytes], ties: Ties, with_data: bool) -> Page:
    found = (await reading.look_up(players, with_data=with_data)).complete()
    standings = await _standings(reading, players, found, ties, with_data)
    ranked = sorted(zip(found.marks, players, standings, strict=True), key=lambda row: row[:2])
    entries: list[FriendEntry] = []
    for s in (standing for _, _, standing in ranked if standing):
        last = entries[-1] if entries and ties == "shared" else None
        tied = last and (last.score, last.subscores) == (s.score, s.subscores)
        rank = last.rank if last and tied else len(entries) + 1
        entries.append(
            FriendEntry(rank, s.player, s.score, s.subscores, s.at, s.data, s.rank, tier=s.tier)
        )
    return Page(entries, len(entries), reading.exact, reading.cut.token)


async def _standings(
    reading: Reading,
    players: Sequence[bytes],
    found: Found,
    ties: Ties,
    with_data: bool,
    histogram: Histogram | None = None,
) -> list[Standing | None]:
    marks = list(filter(None, found.marks))
    if not marks:
        return [None] * len(players)
    present = list(itertools.compress(players, found.marks))
    board, points_bytes = reading.board, reading.marks.points_bytes
    if ties == "shared":
        probes = [board + mark[:points_bytes] for mark in marks]
    else:
        probes = [board + mark + player for mark, player in zip(marks, present, strict=True)]
    if histogram:
        ranks, errors, total = await _estimate(reading, probes, histogram)
    else:
        tally = await reading.count(probes)
        ranks, errors, total = tally.before + 1, np.zeros(len(probes), np.int64), tally.total
    total = max(total, int(ranks.max()))  # A band that is behind may not have counted her yet.
    standings = map(
        Standing,
        ranks.tolist(),
        map(bytes.decode, present),
        *reading.marks.decode(b"".join(marks)),
        itertools.compress(found.data, found.marks) if with_data else itertools.repeat(None),
        itertools.repeat(total),
        ((errors == 0) & reading.exact).tolist(),
        itertools.repeat(reading.cut.token),
        errors.tolist(),
    )
    results = [next(standings) if mark else None for mark in found.marks]
    reading.definition.tier_rules.name(results, total)
    return results


async def _estimate(
    reading: Reading, probes: list[bytes], histogram: Histogram
) -> tuple[Counts, Counts, int]:
    """Ranks, their errors and the total. Bands count only those that may be near the top."""
    ranks, errors = histogram.estimate(probes)
    near_top = ranks - errors <= limits.EXACT_RANKS
    if not near_top.any():
        return ranks, errors, histogram.total
    tally = await reading.count(itertools.compress(probes, near_top))
    ranks[near_top], errors[near_top] = tally.before + 1, 0
    return np.minimum(ranks, max(tally.total, ranks[near_top].max())), errors, tally.total
