"""Levels: the keys that one change adds to a set and removes from it.

NumPy takes microseconds to set up a call, which a batch repays and a single submit does not. So a
level of few keys is two Python lists, and a larger one is runs. Both answer the same questions.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from rankband.transport import Keys, pack_keys, to_keys, unpack_keys
from rankband_node.storage.sorted_set.runs import Run, runs_of, sort_together, width_class
from rankband_protos.internal import record_pb2 as pb

FEW_KEYS = 128
_KEPT_BOUNDS = 64

Sides = tuple[list[bytes], list[bytes]]  # The added keys, and the removed.


class Level:
    """A level of runs. The methods that make a level give a `ListLevel` where that is cheaper."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self.runs = sorted(runs, key=lambda run: run.removed)  # The added come first.
        self.size = sum(len(run.keys) for run in self.runs)
        self.growth = self.size - 2 * sum(len(run.keys) for run in self.runs if run.removed)
        self._bounds: dict[bytes, int] = {}

    def __len__(self) -> int:
        return self.size

    @property
    def nbytes(self) -> int:
        return sum(run.keys.nbytes for run in self.runs)

    @staticmethod
    def of(
        added: Sequence[bytes] = (), removed: Sequence[bytes] = (), *, replaced: bool = False
    ) -> "Level":
        if len(added) + len(removed) <= FEW_KEYS:
            return ListLevel(sorted(added), sorted(removed))
        runs = _runs_of_sides(added, removed)
        for run in runs:
            run.replaced = replaced and run.removed
        return Level(runs)

    @staticmethod
    def joined(levels: Sequence["Level"]) -> "Level":
        """Small levels as one, to be searched in fewer calls. Not for use with `View.find`."""
        if len(levels) == 1:
            return levels[0]
        sides: Sides = [], []
        groups: dict[tuple[bool, int], list[Keys]] = {}
        for level in levels:
            if isinstance(level, ListLevel):
                sides[0].extend(level.added)
                sides[1].extend(level.removed)
            else:
                for run in level.runs:
                    groups.setdefault((run.removed, run.width_class), []).append(run.keys)
        listed = Level.of(*sides)
        if not groups:
            return listed
        for run in listed.runs:
            groups.setdefault((run.removed, run.width_class), []).append(run.keys)
        return Level(Run(sort_together(keys), removed) for (removed, _), keys in groups.items())

    @staticmethod
    def unpack(runs: Sequence[pb.Run]) -> "Level":
        sides: Sides = [], []
        room = FEW_KEYS
        for run in runs:
            keys, side = unpack_keys(run.keys), sides[run.removed]
            if (room := room - len(keys)) < 0:
                return Level(Run(unpack_keys(run.keys), run.removed) for run in runs)
            side += keys.tolist()
            if len(side) > len(keys):
                side.sort()
        return ListLevel(*sides)

    def pack(self) -> list[pb.Run]:
        return [pb.Run(removed=run.removed, keys=pack_keys(run.keys)) for run in self.runs]

    def columns(self) -> Sequence[Keys | list[bytes]]:
        """Its keys, as it holds them."""
        return [run.keys for run in self.runs]

    def sides(self) -> Sides:
        sides: Sides = [], []
        for run in self.runs:
            sides[run.removed].extend(run.keys.tolist())
            sides[run.removed].sort()
        return sides

    def inverted(self) -> "Level":
        """The level that undoes this one."""
        return Level(Run(run.keys, not run.removed) for run in self.runs)

    def clipped(self, start: bytes, end: bytes) -> "Level":
        start, end = start.rstrip(b"\0"), end.rstrip(b"\0")
        parts = ((run.keys[run.place(start) : run.place(end)], run.removed) for run in self.runs)
        return Level(Run(keys, removed) for keys, removed in parts if len(keys))

    def split(self, bounds: Sequence[bytes]) -> dict[int, "Level"]:
        """The parts that are not empty, each under the number of sorted bounds up to its keys."""
        parts: dict[int, list[Run]] = {}
        probes = to_keys(bounds)
        for run in self.runs:
            edges = np.concatenate([[0], run.below(probes), [len(run.keys)]])
            for number in np.flatnonzero(np.diff(edges)).tolist():
                keys = run.keys[edges[number] : edges[number + 1]]
                parts.setdefault(number, []).append(Run(keys, run.removed))
        return {number: Level(runs) for number, runs in parts.items()}

    def rekeyed(self, rekey: Callable[[Keys], Keys]) -> "Level":
        """The same change with other keys. `rekey` returns a new array, and may drop keys."""
        return Level(new for run in self.runs for new in runs_of(rekey(run.keys), run.removed))

    def mapped(self, one: Callable[[bytes], bytes], many: Callable[[Keys], Keys]) -> "Level":
        """Like `rekeyed`, given the same function for one key and for an array."""
        return self.rekeyed(many)

    def below(self, probe: bytes) -> int:
        """What the level adds to the count of keys below a probe."""
        count = 0
        for run in self.runs:
            count += -run.place(probe) if run.removed else run.place(probe)
        return count

    def below_bound(self, probe: bytes) -> int:
        """`below`, remembered. No bound holds a player's id, so none outlives an erasure here."""
        if (count := self._bounds.get(probe)) is None:
            if len(self._bounds) >= _KEPT_BOUNDS:
                self._bounds.clear()
            count = self._bounds[probe] = self.below(probe)
        return count

    def decide(self, prefixes: list[bytes], found: dict[bytes, bytes]) -> list[bytes]:
        """Notes the added key that starts with each prefix. Returns those that no key here has."""
        if len(prefixes) == 1:
            return self._decide_one(prefixes, found)
        for run in self.runs:
            if run.replaced or not prefixes:
                continue
            keys, missed = run.keys, []
            places = keys.searchsorted(np.array(prefixes, keys.dtype))
            for prefix, key in zip(prefixes, keys.take(places, mode="clip").tolist(), strict=True):
                if not key.startswith(prefix):
                    missed.append(prefix)
                elif not run.removed:
                    found[prefix] = key
            prefixes = missed
        return prefixes

    def _decide_one(self, prefixes: list[bytes], found: dict[bytes, bytes]) -> list[bytes]:
        prefix = prefixes[0]
        for run in self.runs:
            if not run.replaced and len(prefix) <= (keys := run.keys).itemsize:
                place = keys.searchsorted(prefix)
                if place < len(keys) and (key := keys.item(place)).startswith(prefix):
                    if not run.removed:
                        found[prefix] = key
                    return []
        return prefixes

    def gather(self, sides: Sides, start: bytes, end: bytes, reach: int) -> list[bytes]:
        """Adds up to `reach` keys of a range from each run: the last ones, if it is negative.

        Returns the key at which each run was cut short.
        """
        limits = []
        for run in self.runs:
            first, last = run.place(start), run.place(end)
            if first < last:
                keys = run.keys[_reaching(first, last, reach)].tolist()
                sides[run.removed].extend(keys)
                if len(keys) < last - first:
                    limits.append(keys[-1 if reach > 0 else 0])
        return limits


