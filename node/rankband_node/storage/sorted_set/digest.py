"""Digests that do not depend on how a set happens to be divided into runs."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from rankband.transport import Keys
from rankband_node.storage.sorted_set.view import View

_CHUNK_KEYS = 65_536
_ODD = np.uint64(0x9E3779B97F4A7C15)


def digest(
    view: View, rekey: Callable[[Keys], Keys], bounds: Sequence[bytes] = (b"",)
) -> list[list[int]]:
    """From each bound to the next, the number of keys and the sum of their hashes. Blocks.

    `rekey` may drop keys. Removed keys are subtracted, so the runs need no merging.
    """
    starts = np.array(bounds, np.bytes_)
    counts, sums = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.uint64)
    for run in view.runs:
        operation = np.subtract if run.removed else np.add
        for first in range(0, len(run.keys), _CHUNK_KEYS):
            keys = rekey(run.keys[first : first + _CHUNK_KEYS])
            slices = starts.searchsorted(keys, "right") - 1
            operation.at(counts, slices, 1)
            operation.at(sums, slices, _hashes(keys))
    return [list(pair) for pair in zip(counts.tolist(), sums.tolist(), strict=True)]


def _hashes(keys: Keys) -> NDArray[np.uint64]:
    """A word of zeros adds nothing, so the width of the array does not matter."""
    count = -(-keys.itemsize // 8)
    words = keys.astype(f"S{8 * count}").view("<u8").reshape(len(keys), count)
    factors = (2 * np.arange(count, dtype=np.uint64) + np.uint64(1)) * _ODD
    return _mix(_mix(words * factors).sum(axis=1, dtype=np.uint64))


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for shift in (np.uint64(32), np.uint64(29)):
        words = (words ^ words >> shift) * _ODD
    return words ^ words >> np.uint64(32)
