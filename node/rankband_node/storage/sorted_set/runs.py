"""Runs: sorted keys in a NumPy array that never changes."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rankband.transport import Counts, Keys, to_keys

# An array is as wide as its longest key. Keys of different classes never share a run, so one
# long id widens only the keys that are nearly as long.
_CLASS_WIDTHS = (48, 72, 108, 162, 243, 364, 546, 819, 1228, 1842, 2763)

NO_KEYS: Keys = np.array([], "S1")

_PYTHON_SORTS = 256  # Fewer keys than this faster than NumPy does.
_GUIDE_KEYS = 4_096  # Few enough to stay in the processor's cache.
_GUIDED_PROBES = 96  # For fewer, the calls cost more than the misses.
_DENSE_KEYS = 64  # Probes that are closer together than this share their misses.


@dataclass(eq=False, slots=True, weakref_slot=True)
class Run:
    keys: Keys  # Sorted, not empty, never changed.
    removed: bool  # These keys cancel equal keys in other runs.
    file: str = ""  # The file that holds the keys, once one does.
    # True if each removed key is known to give way to one that its level adds, of the same prefix.
    replaced: bool = False
    _guide: Keys | None = field(default=None, repr=False)

    @property
    def width_class(self) -> int:
        return width_class(self.keys.itemsize)

    def place(self, probe: bytes) -> int:
        """How many keys are less than one probe, which does not end in a zero byte."""
        keys = self.keys
        if len(probe) > keys.itemsize:  # NumPy would copy the whole run to widen it.
            return int(keys.searchsorted(probe[: keys.itemsize], "right"))
        return int(keys.searchsorted(probe))

    def below(self, probes: Keys) -> Counts:
        """How many keys are less than each probe."""
        # Given wider probes, NumPy would copy the whole run to widen it.
        fitted = probes.astype(self.keys.dtype, copy=False)
        counts = self.search(fitted)
        if probes.itemsize > self.keys.itemsize and (cut_short := fitted != probes).any():
            counts[cut_short] = self.keys.searchsorted(fitted[cut_short], "right")
        return counts

    def search(self, probes: Keys) -> Counts:
        """`searchsorted`, for probes as wide as the keys.

        That waits for one cache miss after another. So a batch first searches a small guide, and
        then halves the ranges of all its probes together, whose misses overlap.
        """
        keys, step = self.keys, 1 << (len(self.keys) // _GUIDE_KEYS).bit_length()
        if step < 16 or not _GUIDED_PROBES <= len(probes) < len(keys) // _DENSE_KEYS:
            return keys.searchsorted(probes)
        if self._guide is None:
            self._guide = keys[step - 1 :: step].copy()
        places = self._guide.searchsorted(probes) * step
        while step := step >> 1:
            places += (keys.take(places + (step - 1), mode="clip") < probes) * step
        return np.minimum(places, len(keys))

    def between(self, bounds: Keys) -> Keys:
        """The keys from the first bound to before the second, without copying."""
        start, end = self.below(bounds).tolist()
        return self.keys[start:end]


def width_class(key_bytes: int) -> int:
    return bisect_left(_CLASS_WIDTHS, key_bytes)


def runs_of(keys: Keys, removed: bool) -> list[Run]:
    """A run for each class of width among these keys."""
    if not len(keys):
        return []
    keys = keys.take(order_of(keys))
    if keys.itemsize <= _CLASS_WIDTHS[0]:
        return [Run(keys, removed)]
    lengths = np.strings.str_len(keys)
    classes = np.searchsorted(_CLASS_WIDTHS, lengths)
    members = (classes == each for each in np.flatnonzero(np.bincount(classes)))
    return [
        Run(keys[among].astype(f"S{lengths[among].max()}", copy=False), removed)
        for among in members
    ]


def _raw(keys: Keys) -> NDArray[np.void]:
    """NumPy compares strings byte by byte when it sorts, but these with `memcmp`."""
    return keys.view(f"V{keys.itemsize}")


def order_of(keys: Keys) -> Counts:
    """The indexes that sort the keys. Linear if they are in order already."""
    return _raw(keys).argsort(kind="stable")


def sorted_keys(keys: list[bytes]) -> list[bytes]:
    if len(keys) < _PYTHON_SORTS:
        return sorted(keys)
    array = to_keys(keys)
    in_order: list[bytes] = array.take(order_of(array)).tolist()
    return in_order


def sort_together(parts: Sequence[Keys]) -> Keys:
    """Merges sorted arrays. NumPy's stable sort finds the sorted stretches, so this is linear."""
    if len(parts) <= 1:
        return parts[0] if parts else NO_KEYS
    keys = np.concatenate(parts)
    _raw(keys).sort(kind="stable")
    return keys


def first_prefixes(keys: Keys, width: int, take: int) -> Keys:
    """The first distinct prefixes of sorted keys. It halves only the stretches that have two."""
    kind = f"S{width}"
    lows, highs = np.array([0]), np.array([len(keys) - 1])
    while True:
        differ = keys[lows].astype(kind) != keys[highs].astype(kind)
        lows, highs = lows[differ][: take - 1], highs[differ][: take - 1]
        if not (highs - lows > 1).any():
            return keys.take(np.concatenate([[0], highs])).astype(kind)
        middles = (lows + highs) // 2
        lows, highs = np.stack([lows, middles], 1).ravel(), np.stack([middles, highs], 1).ravel()


def cancel(added: Keys, removed: Keys) -> tuple[Keys, Keys]:
    """Drops equal keys from two sorted arrays in pairs, and returns what is left of each."""
    if not len(added) or not len(removed):
        return added, removed
    places = Run(added, False).below(removed)
    if (removed[1:] == removed[:-1]).any():
        # The n-th copy of a removed key pairs with the n-th copy of the added one.
        places += np.arange(len(removed)) - removed.searchsorted(removed)
    paired = (places < len(added)) & (added.take(places, mode="clip") == removed)
    return np.delete(added, places[paired]), removed[~paired]
