"""Pages, tops and counts: reads that are defined by places on the board."""

import itertools
import math
import operator
from collections.abc import AsyncIterator
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from itertools import starmap
from typing import NamedTuple, Self

from rankband.concurrency.batching import Gatherer
from rankband.errors import InvalidArgument
from rankband.model import cursors
from rankband.model.keys import after_key, after_prefix, marks_of
from rankband.model.scores import Score
from rankband.reads import handover
from rankband.reads.labels import dense_ranks, label
from rankband.reads.profiles import set_profiles
from rankband.reads.reading import Reading, ReadOptions, Walk, require_exact
from rankband.reads.target import Target
from rankband.results import Entry, Page
from rankband.transport.router import Router
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import ReadReply, ReadRequest

_TOKEN = "page token"
_ARGUMENTS = operator.attrgetter(*(field.name for field in fields(Entry) if not field.kw_only))


@dataclass(frozen=True)
class Place:
    """A point between two keys, within a range of the board. A page token is one of these.

    A token names a key and not a rank, so a player who moves does not shift the pages after it.
    """

    start: bytes
    anchor: bytes
    end: bytes

    @classmethod
    def first(cls, target: Target, min_score: object = None, max_score: object = None) -> Self:
        """The start of the range of these scores, both included."""
        board, marks = target.board, marks_of(target.definition)
        low = None if min_score is None else board + marks.score_prefix(min_score, "min_score")
        high = None if max_score is None else board + marks.score_prefix(max_score, "max_score")
        best, worst = (high, low) if target.definition.order == "high" else (low, high)
        start = best or board
        return cls(start, start, max(start, after_prefix(worst) if worst else target.end))

    def request(self, *, back: int = 0, forth: int = 0) -> ReadRequest:
        """For up to `back` entries before the place, and up to `forth` after it."""
        return ReadRequest(
            start=self.start, anchor=self.anchor, end=self.end, back=back, forth=forth
        )

    def within(self, other: Self) -> Self:
        start = max(self.start, other.start)
        end = max(start, min(self.end, other.end))
        return type(self)(start, min(max(self.anchor, start), end), end)

    def token(self, board: bytes) -> str:
        # The end of a board does not start with the board, so it is written as nothing.
        bounds = (self.start, self.anchor, self.end)
        parts = [board, *(b"+" + b[len(board) :] if b.startswith(board) else b"" for b in bounds)]
        return cursors.seal(_TOKEN, b"".join(len(part).to_bytes(2) + part for part in parts))

    @classmethod
    def parse(cls, token: object, board: bytes) -> Self:
        payload = cursors.unseal(_TOKEN, token)
        parts = []
        while payload:
            end = 2 + int.from_bytes(payload[:2])
            parts.append(payload[2:end])
            payload = payload[end:]
        if len(parts) != 4:
            raise cursors.malformed(_TOKEN, token)
        if parts[0] != board:
            raise InvalidArgument("the page token belongs to another board")
        return cls(*(board + part[1:] if part else after_prefix(board) for part in parts[1:]))


async def read_page(
    router: Router, target: Target, options: ReadOptions, request: ReadRequest
) -> Page:
    return page_of(router, target, options, request, await _read(router, target, options, request))


async def count_between(router: Router, target: Target, options: ReadOptions, place: Place) -> int:
    require_exact(reply := await _read(router, target, options, place.request()))
    start, _, end = reply.before
    return end - start


async def _read(
    router: Router, target: Target, options: ReadOptions, request: ReadRequest
) -> ReadReply:
    node = handover.primary_of(await router.map(), request.players) if request.players else None
    return await handover.read(router, target, options, methods.PAGE, request, node, find_page)


async def find_page(reading: Reading, request: ReadRequest) -> ReadReply:
    start, anchor, end = request.start, request.anchor, request.end
    if player := request.players:
        (mark,) = (await reading.look_up([player])).complete().marks
        if not mark:
            total = (await reading.count()).total
            return handover.reply_of(reading, total)
        anchor = reading.board + mark + player
    elif skip := request.skip:
        if start != reading.board:
            skip += (await reading.count([start])).before[0]
        anchor = min(await reading.key_at(skip), end)
    walks = [Walk(start, anchor, request.back, backward=True), Walk(anchor, end, request.forth)]
    tally = await reading.count([start, anchor, end], [walk for walk in walks if walk.take])
    keys = list(itertools.chain(*tally.walked))
    tally.before[1] -= len(tally.walked[0]) if request.back else 0
    first, board_end, marks = tally.before[1], len(reading.board), reading.marks
    if keys and first and reading.options.shared_ties:
        (first,) = (await reading.count([keys[0][: board_end + marks.points_bytes]])).before
    dense: list[int] = []
    if keys and reading.options.dense:
        dense = await dense_ranks(
            reading, reading.board, [keys[0][: board_end + marks.points_bytes]]
        )
    data: list[bytes] = []
    if keys and reading.options.with_data:
        players = [key[board_end + marks.mark_bytes :] for key in keys]
        data = (await reading.look_up(players)).complete().data
    reply = handover.reply_of(reading, tally.total)
    reply.MergeFrom(
        ReadReply(keys=keys, anchor=anchor, before=tally.before, ranks=[first + 1], data=data)
    )
    reply.dense_ranks.extend(dense)
    if reading.options.with_profile:
        start_of_player = board_end + marks.mark_bytes
        reply.profiles.extend(await reading.profiles([key[start_of_player:] for key in keys]))
    return reply


