"""Ranks of given players: their keys from the ledger, then Count at the same cut."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rankband import limits
from rankband.calls.gather import Gatherer
from rankband.calls.reading import Found, Reading
from rankband.calls.router import Router
from rankband.cut import Cut
from rankband.definition import Definition
from rankband.errors import InvalidArgument, quoted
from rankband.results import FriendEntry, Page, Standing, Ties
from rankband.text import encode_text


@dataclass(frozen=True)
class RankQuery:
    """Calls that agree on all of this can share one reading."""

    definition: Definition
    board: bytes
    ties: Ties
    with_data: bool
    min_cut: Cut | None


class Ranks:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._batches = Gatherer(self._read, window=2, batch_rows=limits.READ_PLAYERS)

    async def read(self, query: RankQuery, players: list[bytes]) -> list[Standing | None]:
        return await self._batches.put(query, players, len(players))

    async def _read(
        self, query: RankQuery, calls: list[list[bytes]]
    ) -> list[list[Standing | None] | Exception]:
        map = await self._router.map()
        reading = Reading(self._router, map, query.definition, query.board, query.min_cut)
        players = list(itertools.chain(*calls))
        found = await reading.look_up(players, with_data=query.with_data)
        standings = await _standings(reading, players, found, query.ties, query.with_data)
        outcomes: list[list[Standing | None] | Exception] = []
        start = 0
        for call in calls:
            end = start + len(call)
            # A partition that is down fails only the calls that need it.
            errors = (found.errors.get(index) for index in range(start, end) if found.errors)
            error = next(filter(None, errors), None) if found.errors else None
            outcomes.append(error or standings[start:end])
            start = end
        return outcomes


def encode_players(players: Iterable[str]) -> list[bytes]:
    if isinstance(players, str | bytes) or not isinstance(players, Iterable):
        raise InvalidArgument(f"players must be a list of player ids, not {quoted(players)}")
    return [encode_text(player, "a player id") for player in players]


async def read_friends(reading: Reading, players: list[bytes], ties: Ties, with_data: bool) -> Page:
    found = await reading.look_up(players, with_data=with_data)
    for error in found.errors.values():
        raise error
    standings = await _standings(reading, players, found, ties, with_data)
    ranked = sorted(zip(found.marks, players, standings, strict=True), key=lambda row: row[:2])
    entries: list[FriendEntry] = []
    for s in (standing for _, _, standing in ranked if standing):
        last = entries[-1] if entries and ties == "shared" else None
        tied = last and (last.score, last.subscores) == (s.score, s.subscores)
        rank = last.rank if last and tied else len(entries) + 1
        entries.append(FriendEntry(rank, s.player, s.score, s.subscores, s.at, s.data, s.rank))
    return Page(entries, len(entries), reading.exact, reading.cut.token)


async def _standings(
    reading: Reading, players: Sequence[bytes], found: Found, ties: Ties, with_data: bool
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
    tally = await reading.count(probes)
    ranks = tally.before + 1
    standings = map(
        Standing,
        ranks.tolist(),
        map(bytes.decode, present),
        *reading.marks.decode(b"".join(marks)),
        itertools.compress(found.data, found.marks) if with_data else itertools.repeat(None),
        # A band that could not reach the cut may not have counted her yet.
        itertools.repeat(max(tally.total, int(ranks.max()))),
        itertools.repeat(reading.exact),
        itertools.repeat(reading.cut.token),
    )
    return [next(standings) if mark else None for mark in found.marks]
