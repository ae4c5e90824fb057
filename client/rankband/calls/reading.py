"""The one read path: an attempt to read one board at one cut.

A reading first looks players up in the ledger, if it needs to, which fixes the positions of
their partitions. Its first Count fixes the rest. Everything after that is asked at the same cut.
If any step fails, the whole reading is dropped and the caller starts another.
"""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from rankband.calls.gather import settle_eagerly, unwrap
from rankband.calls.replicas import Cover, is_good
from rankband.calls.router import Router
from rankband.calls.target import Target
from rankband.checks import check_choice
from rankband.cut import Cut
from rankband.errors import Busy
from rankband.keys import marks_of
from rankband.map import Band, Map
from rankband.text import SEPARATOR
from rankband.wire import methods
from rankband.wire.packing import split_packed
from rankband_protos.internal import client_pb2 as pb

_NEWEST, _SETTLED, _FIXED = (
    pb.CountRequest.REST_NEWEST,
    pb.CountRequest.REST_SETTLED,
    pb.CountRequest.REST_FIXED,
)


class Walk(NamedTuple):
    """Asks for the first `take` keys from `start` to before `end`, or for the last."""

    start: bytes
    end: bytes
    take: int
    backward: bool = False
    skip: int = 0  # Keys to pass over first. Each band skips, so keep such a walk within one.
    every: int = 0  # Take bounds with about this many keys between them, instead.
    one_per_board: bool = False  # Take only the first key of each board in each band.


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
    pin: str
    replies: list[pb.CountReply]  # From each node of the cover.
    cut: Sequence[int]
    exact: bool
    cut_off: bool


