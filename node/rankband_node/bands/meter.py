"""How busy a band replica is, and where in its range."""

import random
from collections import deque
from itertools import accumulate

import numpy as np

from rankband.transport import Keys
from rankband_node.storage.sorted_set import Level, View
from rankband_node.storage.sorted_set.runs import sort_together

_WINDOW_SECONDS = 10.0
_SAMPLES = 512
_PARTS = 16


class Meter:
    def __init__(self, now: float) -> None:
        self._writes = self._reads = 0
        self._counts = deque([(now, 0, 0)])  # Both, at earlier moments.
        self._samples: deque[tuple[bytes, float]] = deque(maxlen=_SAMPLES)  # A key, for so many.

    def wrote(self, change: Level) -> None:
        self._writes += change.size
        for keys in change.columns():
            self._sample(keys)

    def read(self, keys: list[bytes]) -> None:
        self._reads += len(keys)
        self._sample(keys)

    def _sample(self, keys: Keys | list[bytes]) -> None:
        if rows := len(keys):
            count = 1 + rows // 128
            for _ in range(count):
                self._samples.append((bytes(keys[int(random.random() * rows)]), rows / count))

    def clear_keys(self) -> None:
        self._samples.clear()

    def tick(self, now: float) -> None:
        self._counts.append((now, self._writes, self._reads))
        while self._counts[0][0] < now - _WINDOW_SECONDS:
            self._counts.popleft()

    def rates(self, now: float, seconds: float) -> tuple[float, float]:
        """Writes and reads a second, over at most the last `seconds`."""
        since, writes, reads = next(
            (then for then in self._counts if then[0] >= now - seconds), self._counts[-1]
        )
        span = max(now - since, 0.5)
        return (self._writes - writes) / span, (self._reads - reads) / span

    def hot_keys(self) -> list[bytes]:
        samples = sorted(self._samples)
        return _dividing([key for key, _ in samples], list(accumulate(rows for _, rows in samples)))


def quantiles(view: View) -> list[bytes]:
    """Keys that divide the set nearly evenly. Costs the same at any size."""
    samples = sort_together([r.keys[:: len(r.keys) // 256 + 1] for r in view.runs if not r.removed])
    return _dividing(samples.tolist(), view.count_below(samples).tolist())


def _dividing(keys: list[bytes], running_totals: list[float]) -> list[bytes]:
    if not keys:
        return []
    places = np.searchsorted(running_totals, running_totals[-1] * np.arange(1, _PARTS) / _PARTS)
    return [keys[min(place, len(keys) - 1)] for place in places]
