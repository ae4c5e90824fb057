"""The one read path: an attempt to read one board at one cut.

A reading first looks players up in the ledger, if it needs to, which fixes the positions of
their partitions. Its first Count fixes the rest. Everything after that is asked at the same cut.
If any step fails, the whole reading is dropped and the caller starts another.
"""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rankband.calls.gather import settle, unwrap
from rankband.calls.router import Router
from rankband.calls.target import Target
from rankband.checks import check_choice
from rankband.cut import Cut
from rankband.keys import Marks, after_prefix
from rankband.map import Band, Map
from rankband.text import SEPARATOR
from rankband.wire import methods
from rankband.wire.packing import Counts, Keys, pack_keys, split_packed, unpack_keys
from rankband_protos.internal import client_pb2 as pb


@dataclass(frozen=True, slots=True)
class Walk:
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

    before: Counts  # For each probe, how many of the board's entries come before it.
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
        self._answered: dict[int, str] = {}  # The node that last answered for each band.
        self.map = map
        self.definition, self.span, self.board = target.definition, target.span, target.board
        self.marks = Marks(self.definition)
        self.end = after_prefix(self.board)
        self.bands = self._find_bands()
        self.cut = router.known.including(min_cut)
        timeline = self.definition.timeline
        if self.span.end_us <= timeline.final_us:
            self.cut = self.cut.raised(timeline.final_cut)
        self.exact = True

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
        for indexes, reply in zip(groups.values(), await settle(lookups), strict=True):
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
            fixed=self.exact and partition in self._fixed,
            board=self.board,
            players=SEPARATOR.join(players),
            with_data=with_data,
            every_board=every_board,
        )
        reply = await self._ask_ledger(request)
        self._router.saw_time(reply.time_us)
        return reply

    async def _ask_ledger(self, request: pb.LookupRequest) -> pb.LookupReply:
        partition = request.partition
        reply = await self._router.call_primary(self.map, partition, methods.LOOKUP, request)
        self._router.saw_position(self.map, partition, reply.position)
        if partition not in self._fixed:
            self._fixed.add(partition)
            self.cut = self.cut.with_positions({partition: reply.position})
        return reply

    async def count(self, probes: Iterable[bytes] = (), walks: Sequence[Walk] = ()) -> Tally:
        """Sends Count to every band of the board. A probe goes only to the band it falls in."""
        bounds = np.array([*probes, self.board, self.end], np.bytes_)
        starts = np.array([band.start for band in self.bands[1:]], np.bytes_)
        homes = starts.searchsorted(bounds, "right")
        shares = [np.flatnonzero(homes == index) for index in range(len(self.bands))]
        replies = await self._ask_bands([bounds[share] for share in shares], walks)

        before = np.empty(len(bounds), np.int64)
        in_earlier_bands = 0
        for share, reply in zip(shares, replies, strict=True):
            before[share] = np.frombuffer(reply.counts, "<i8") + in_earlier_bands
            in_earlier_bands += reply.size
        before -= before[-2]
        walked = []
        for index, walk in enumerate(walks):
            keys = [key for reply in replies for key in unpack_keys(reply.walked[index]).tolist()]
            walked.append(
                keys[max(0, len(keys) - walk.take) :] if walk.backward else keys[: walk.take]
            )
        return Tally(before[:-2], int(before[-1]), walked)

    async def _ask_bands(self, probes: list[Keys], walks: Sequence[Walk]) -> list[pb.CountReply]:
        shares = list(zip(self.bands, probes, strict=True))
        everything = range(len(self.cut.positions))
        lead, leading = random.randrange(len(shares)), []
        if len(self._fixed) < len(everything) and (
            len(shares) == 1 or not self._router.knowledge_is_fresh
        ):
            # One band supplies the positions that are still open. If it is far behind, the
            # others refuse that cut, and the next attempt is likely to choose another.
            leading = [await self._ask_band(*shares.pop(lead), walks)]
            self.cut = self.cut.raised(leading[0].cut)
        self._fixed.update(everything)
        replies = unwrap(await settle([self._ask_band(*share, walks) for share in shares]))
        return [*replies[:lead], *leading, *replies[lead:]]

    async def _ask_band(self, band: Band, probes: Keys, walks: Sequence[Walk]) -> pb.CountReply:
        request = pb.CountRequest(
            definition=methods.reference(self.definition),
            band=band.id,
            cut=self.cut.positions,
            fixed=self._fixed,
            probes=pack_keys(probes),
            walks=[
                pb.Walk(
                    start=w.start,
                    end=w.end,
                    take=w.take,
                    backward=w.backward,
                    skip=w.skip,
                    every=w.every,
                    one_per_board=w.one_per_board,
                )
                for w in walks
            ],
            pin=self._pin,
            pinned=bool(self._pin) and band.id in self._answered,
        )

        reply = await self._ask_replicas(band, request)
        self._router.saw_time(reply.time_us)
        return reply

    async def _ask_replicas(self, band: Band, request: pb.CountRequest) -> pb.CountReply:
        async def ask(node_id: str) -> pb.CountReply:
            return await self._router.call_node(self.map, node_id, methods.COUNT, request)

        nodes = [self._answered[band.id]] if request.pinned else band.nodes
        self._answered[band.id], reply = await self._router.replicas.ask(nodes, self.map.away, ask)
        if not request.pinned:
            self._router.saw_positions(self.map, reply.newest)
        if reply.cut_off or not reply.exact:  # The band may have better replicas by now.
            self._router.doubt_map()
        self.exact = self.exact and reply.exact
        return reply

    def ranges(self) -> list[tuple[bytes, bytes]]:
        """The part of the board that each band holds."""
        return [(max(band.start, self.board), min(band.end, self.end)) for band in self.bands]

    async def key_at(self, index: int) -> bytes:
        """The key that has `index` entries before it, or the end of the board."""
        ranges = self.ranges()
        home, skip = 0, index
        if len(ranges) > 1:
            before = (await self.count(start for start, _ in ranges)).before
            home = int(before.searchsorted(index, "right")) - 1
            skip = max(0, index - int(before[home]))
        (keys,) = (await self.count(walks=[Walk(*ranges[home], take=1, skip=skip)])).walked
        return keys[0] if keys else self.end


def checked_floor(ties: object, min_cut: object) -> Cut | None:
    """Checks the options that all reads share, and returns `min_cut` decoded."""
    check_choice("ties", ties, ("ordinal", "shared"))
    return None if min_cut is None else Cut.parse(min_cut)
