"""The cut protocol: the positions at which one read asks the ledger and the bands. No I/O.

A lookup fixes the position of its partition. The first Count fixes all the others, and everything
after that is asked at the same cut. So no player is counted twice or missed.
"""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from rankband.model.cut import Cut
from rankband.model.map import Band
from rankband.transport.replicas import Answer


class CutProtocol:
    __slots__ = ("_reached", "cut", "cut_off", "exact", "fixed", "is_decided")

    def __init__(self, floor: Cut) -> None:
        """No position of the read will be older than those of `floor`."""
        self.cut = floor
        self.fixed: set[int] = set()  # The partitions whose position a lookup has decided.
        self.is_decided = False  # After the first Count, every position is.
        self.exact = True  # Every band has answered at the cut.
        self.cut_off = False  # Some replica that answered has a broken feed.
        self._reached: tuple[int, ...] = ()  # By the bands of the last Count, if it was inexact.

    def lookup_at(self, partition: int) -> tuple[int, bool]:
        """The position for a lookup, and whether it must be exactly that one and no later."""
        is_fixed = self.is_decided or partition in self.fixed
        return self.cut.positions[partition], is_fixed and self.exact

    def looked_up(self, partition: int, position: int) -> None:
        if not (self.is_decided or partition in self.fixed):
            self.fixed.add(partition)
            self.cut = self.cut.with_position(partition, position)

    def count_at(self) -> tuple[int, ...]:
        """The positions for a Count. A read that has missed its cut does not wait for it again."""
        return self._reached or self.cut.positions

    def needs_lead(self, *, is_free: bool, is_fresh: bool) -> bool:
        """Whether one node, the lead, must answer first and so supply the open positions.

        `is_free` if that costs no extra round trip. `is_fresh` if the reader has just heard how
        far every band has been fed, so that its own positions will do.
        """
        is_open = not self.is_decided and len(self.fixed) < len(self.cut.positions)
        return is_open and (is_free or not is_fresh)

    @staticmethod
    def after_lead(asked: Sequence[int], lead: Answer) -> tuple[int, ...]:
        """The positions for the other nodes.

        If sound feeds have not brought the cut to the lead in time, the others need not wait too.
        """
        return tuple(map(max, asked, lead.cut) if lead.cut_off else lead.cut)

    def counted(self, cut: Iterable[int], answers: Sequence[Answer] = ()) -> None:
        """Notes a Count of all the board's bands at `cut`."""
        self.is_decided, self.cut = True, self.cut.raised(cut)
        for answer in answers:
            self.exact, self.cut_off = self.exact and answer.exact, self.cut_off or answer.cut_off
        if answers and not self.exact:
            self._reached = tuple(map(max, zip(*(each.cut for each in answers), strict=True)))


class Probes:
    """Keys whose places on a board are wanted, shared out among the bands that they fall in."""

    __slots__ = ("_homes", "shares")

    def __init__(self, bands: Sequence[Band], keys: list[bytes]) -> None:
        self.shares = [keys]  # For each band.
        if len(bands) > 1:
            starts, self.shares = [band.start for band in bands[1:]], [[] for _ in bands]
            self._homes = [bisect_right(starts, key) for key in keys]
            for home, key in zip(self._homes, keys, strict=True):
                self.shares[home].append(key)

    def add_up(
        self, answers: Iterable[tuple[Sequence[int], Sequence[int], list[int]]]
    ) -> list[int]:
        """For each key, those before it in its own band and all those of the earlier bands.

        Each node's answer has the indexes of its bands, their sizes, and its probes' counts.
        """
        sizes, counts = [0] * len(self.shares), {}
        for indexes, own_sizes, own_counts in answers:
            if len(self.shares) == 1:
                return own_counts
            start = 0
            for index, size in zip(indexes, own_sizes, strict=True):
                sizes[index] = size
                if share := len(self.shares[index]):
                    counts[index], start = iter(own_counts[start : start + share]), start + share
        earlier = [0, *itertools.accumulate(sizes)]
        return [earlier[home] + next(counts[home]) for home in self._homes]