def page_of(
    router: Router, target: Target, options: ReadOptions, request: ReadRequest, reply: ReadReply
) -> Page:
    keys, (start, first, end) = reply.keys[:], reply.before or (0, 0, 0)
    entries = _entries(target, keys, first, options, reply) if keys else []
    places, dense = range(first + 1, first + 1 + len(keys)), []
    if reply.dense_ranks:
        steps = (one.rank != other.rank for one, other in itertools.pairwise(entries))
        dense = list(itertools.accumulate(steps, initial=reply.dense_ranks[0]))
    label(target.definition, target.board, entries, reply.total, places, dense)
    set_profiles(entries, reply.profiles[:])
    page = Page(entries, reply.total, reply.exact, handover.token_of(router, reply))
    if first > start:
        anchor = keys[0] if keys else reply.anchor
        page.previous = Place(request.start, anchor, request.end).token(target.board)
    if first + len(keys) < end:
        anchor = after_key(keys[-1]) if keys else reply.anchor
        page.next = Place(request.start, anchor, request.end).token(target.board)
    return page


async def scan(router: Router, reading: Reading, size: int, timeout: float) -> AsyncIterator[Page]:
    """The pages of a reading that the bands retain. `timeout` is for each."""
    options, place = reading.options, Place.first(reading.target)
    reading.options = options._replace(dense=False)  # Dense ranks run on from page to page.
    last_points, last_rank = b"", 0
    width = len(reading.board) + reading.marks.points_bytes

    async def attempt() -> Page:
        request = place.request(forth=size)
        reply = await find_page(reading, request)
        if options.dense and reply.keys:
            reply.dense_ranks.append(last_rank + (reply.keys[0][:width] != last_points))
        return page_of(router, reading.target, options, request, reply)

    while True:
        page = await router.retrying(timeout, attempt)
        following, last_rank = page.next, page[-1].rank if page else 0
        yield page
        if following is None:
            return
        place = Place.parse(following, reading.board)
        last_points = place.anchor[:width]


async def score_at(reading: Reading, percentile: float) -> Score | None:
    """The score of the last entry whose percentile is at least this."""
    total = (await reading.count()).total
    rank = min(total, math.floor(total + 1 - Fraction(str(percentile)) * total / 100))
    key = await reading.key_at(rank - 1) if total else b""
    require_exact(reading.protocol)
    scores, _, _ = reading.marks.decode(key[len(reading.board) :][: reading.marks.mark_bytes])
    return scores[0] if scores else None


def _entries(
    target: Target, keys: list[bytes], first: int, options: ReadOptions, reply: ReadReply
) -> list[Entry]:
    """Decodes neighbouring keys, of which the first has `first` entries before it."""
    marks, board_end = marks_of(target.definition), len(target.board)
    points_end, mark_end = board_end + marks.points_bytes, board_end + marks.mark_bytes
    ranks = [*reply.ranks, *range(first + 2, first + 1 + len(keys))]
    for index in range(1, len(keys)) if options.shared_ties else ():
        if keys[index][:points_end] == keys[index - 1][:points_end]:
            ranks[index] = ranks[index - 1]
    players = [key[mark_end:].decode() for key in keys]
    columns = marks.decode(b"".join([key[board_end:mark_end] for key in keys]))
    return list(map(Entry, ranks, players, *columns, reply.data[:] or itertools.repeat(None)))


class TopQuery(NamedTuple):
    target: Target
    size: int
    options: ReadOptions


class Tops:
    """Equal calls that are waiting share a reading. It starts after all of them: it is no cache."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._batches = Gatherer(self._read, window=2)

    async def read(self, query: TopQuery) -> Page:
        return await self._batches.call(query, None)

    async def _read(self, query: TopQuery, callers: list[None]) -> list[Page]:
        request = Place.first(query.target).request(forth=query.size)
        page = await read_page(self._router, query.target, query.options, request)
        rows = list(map(_ARGUMENTS, page.entries)) if len(callers) > 1 else []
        labelled = [
            (n, e) for n, e in enumerate(page if rows else ()) if e.tier or e.zone or e.profile
        ]
        pages = [page]
        for _ in callers[1:]:  # Each caller may change its own.
            pages.append(replace(page, entries=(entries := list(starmap(Entry, rows)))))
            for number, first in labelled:
                own = entries[number]
                own.tier, own.zone, own.profile = first.tier, first.zone, first.profile
        return pages
