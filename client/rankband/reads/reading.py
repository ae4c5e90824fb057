"""The one read path: an attempt to read one board at one cut.

`cut_protocol` decides the positions, and this module makes the calls. If any call fails, the whole
reading is dropped and the caller starts another.
"""

import itertools
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from rankband.concurrency.batching import settle_eagerly, unwrap
from rankband.errors import Busy
from rankband.model.checks import SEPARATOR, check_choice
from rankband.model.cut import Cut
from rankband.model.keys import marks_of
from rankband.model.map import Band, Map
from rankband.reads.cut_protocol import CutProtocol, Probes
from rankband.reads.profiles import fetch_profiles
from rankband.reads.target import Target
from rankband.transport.messages import reference, split_packed
from rankband.transport.replicas import Cover, is_good
from rankband.transport.router import Router
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods

_NEWEST = pb.CountRequest.REST_NEWEST
_SETTLED = pb.CountRequest.REST_SETTLED
_FIXED = pb.CountRequest.REST_FIXED
_PROPOSED = pb.CountRequest.REST_PROPOSED


class ReadOptions(NamedTuple):
    """What a caller chooses for a read. Calls that agree on it can share one reading."""

    shared_ties: bool = False
    with_data: bool = False
    min_cut: Cut | None = None
    dense: bool = False  # Such ranks are found as shared ones, and then replaced.
    with_profile: bool = False

    @classmethod
    def of(
        cls,
        ties: object,
        min_cut: object = None,
        with_data: object = False,
        with_profile: object = False,
    ) -> Self:
        """Checks the arguments that all reads share."""
        check_choice("ties", ties, ("ordinal", "shared", "dense"))
        cut = None if min_cut is None else Cut.parse(min_cut)
        return cls(ties != "ordinal", bool(with_data), cut, ties == "dense", bool(with_profile))


PLAIN = ReadOptions()


class Walk(NamedTuple):
    """Asks for the first `take` keys from `start` to before `end`, or for the last."""

    start: bytes
    end: bytes
    take: int
    backward: bool = False
    skip: int = 0  # Keys to pass over first. Each band skips, so keep such a walk within one.
    every: int = 0  # Take bounds with about this many keys between them, instead.
    one_per_board: bool = False  # Take only the first key of each board in each band.
    distinct: int = 0  # Take the distinct prefixes of this many bytes, instead.


@dataclass(slots=True)
class Tally:
    """The bands' answers, added up."""

    before: list[int]  # For each probe, how many of the board's entries come before it.
    total: int
    walked: list[list[bytes]]  # For each walk, its keys in rank order.


@dataclass(slots=True)
class Found:
    """Players' entries in the ledger, in the order asked."""

    marks: list[bytes]  # Empty for a player with no entry.
    data: list[bytes]
    errors: dict[int, Exception]  # For the players whose partition did not answer.

    def complete(self) -> Self:
        """For a read that needs every player. Raises the first error."""
        for error in self.errors.values():
            raise error
        return self


class Counted(NamedTuple):
    """One Count of all the board's bands."""

    cover: Cover
    view: str
    replies: list[pb.CountReply]  # From each node of the cover.
    cut: Sequence[int]
    exact: bool
    cut_off: bool


