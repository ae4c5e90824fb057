"""What became of the calls in some stretch of a run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from hdrh.histogram import HdrHistogram  # type: ignore[import-untyped]

NOT_SENT = "not sent: the generator had its most calls in flight"

_LONGEST_US = 3_600 * 10**6
_DIGITS = 2  # So a percentile is within 1%.
_MOST_KINDS = 32


class Latencies:
    """An HDR histogram of microseconds."""

    def __init__(self) -> None:
        self._histogram = HdrHistogram(1, _LONGEST_US, _DIGITS)

    def __len__(self) -> int:
        return int(self._histogram.get_total_count())

    def __getstate__(self) -> bytes:
        return bytes(self._histogram.encode())

    def __setstate__(self, encoded: bytes) -> None:
        self._histogram = HdrHistogram.decode(encoded)

    def record(self, seconds: float) -> None:
        self._histogram.record_value(min(max(int(seconds * 1e6), 1), _LONGEST_US))

    def add(self, other: "Latencies") -> None:
        if len(other):
            self._histogram.add(other._histogram)

    def milliseconds_at(self, percentiles: list[float]) -> list[float | None]:
        found = self._histogram.get_percentile_to_value_dict(percentiles) if len(self) else {}
        return [found[each] / 1000 if found else None for each in percentiles]


@dataclass
class Outcomes:
    answered: Latencies = field(default_factory=Latencies)  # From when each was due.
    inexact: int = 0  # Among the answered.
    failed: Counter[str] = field(default_factory=Counter)  # By kind.

    def fail(self, kind: str, count: int = 1) -> None:
        has_room = kind in self.failed or len(self.failed) < _MOST_KINDS
        self.failed[kind if has_room else "other"] += count

    def add(self, other: "Outcomes") -> None:
        self.answered.add(other.answered)
        self.inexact += other.inexact
        for kind, count in other.failed.items():
            self.fail(kind, count)

    def to_json(self) -> dict[str, Any]:
        times = self.answered.milliseconds_at([50, 99, 99.9, 100])
        return {
            "answered": len(self.answered),
            "inexact": self.inexact,
            "failed": self.failed.total(),
            **dict(zip(("p50_ms", "p99_ms", "p99_9_ms", "max_ms"), times, strict=True)),
        }


def combined(parts: Iterable[Outcomes]) -> Outcomes:
    whole = Outcomes()
    for part in parts:
        whole.add(part)
    return whole


@dataclass
class Tally:
    # By the phase in which a call was due, and its operation.
    calls: defaultdict[tuple[str, str], Outcomes] = field(
        default_factory=lambda: defaultdict(Outcomes)
    )
    lateness: Latencies = field(default_factory=Latencies)  # From due to begun.

    def add(self, other: "Tally") -> None:
        for key, outcomes in other.calls.items():
            self.calls[key].add(outcomes)
        self.lateness.add(other.lateness)


def kind_of(error: Exception) -> str:
    """Its words without the numbers, which would make each failure a kind of its own."""
    return f"{type(error).__name__}: {re.sub(r'[0-9]+([.,:][0-9]+)*', 'N', str(error))}"
