"""A band's place in the feeds, and the recent changes that let it answer at an earlier cut."""

from collections import deque
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from rankband.errors import CutTooOld
from rankband_node.sorted_set import Level, View

_JOINED_KEYS = 128  # It costs less to search a larger change by itself than to sort it in.


class _Applied(NamedTuple):
    position: int
    at: float
    keys: Level


class Undo:
    def __init__(self, positions: Sequence[int]) -> None:
        self.positions = list(positions)  # The band holds every change up to these, and no other.
        self._floors = list(positions)  # Every change after these can be undone.
        self._applied: list[deque[_Applied]] = [deque() for _ in positions]

    def note(self, partition: int, position: int, keys: Level, at: float) -> None:
        self._applied[partition].append(_Applied(position, at, keys))

    def trim(self, before: float) -> None:
        for partition, applied in enumerate(self._applied):
            while applied and applied[0].at < before:
                self._floors[partition] = applied.popleft().position

    def short_of(self, cut: Sequence[int]) -> set[int]:
        """The partitions in which the band has not reached the cut."""
        pairs = enumerate(zip(self.positions, cut, strict=True))
        return {partition for partition, (own, wanted) in pairs if own < wanted}

    def nearest(self, cut: Sequence[int], fixed: Collection[int]) -> list[int]:
        """The cut to answer at: as asked where that is fixed and reached, else the band's."""
        pairs = enumerate(zip(self.positions, cut, strict=True))
        return [
            min(own, wanted) if partition in fixed else own for partition, (own, wanted) in pairs
        ]

    def rewind(self, view: View, cut: Sequence[int]) -> View:
        """The band as it was at `cut`, given its present `view`."""
        later: list[Level] = []
        for position, floor, applied in zip(cut, self._floors, self._applied, strict=True):
            if position < floor:
                raise CutTooOld("the read took longer than the undo period")
            later += _after(applied, position)
        if not later:
            return view
        small = [level for level in later if len(level) < _JOINED_KEYS]
        large = [level for level in later if len(level) >= _JOINED_KEYS]
        return view.without([*large, Level.joined(small)] if small else large)


def _after(applied: deque[_Applied], position: int) -> list[Level]:
    return [change.keys for change in takewhile(lambda c: c.position > position, reversed(applied))]