class Reading:
    def __init__(
        self, router: Router, map: Map, target: Target, options: ReadOptions, view: str = ""
    ) -> None:
        """With a `view`, the bands keep their runs, so the reading can outlive the undo period."""
        self._router = router
        self._view = view
        self._attempts = 0
        self._last: Counted | None = None
        self.map, self.target, self.options = map, target, options
        self.definition, self.span, self.board = target.definition, target.span, target.board
        self.marks = marks_of(self.definition)
        self.end = target.end
        self.bands = self._find_bands()
        floor, timeline = router.known.including(options.min_cut), self.definition.timeline
        if self.span.end_us <= timeline.final_us:
            floor = floor.raised(timeline.final_cut)
        self.protocol = CutProtocol(floor)

    def _find_bands(self) -> Sequence[Band]:
        return self.map.bands_between(self.board, self.end)

    def _group(self, players: Sequence[bytes]) -> dict[int, Sequence[int]]:
        return self.map.by_partition(players)

    async def look_up(self, players: Sequence[bytes]) -> Found:
        """Reads each partition once. Those that the cut has not fixed yet, it fixes."""
        groups = self._group(players)
        lookups = [
            self._look_up(partition, [players[index] for index in indexes])
            for partition, indexes in groups.items()
        ]
        found = Found([b""] * len(players), [b""] * len(players), {})
        for indexes, reply in zip(groups.values(), await settle_eagerly(lookups), strict=True):
            if isinstance(reply, Exception):
                found.errors.update(dict.fromkeys(indexes, reply))
                continue
            marks = split_packed(reply.marks, self.marks.mark_bytes)
            for index, mark in zip(indexes, marks, strict=True):
                if mark[-1]:
                    found.marks[index] = mark
            for index, data in zip(indexes, reply.data, strict=False):
                found.data[index] = data
        return found

    async def look_up_boards(self, player: bytes) -> tuple[list[bytes], list[bytes]]:
        """For a reading of a whole period: the player's key on each board, and its data."""
        (partition,) = self._group([player])
        reply = await self._look_up(partition, [player], every_board=True)
        return list(reply.keys), list(reply.data)

    async def _look_up(
        self, partition: int, players: list[bytes], every_board: bool = False
    ) -> pb.LookupReply:
        position, is_fixed = self.protocol.lookup_at(partition)
        request = pb.LookupRequest(
            definition=reference(self.definition),
            partition=partition,
            position=position,
            fixed=is_fixed,
            board=self.board,
            players=SEPARATOR.join(players),
            with_data=self.options.with_data,
            every_board=every_board,
        )
        return await self._ask_ledger(request)

    async def _ask_ledger(self, request: pb.LookupRequest) -> pb.LookupReply:
        partition = request.partition
        reply = await self._router.call_primary(self.map, partition, methods.LOOKUP, request)
        self._saw_lookup(partition, reply.position, reply.time_us)
        return reply

    def _saw_lookup(self, partition: int, position: int, time_us: int) -> None:
        self._router.saw_position(self.map, partition, position)
        self._router.saw_time(time_us)
        self.protocol.looked_up(partition, position)

    async def profiles(self, players: Sequence[bytes]) -> list[bytes]:
        """The current ones, whatever the cut or period is. Empty unless the read wants them."""
        if not self.options.with_profile:
            return []
        return await fetch_profiles(self._router, players, self.options.min_cut)

    async def count(self, probes: Iterable[bytes] = (), walks: Sequence[Walk] = ()) -> Tally:
        """Sends Count to every band of the board. A probe goes only to the band it falls in."""
        wanted = Probes(self.bands, [*probes, self.board, self.end])
        counted = self._last = await self._ask_bands(wanted.shares, walks)
        self.protocol.counted(counted.cut, counted.replies)
        before = wanted.add_up(
            (indexes, reply.sizes, reply.counts[:])
            for indexes, reply in zip(counted.cover.values(), counted.replies, strict=True)
        )
        total, first = before.pop(), before.pop()
        if first:
            before = [count - first for count in before]
        walked = [_joined(counted.replies, number, walk) for number, walk in enumerate(walks)]
        return Tally(before, total - first, walked)

    async def _ask_bands(self, shares: list[list[bytes]], walks: Sequence[Walk]) -> Counted:
        router, protocol, retained = self._router, self.protocol, self._last if self._view else None

        async def ask(cover: Cover, awaited: set[str]) -> Counted:
            # Attempts may reach one node at different cuts, so each has a view of its own.
            self._attempts += 1
            view = retained.view if retained else self._view and f"{self._view}-{self._attempts}"

            async def ask_node(node: str, cut: Sequence[int], rest: int) -> pb.CountReply:
                request = self._request(cover[node], shares, walks, cut, rest)
                if view:
                    request.view, request.retained = view, bool(retained)
                reply = await router.call_node(self.map, node, methods.COUNT, request)
                router.saw_time(reply.time_us)
                if reply.settled:
                    router.saw_settled(self.map, reply.settled)
                if is_good(reply):
                    awaited.discard(node)
                else:  # The bands may have better replicas by now.
                    router.doubt_map()
                return reply

            nodes, cut, replies = list(cover), protocol.count_at(), []
            is_free = len(nodes) == 1 or nodes[0] == router.replicas.own_node
            if protocol.needs_lead(is_free=is_free, is_fresh=router.knowledge_is_fresh):
                awaited.difference_update(nodes[1:])
                replies.append(await ask_node(nodes[0], cut, _SETTLED if nodes[1:] else _NEWEST))
                cut, nodes = protocol.after_lead(cut, replies[0]), nodes[1:]
                awaited.update(nodes)
            if nodes:
                rest = _FIXED if replies or protocol.is_decided else _PROPOSED
                replies += unwrap(await settle_eagerly([ask_node(n, cut, rest) for n in nodes]))
            exact, cut_off = all(r.exact for r in replies), any(r.cut_off for r in replies)
            return Counted(cover, view, replies, cut, exact, cut_off)

        if retained:
            return await ask(retained.cover, set())
        counted = await router.replicas.ask(self.map, self.bands, ask)
        if counted.exact:  # An inexact cut may hold a caller's positions that no log has reached.
            router.saw_cut(self.map, counted.cut)
        return counted

    def _request(
        self,
        indexes: Sequence[int],
        shares: list[list[bytes]],
        walks: Sequence[Walk],
        cut: Sequence[int],
        rest: int,
    ) -> pb.CountRequest:
        own = [shares[index] for index in indexes]
        request = pb.CountRequest(
            definition=reference(self.definition),
            bands=[self.bands[index].id for index in indexes],
            cut=cut,
            fixed=() if rest in (_FIXED, _PROPOSED) else self.protocol.fixed,
            rest=rest,  # type: ignore[arg-type]
            probes=own[0] if len(own) == 1 else itertools.chain(*own),
            shares=map(len, own),
        )
        for start, end, take, backward, skip, every, one_per_board, distinct in walks:
            request.walks.add(
                start=start,
                end=end,
                take=take,
                backward=backward,
                skip=skip,
                every=every,
                one_per_board=one_per_board,
                distinct=distinct,
            )
        return request

    def ranges(self) -> list[tuple[bytes, bytes]]:
        """The part of the board that each band holds."""
        return [(max(band.start, self.board), min(band.end, self.end)) for band in self.bands]

    async def key_at(self, index: int) -> bytes:
        """The key that has `index` entries before it, or the end of the board."""
        ranges = self.ranges()
        home, skip = 0, index
        if len(ranges) > 1:
            before = (await self.count(start for start, _ in ranges)).before
            home = bisect_right(before, index) - 1
            skip = max(0, index - before[home])
        (keys,) = (await self.count(walks=[Walk(*ranges[home], take=1, skip=skip)])).walked
        return keys[0] if keys else self.end


