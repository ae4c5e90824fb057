"""Pages and counts: reads that are defined by places on the board."""

import itertools
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

from rankband import tokens
from rankband.calls.reading import Reading, Walk
from rankband.errors import Busy, InvalidArgument
from rankband.keys import after_key, after_prefix
from rankband.results import Entry, Page, Ties
from rankband.scores import Score

_TOKEN = "page token"


@dataclass(frozen=True)
class Place:
    """A point between two keys, within a range of the board. A page token is one of these.

    A token names a key and not a rank, so a player who moves does not shift the pages after it.
    """

    start: bytes
    anchor: bytes
    end: bytes

    @classmethod
    def first(cls, reading: Reading, min_score: object = None, max_score: object = None) -> Self:
        """The start of the range of these scores, both included."""
        bounds = [
            None if score is None else reading.board + reading.marks.score_prefix(score, what)
            for score, what in ((min_score, "min_score"), (max_score, "max_score"))
        ]
        best, worst = reversed(bounds) if reading.definition.order == "high" else bounds
        start = best or reading.board
        return cls(start, start, max(start, after_prefix(worst or reading.board)))

    def within(self, other: Self) -> Self:
        start = max(self.start, other.start)
        end = max(start, min(self.end, other.end))
        return type(self)(start, min(max(self.anchor, start), end), end)

    def token(self, board: bytes) -> str:
        # The end of a board does not start with the board, so it is written as nothing.
        bounds = (self.start, self.anchor, self.end)
        parts = [board, *(b"+" + b[len(board) :] if b.startswith(board) else b"" for b in bounds)]
        return tokens.seal(_TOKEN, b"".join(len(part).to_bytes(2) + part for part in parts))

    @classmethod
    def parse(cls, token: object, board: bytes) -> Self:
        payload = tokens.unseal(_TOKEN, token)
        parts = []
        while payload:
            end = 2 + int.from_bytes(payload[:2])
            parts.append(payload[2:end])
            payload = payload[end:]
        if len(parts) != 4:
            raise tokens.malformed(_TOKEN, token)
        if parts[0] != board:
            raise InvalidArgument("the page token belongs to another board")
        return cls(*(board + part[1:] if part else after_prefix(board) for part in parts[1:]))


async def skip_entries(reading: Reading, place: Place, count: int) -> Place:
    """The place that is `count` entries after the start of the range."""
    if not count:
        return place
    if place.start != reading.board:
        count += int((await reading.count([place.start])).before[0])
    return replace(place, anchor=min(await reading.key_at(count), place.end))


async def read_page(
    reading: Reading, place: Place, *, back: int, forth: int, ties: Ties, with_data: bool
) -> Page:
    """Up to `back` entries before the place, and up to `forth` after it."""
    walks = [
        Walk(place.start, place.anchor, back, backward=True),
        Walk(place.anchor, place.end, forth),
    ]
    tally = await reading.count([place.start, place.anchor, place.end], walks)
    start, anchor, end = tally.before.tolist()
    earlier, later = tally.walked
    keys, first = earlier + later, anchor - len(earlier)
    entries = await _entries(reading, keys, first, ties, with_data)
    reading.definition.tier_rules.name(entries, tally.total)
    page = Page(entries, tally.total, reading.exact, reading.cut.token)
    if first > start:
        page.previous = replace(place, anchor=keys[0] if keys else place.anchor).token(
            reading.board
        )
    if first + len(keys) < end:
        page.next = replace(place, anchor=after_key(keys[-1]) if keys else place.anchor).token(
            reading.board
        )
    return page


async def read_around(reading: Reading, player: bytes, k: int, ties: Ties, with_data: bool) -> Page:
    found = (await reading.look_up([player], with_data=False)).complete()
    if not found.marks[0]:
        tally = await reading.count()
        return Page([], tally.total, reading.exact, reading.cut.token)
    place = Place(reading.board, reading.board + found.marks[0] + player, reading.end)
    return await read_page(reading, place, back=k, forth=k + 1, ties=ties, with_data=with_data)


async def count_between(reading: Reading, start: bytes, end: bytes) -> int:
    before = (await reading.count([start, end])).before
    require_exact(reading)
    return int(before[1] - before[0])


async def score_at(reading: Reading, percentile: float) -> Score | None:
    """The score of the last entry whose percentile is at least this."""
    total = (await reading.count()).total
    rank = min(total, math.floor(total + 1 - Fraction(str(percentile)) * total / 100))
    key = await reading.key_at(rank - 1) if total else b""
    require_exact(reading)
    scores, _, _ = reading.marks.decode(key[len(reading.board) :][: reading.marks.mark_bytes])
    return scores[0] if scores else None


def require_exact(reading: Reading) -> None:
    if not reading.exact:
        raise Busy("a band is behind the ledger, so the answer would not be exact")


async def _entries(
    reading: Reading, keys: list[bytes], first: int, ties: Ties, with_data: bool
) -> list[Entry]:
    """Decodes neighbouring keys, of which the first has `first` entries before it."""
    if not keys:
        return []
    board_end = len(reading.board)
    points_end = board_end + reading.marks.points_bytes
    mark_end = board_end + reading.marks.mark_bytes
    players = [key[mark_end:] for key in keys]
    ranks = list(range(first + 1, first + 1 + len(keys)))
    if ties == "shared":
        if first:
            ranks[0] = int((await reading.count([keys[0][:points_end]])).before[0]) + 1
        for index in range(1, len(keys)):
            if keys[index][:points_end] == keys[index - 1][:points_end]:
                ranks[index] = ranks[index - 1]
    found = (await reading.look_up(players, with_data=True)).complete() if with_data else None
    columns = reading.marks.decode(b"".join([key[board_end:mark_end] for key in keys]))
    data = found.data if found else itertools.repeat(None)
    return list(map(Entry, ranks, map(bytes.decode, players), *columns, data))