class ListLevel(Level):
    """A level of two sorted lists, which nobody may change."""

    def __init__(self, added: list[bytes], removed: list[bytes]) -> None:
        self.added = added
        self.removed = removed
        self.size = len(added) + len(removed)
        self.growth = len(added) - len(removed)

    @cached_property
    def runs(self) -> list[Run]:  # type: ignore[override]
        return _runs_of_sides(self.added, self.removed)

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.added)) + sum(map(len, self.removed))

    def pack(self) -> list[pb.Run]:
        runs = []
        for removed, keys in ((False, self.added), (True, self.removed)):
            if keys:
                lengths = set(map(len, keys))
                if len(lengths) > 1 and width_class(min(lengths)) != width_class(max(lengths)):
                    return super().pack()
                runs.append(run := pb.Run(removed=removed))
                column, width = run.keys, max(lengths)
                padded = map(bytes.ljust, keys, repeat(width), repeat(b"\0"))
                column.width, column.packed = width, b"".join(padded)
        return runs

    def columns(self) -> Sequence[Keys | list[bytes]]:
        return self.added, self.removed

    def sides(self) -> Sides:
        return self.added, self.removed

    def inverted(self) -> Level:
        return ListLevel(self.removed, self.added)

    def clipped(self, start: bytes, end: bytes) -> Level:
        added = self.added
        removed = self.removed
        start = start.rstrip(b"\0")
        end = end.rstrip(b"\0")
        return ListLevel(
            added[bisect_left(added, start) : bisect_left(added, end)],
            removed[bisect_left(removed, start) : bisect_left(removed, end)],
        )

    def split(self, bounds: Sequence[bytes]) -> dict[int, Level]:
        parts: dict[int, Sides] = {}
        for removed, keys in enumerate((self.added, self.removed)):
            for key in keys:
                parts.setdefault(bisect_right(bounds, key), ([], []))[removed].append(key)
        return {number: ListLevel(*sides) for number, sides in parts.items()}

    def mapped(self, one: Callable[[bytes], bytes], many: Callable[[Keys], Keys]) -> Level:
        return ListLevel(sorted(map(one, self.added)), sorted(map(one, self.removed)))

    def below(self, probe: bytes) -> int:
        return bisect_left(self.added, probe) - bisect_left(self.removed, probe)

    below_bound = below

    def decide(self, prefixes: list[bytes], found: dict[bytes, bytes]) -> list[bytes]:
        added, removed, missed = self.added, self.removed, []
        for prefix in prefixes:
            if (at := bisect_left(added, prefix)) < len(added) and added[at].startswith(prefix):
                found[prefix] = added[at]
            elif (at := bisect_left(removed, prefix)) == len(removed) or not removed[at].startswith(
                prefix
            ):
                missed.append(prefix)
        return missed

    def gather(self, sides: Sides, start: bytes, end: bytes, reach: int) -> list[bytes]:
        limits = []
        for side, own in zip(sides, (self.added, self.removed), strict=True):
            first, last = bisect_left(own, start), bisect_left(own, end)
            side.extend(keys := own[_reaching(first, last, reach)])
            if len(keys) < last - first:
                limits.append(keys[-1 if reach > 0 else 0])
        return limits


EMPTY = ListLevel([], [])


def _reaching(first: int, last: int, reach: int) -> slice:
    return (
        slice(first, min(last, first + reach))
        if reach > 0
        else slice(max(first, last + reach), last)
    )


def _runs_of_sides(added: Sequence[bytes], removed: Sequence[bytes]) -> list[Run]:
    sides = ((added, False), (removed, True))
    return [run for keys, side in sides if keys for run in runs_of(to_keys(keys), side)]