def _joined(replies: Sequence[pb.CountReply], number: int, walk: Walk) -> list[bytes]:
    keys = replies[0].walked[number].keys[:]
    if len(replies) > 1:
        keys = sorted(itertools.chain(keys, *(r.walked[number].keys for r in replies[1:])))
    if walk.distinct:  # A boundary between two bands may lie inside a tie.
        keys = list(dict.fromkeys(keys))
    return keys[max(0, len(keys) - walk.take) :] if walk.backward else keys[: walk.take]


def require_exact(answer: CutProtocol | pb.ReadReply) -> None:
    if not answer.exact:
        raise Busy("a band is behind the ledger, so the answer would not be exact")


async def start_reading(
    router: Router, target: Target, options: ReadOptions = PLAIN, view: str = ""
) -> Reading:
    kind = ArchiveReading if target.is_archived else Reading
    return kind(router, await router.map(), target, options, view)


class ArchiveReading(Reading):
    """Reads an archive. Any node answers for it as one partition and one band would."""

    def _find_bands(self) -> Sequence[Band]:
        return [Band(0, self.board, self.end, ())]

    def _group(self, players: Sequence[bytes]) -> dict[int, Sequence[int]]:
        return {0: range(len(players))} if players else {}

    async def _ask_ledger(self, request: pb.LookupRequest) -> pb.LookupReply:
        request.period, request.rewrites = self.span.prefix, self.definition.timeline.rewrites
        reply = await self._router.call_any(self.map, self._seed, methods.ARCHIVE_LOOKUP, request)
        self._router.saw_time(reply.time_us)
        return reply

    async def _ask_bands(self, shares: list[list[bytes]], walks: Sequence[Walk]) -> Counted:
        request = self._request([0], shares, walks, (), pb.CountRequest.REST_FIXED)
        request.period, request.rewrites = self.span.prefix, self.definition.timeline.rewrites
        request.retained = bool(self._view and self._last)  # But to no one node.
        reply = await self._router.call_any(self.map, self._seed, methods.ARCHIVE_COUNT, request)
        self._router.saw_time(reply.time_us)
        return Counted(
            {"": [0]}, "", [reply], self.protocol.cut.positions, exact=True, cut_off=False
        )

    @property
    def _seed(self) -> int:
        """One board's reads go to one node, which then has its row groups at hand."""
        return zlib.crc32(self.board)