class Reading:
    def __init__(
        self,
        router: Router,
        map: Map,
        target: Target,
        min_cut: Cut | None,
        pin: str = "",
    ) -> None:
        """With a `pin`, the bands keep their runs, so the reading can outlive the undo period."""
        self._router = router
        self._pin = pin
        self._fixed: set[int] = set()  # The partitions whose position in `cut` is decided.
        self._is_decided = False  # After the first Count, every position is.
        self._pins = 0
        self._last: Counted | None = None
        self.map, self.target = map, target
        self.definition, self.span, self.board = target.definition, target.span, target.board
        self.marks = marks_of(self.definition)
        self.end = target.end
        self.bands = self._find_bands()
        self.cut = router.known.including(min_cut)
        timeline = self.definition.timeline
        if self.span.end_us <= timeline.final_us:
            self.cut = self.cut.raised(timeline.final_cut)
        self.exact = True
        self.cut_off = False  # Some replica that answered has a broken feed.

    def _find_bands(self) -> Sequence[Band]:
        return self.map.bands_between(self.board, self.end)

    def _group(self, players: Sequence[bytes]) -> dict[int, Sequence[int]]:
        return self.map.by_partition(players)

    async def look_up(self, players: Sequence[bytes], *, with_data: bool) -> Found:
        """Reads each partition once. Those that the cut has not fixed yet, it fixes."""
        groups = self._group(players)
        lookups = [
            self._look_up(partition, [players[index] for index in indexes], with_data)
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

    async def look_up_boards(
        self, player: bytes, *, with_data: bool
    ) -> tuple[list[bytes], list[bytes]]:
        """For a reading of a whole period: her key on each board, and its data."""
        (partition,) = self._group([player])
        reply = await self._look_up(partition, [player], with_data, every_board=True)
        return list(reply.keys), list(reply.data)

    async def _look_up(
        self, partition: int, players: list[bytes], with_data: bool, every_board: bool = False
    ) -> pb.LookupReply:
        request = pb.LookupRequest(
            definition=methods.reference(self.definition),
            partition=partition,
            position=self.cut.positions[partition],
            fixed=self.exact and self._is_fixed(partition),
            board=self.board,
            players=SEPARATOR.join(players),
            with_data=with_data,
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
        if not self._is_fixed(partition):
            self._fixed.add(partition)
            self.cut = self.cut.with_position(partition, position)

    def _is_fixed(self, partition: int) -> bool:
        return self._is_decided or partition in self._fixed

    async def count(self, probes: Iterable[bytes] = (), walks: Sequence[Walk] = ()) -> Tally:
        """Sends Count to every band of the board. A probe goes only to the band it falls in."""
        bounds = [*probes, self.board, self.end]
        shares: list[list[bytes]] = [bounds]
        if many := len(self.bands) > 1:
            starts, shares = [band.start for band in self.bands[1:]], [[] for _ in self.bands]
            homes = [bisect_right(starts, bound) for bound in bounds]
            for home, bound in zip(homes, bounds, strict=True):
                shares[home].append(bound)

        counted = self._last = await self._ask_bands(shares, walks)
        self._is_decided, self.cut = True, self.cut.raised(counted.cut)
        self.exact, self.cut_off = self.exact and counted.exact, self.cut_off or counted.cut_off
        before = _added_up(counted, shares, homes) if many else counted.replies[0].counts[:]
        total, first = before.pop(), before.pop()
        if first:
            before = [count - first for count in before]
        walked = [_joined(counted.replies, number, walk) for number, walk in enumerate(walks)]
        return Tally(before, total - first, walked)

    async def _ask_bands(self, shares: list[list[bytes]], walks: Sequence[Walk]) -> Counted:
        router, pinned = self._router, self._last if self._pin else None

        async def ask(cover: Cover, awaited: set[str]) -> Counted:
            # Attempts may reach one node at different cuts, so each has a pin of its own.
            self._pins += 1
            pin = pinned.pin if pinned else self._pin and f"{self._pin}-{self._pins}"

            async def ask_node(node: str, cut: Sequence[int], rest: int) -> pb.CountReply:
                request = self._request(cover[node], shares, walks, cut, rest)
                if pin:
                    request.pin, request.pinned = pin, bool(pinned)
                reply = await router.call_node(self.map, node, methods.COUNT, request)
                router.saw_time(reply.time_us)
                if reply.settled:
                    router.saw_settled(self.map, reply.settled)
                if is_good(reply):
                    awaited.discard(node)
                else:  # The bands may have better replicas by now.
                    router.doubt_map()
                return reply

            nodes, cut, replies = list(cover), self._reached(), []
            if self._needs_lead(nodes):
                # One node supplies the positions that are still open.
                awaited.difference_update(nodes[1:])
                replies.append(await ask_node(nodes[0], cut, _SETTLED if nodes[1:] else _NEWEST))
                lead, nodes = replies[0], nodes[1:]
                # If sound feeds have not brought the cut in time, the others need not wait too.
                cut = tuple(map(max, cut, lead.cut) if lead.cut_off else lead.cut)
                awaited.update(nodes)
            if nodes:
                replies += unwrap(await settle_eagerly([ask_node(n, cut, _FIXED) for n in nodes]))
            exact, cut_off = all(r.exact for r in replies), any(r.cut_off for r in replies)
            return Counted(cover, pin, replies, cut, exact, cut_off)

        if pinned:
            return await ask(pinned.cover, set())
        counted = await router.replicas.ask(self.map, self.bands, ask)
        if counted.exact:  # Or the cut may hold a caller's positions that no log has reached.
            router.saw_cut(self.map, counted.cut)
        return counted

    def _reached(self) -> tuple[int, ...]:
        """The cut to count at. A reading that has missed its own does not wait for it again."""
        if self.exact or not self._last:
            return self.cut.positions
        cuts = [reply.cut for reply in self._last.replies]
        return tuple(map(max, zip(*cuts, strict=True)))

    def _needs_lead(self, nodes: Sequence[str]) -> bool:
        if self._is_decided or len(self._fixed) == len(self.cut.positions):
            return False
        router = self._router
        is_free = len(nodes) == 1 or nodes[0] == router.replicas.own_node  # Of a round trip.
        return is_free or not router.knowledge_is_fresh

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
            definition=methods.reference(self.definition),
            bands=[self.bands[index].id for index in indexes],
            cut=cut,
            fixed=() if rest == _FIXED else self._fixed,
            rest=rest,  # type: ignore[arg-type]
            probes=own[0] if len(own) == 1 else itertools.chain(*own),
            shares=map(len, own),
        )
        for start, end, take, backward, skip, every, one_per_board in walks:
            request.walks.add(
                start=start,
                end=end,
                take=take,
                backward=backward,
                skip=skip,
                every=every,
                one_per_board=one_per_board,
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


def _added_up(counted: Counted, shares: list[list[bytes]], homes: list[int]) -> list[int]:
    """For each probe, the keys before it in its own band and all the keys of the earlier ones."""
    sizes, counts = [0] * len(shares), {}
    for indexes, reply in zip(counted.cover.values(), counted.replies, strict=True):
        own, start = reply.counts[:], 0
        for index, size in zip(indexes, reply.sizes, strict=True):
            sizes[index] = size
            if share := len(shares[index]):
                counts[index], start = iter(own[start : start + share]), start + share
    earlier = [0, *itertools.accumulate(sizes)]
    return [earlier[home] + next(counts[home]) for home in homes]


def _joined(replies: Sequence[pb.CountReply], number: int, walk: Walk) -> list[bytes]:
    keys = replies[0].walked[number].keys[:]
    if len(replies) > 1:
        keys = sorted(itertools.chain(keys, *(r.walked[number].keys for r in replies[1:])))
    return keys[max(0, len(keys) - walk.take) :] if walk.backward else keys[: walk.take]


def require_exact(answer: Reading | pb.ReadReply) -> None:
    if not answer.exact:
        raise Busy("a band is behind the ledger, so the answer would not be exact")


def checked_floor(ties: object, min_cut: object) -> Cut | None:
    """Checks the options that all reads share, and returns `min_cut` decoded."""
    check_choice("ties", ties, ("ordinal", "shared"))
    return None if min_cut is None else Cut.parse(min_cut)
