"""Reading a sorted set. Every read is the sum of a search in each level.

A read of few keys asks the levels one by one. A larger one searches their runs with arrays.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from rankband.model.keys import after_key, after_prefix
from rankband.transport import Counts, Keys, to_keys
from rankband_node.storage.sorted_set.level import FEW_KEYS, Level, Sides
from rankband_node.storage.sorted_set.runs import (
    NO_KEYS,
    Run,
    cancel,
    first_prefixes,
    order_of,
    sort_together,
)

_FEW_PROBES = 8
_SAMPLES = 64
_WIDE_BYTES = 256
_SCAN_KEYS = 2**62
_BEYOND_BYTES = 2  # So many of 0xFF are above whatever follows a key's points.


class View:
    """A set as it was at one moment. Holding a view retains its runs."""

    def __init__(self, levels: Iterable[Level]) -> None:
        self.levels = tuple(levels)  # The oldest first.
        self.size = sum([level.growth for level in self.levels])

    @cached_property
    def runs(self) -> list[Run]:
        """The newest first. It makes arrays of the head, which a small read must not pay for."""
        return [run for level in reversed(self.levels) for run in level.runs]

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self.levels)

    def without(self, levels: Sequence[Level]) -> Self:
        """The set as it was before these, its newest changes, which are given oldest first."""
        undoing = [level.inverted() for level in reversed(levels) if level]
        return type(self)([*self.levels, *undoing]) if undoing else self

    def places(self, probes: Sequence[bytes]) -> list[int]:
        """How many keys are less than each probe."""
        if len(probes) > _FEW_PROBES:
            counts: list[int] = self.count_below(to_keys(probes)).tolist()
            return counts
        known = {probe: self.place(probe) for probe in dict.fromkeys(probes)}
        return [known[probe] for probe in probes]

    def place(self, probe: bytes) -> int:
        probe, count = probe.rstrip(b"\0"), 0  # As NumPy compares it.
        for level in self.levels:
            count += level.below(probe)
        return count

    def place_of_bound(self, bound: bytes) -> int:
        """`place`, for an end of a board, which is asked for again and again."""
        count = 0
        for level in self.levels:
            count += level.below_bound(bound)
        return count

    def count_below(self, probes: Keys) -> Counts:
        """`places` for an array. Costs a binary search in each run for each probe."""
        order = order_of(probes)  # Sorted probes share the processor's cache.
        in_order = probes[order]
        counts = np.zeros(len(probes), np.int64)
        for run in self.runs:
            counts += -run.below(in_order) if run.removed else run.below(in_order)
        counts[order] = counts.copy()
        return counts

    def find(self, prefixes: Sequence[bytes]) -> list[bytes]:
        """The key that starts with each prefix, or b"". For sets that never hold two such keys.

        The newest run that has the prefix decides, so a key that was just written is found soonest.
        """
        if len(prefixes) > FEW_KEYS // 2 and self.size:
            return self._find_many(prefixes)
        found: dict[bytes, bytes] = {}
        pending = list(prefixes)
        for level in reversed(self.levels if self.size else ()):
            if not (pending := level.decide(pending, found)):
                break
        return [found.get(prefix, b"") for prefix in prefixes]

    def _find_many(self, prefixes: Sequence[bytes]) -> list[bytes]:
        probes = to_keys(prefixes)
        pending = order_of(probes)
        probes = probes[pending]
        widest = max(run.keys.itemsize for run in self.runs)
        # A few long keys must not widen every probe and every answer.
        is_wide = widest > _WIDE_BYTES
        found = (
            np.full(len(probes), b"", object) if is_wide else np.zeros(len(probes), f"S{widest}")
        )
        for run in self.runs:
            if run.replaced:
                continue
            searched = run
            if is_wide and len(run.keys) < len(probes) and run.keys.itemsize > probes.itemsize:
                searched = Run(run.keys.astype(probes.dtype), run.removed)
            places = searched.search(probes.astype(searched.keys.dtype, copy=False))
            candidates = searched.keys.take(places, mode="clip")
            hit = np.strings.startswith(candidates, probes)
            if hits := np.count_nonzero(hit):
                if not run.removed:
                    found[pending[hit]] = (
                        candidates[hit] if searched is run else run.keys.take(places[hit])
                    )
                if hits == len(hit):
                    break
                pending, probes = pending[~hit], probes[~hit]
        keys: list[bytes] = found.tolist()
        return keys

    def keys(self, start: bytes, end: bytes, take: int, *, backward: bool = False) -> list[bytes]:
        """The first `take` keys from `start` to before `end`, or the last; in ascending order."""
        if take > FEW_KEYS:
            walked: list[bytes] = self.walk(start, end, take, backward=backward).tolist()
            return walked
        start, end, reach = start.rstrip(b"\0"), end.rstrip(b"\0"), take + 1
        found: list[bytes] = []
        while len(found) < take and start < end:
            if reach > 4 * FEW_KEYS:  # Many removed keys are in the way.
                keys, start = self.walk(start, end, take, backward=backward).tolist(), end
            else:
                keys, start, end = self._some_keys(start, end, -reach if backward else reach)
            found, reach = keys + found if backward else found + keys, 2 * reach
        return found[-take:] if backward else found[:take]

    def _some_keys(self, start: bytes, end: bytes, reach: int) -> tuple[list[bytes], bytes, bytes]:
        """The keys up to where some run has given `reach` of its own, and the range left."""
        sides: Sides = [], []
        limits = [key for level in self.levels for key in level.gather(sides, start, end, reach)]
        added, removed = sorted(sides[0]), sides[1]
        # A run may have more copies of the key at which it was cut short, so that one must wait.
        if not limits:
            start = end
        elif reach < 0:
            end = after_key(max(limits))
            del added[: bisect_left(added, end)]
        else:
            start = min(limits)
            del added[bisect_left(added, start) :]
        for key in removed:
            if (place := bisect_left(added, key)) < len(added) and added[place] == key:
                del added[place]
        return added, start, end

    def walk(self, start: bytes, end: bytes, take: int, *, backward: bool = False) -> Keys:
        """`keys`, as an array."""
        parts = []
        reach = take
        while take and start < end:
            keys, start, end = self._walk_part(start, end, reach, backward)
            parts.append(keys[max(0, len(keys) - take) :] if backward else keys[:take])
            take -= len(parts[-1])
            reach *= 2  # Removed keys are in the way.
        return np.concatenate(parts[::-1] if backward else parts) if parts else NO_KEYS

    def _walk_part(
        self, start: bytes, end: bytes, reach: int, backward: bool
    ) -> tuple[Keys, bytes, bytes]:
        """The keys up to where some run has given `reach` of its own, and the range left."""
        bounds = np.array([start, end])
        spans = [run.between(bounds) for run in self.runs]
        limits = [
            bytes(span[-reach if backward else reach - 1]) for span in spans if len(span) > reach
        ]
        if not limits:
            start = end
        elif backward:
            bounds, end = np.array([max(limits), end]), max(limits)
        else:
            bounds, start = np.array([start, after_key(min(limits))]), after_key(min(limits))
        sides: tuple[list[Keys], list[Keys]] = ([], [])
        for run, span in zip(self.runs, spans, strict=True):
            if len(span):
                sides[run.removed].append(run.between(bounds) if limits else span)
        return cancel(*map(sort_together, sides))[0], start, end

    def pieces(self, start: bytes, end: bytes, take: int) -> Iterator[Keys]:
        """All the keys of a range in order, `take` at a time."""
        while len(keys := self.walk(start, end, take)):
            yield keys
            start = after_key(bytes(keys[-1]))

    def slice(self, first: int, count: int) -> Level:
        """Some rows as they are, counting through all the runs. Slices add up to the set."""
        runs = []
        for run in self.runs:
            if len(rows := run.keys[max(0, first) : max(0, first + count)]):
                runs.append(Run(rows, run.removed))
            first -= len(run.keys)
        return Level(runs)

    def sample(self, start: bytes, end: bytes, take: int, every: int) -> Keys:
        """Up to `take` bounds, with about `every` keys between each and the next."""
        spans = [run.between(np.array([start, end])) for run in self.runs if not run.removed]
        step = max(every // (len(spans) or 1), sum(map(len, spans)) // (_SAMPLES * take + 1) + 1)
        samples = sort_together([span[::step] for span in spans])
        return samples[np.unique(self.count_below(samples) // every, return_index=True)[1]][:take]

    def distinct(self, start: bytes, end: bytes, take: int, width: int) -> list[bytes]:
        """The first `take` distinct prefixes of a range's keys, however many keys share each."""
        found: list[bytes] = []
        while len(found) < take and start < end:
            spans = (run.between(np.array([start, end])) for run in self.runs if not run.removed)
            firsts = [first_prefixes(span, width, take + 1) for span in spans if len(span)]
            known_to = min((bytes(each[-1]) for each in firsts if len(each) > take), default=end)
            prefixes = np.unique(np.concatenate([NO_KEYS, *firsts]))
            prefixes = prefixes[prefixes < known_to].astype(f"S{width}")
            # All the keys that have a prefix may have been removed, or lie outside the range.
            table = np.full((len(prefixes), width + _BEYOND_BYTES), 0xFF, np.uint8)
            table[:, :width] = prefixes.view(np.uint8).reshape(-1, width)
            after = self.count_below(table.view(f"S{table.shape[1]}").ravel())
            first, last = self.places([start, end])
            has_keys = np.minimum(after, last) > np.maximum(self.count_below(prefixes), first)
            found += [prefix.ljust(width, b"\0") for prefix in prefixes[has_keys].tolist()]
            start = known_to
        return found[:take]

    def starting_with(self, prefix: bytes) -> list[bytes]:
        keys: list[bytes] = self.walk(prefix, after_prefix(prefix), _SCAN_KEYS).tolist()
        return keys

    def skip(self, start: bytes, end: bytes, count: int) -> bytes:
        """A bound that has `count` keys between `start` and itself, or `end` if there are fewer.

        Each round counts below a sample of every run, which narrows the range 64-fold.
        """
        first, last = self.count_below(np.array([start, end])).tolist()
        if not count or first + count >= last:
            return end if count else start
        while True:
            bounds = np.array([start, end])
            spans = [run.between(bounds) for run in self.runs if not run.removed]
            spaced = (span[:: len(span) // _SAMPLES + 1] for span in spans)
            # A run may hold one key many times over. The key after it makes sure of progress.
            beyond = np.array([after_key(start), end])
            samples = sort_together(
                [*spaced, *(r.between(beyond)[:1] for r in self.runs if not r.removed)]
            )
            place = int(self.count_below(samples).searchsorted(first + count, "right"))
            start = bytes(samples[place - 1])
            if all(len(span) < _SAMPLES or span[0] == span[-1] for span in spans):
                return start
            end = bytes(samples[place]) if place < len(samples) else end
