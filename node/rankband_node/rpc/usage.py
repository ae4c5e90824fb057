"""What each token has asked of each leaderboard on this node lately. It does no I/O."""

import logging
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import add
from typing import TypeVar

from rankband import limits
from rankband.errors import counted, quoted
from rankband.model.times import SECOND_US
from rankband_node.rpc.demand import Demand, Kind

log = logging.getLogger(__name__)

Name = TypeVar("Name")

BOUNDS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
SLOT_SECONDS = 5
SLOT_US = SLOT_SECONDS * SECOND_US
_REST = "", ""


@dataclass(slots=True)
class Counts:
    calls: list[int] = field(default_factory=lambda: [0] * len(Kind))  # By kind.
    rows: list[int] = field(default_factory=lambda: [0] * len(Kind))  # By kind.
    errors: int = 0
    took_us: int = 0
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_SECONDS) + 1))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            list(map(add, self.calls, other.calls)),
            list(map(add, self.rows, other.rows)),
            self.errors + other.errors,
            self.took_us + other.took_us,
            list(map(add, self.buckets, other.buckets)),
        )

    @property
    def weight(self) -> int:
        """For telling the heavy from the light. A call that failed counts as one row."""
        return sum(self.rows) + self.errors


Slot = dict[tuple[str, str], Counts]  # By token and leaderboard.


def add_to(sums: dict[Name, Counts], name: Name, counts: Counts) -> None:
    sums[name] = (sums.get(name) or Counts()) + counts


class Usage:
    def __init__(self, clock: Callable[[], int], slow_seconds: float) -> None:
        self._clock = clock
        self.since_us = clock()
        self._slots: deque[tuple[int, Slot]] = deque(maxlen=limits.USAGE_SECONDS // SLOT_SECONDS)
        self._number, self._slot = 0, Slot()  # The one that is being filled.
        # Of the closed slots, for the leaderboards that metrics name. "" has all the others.
        self._totals: dict[str, Counts] = {"": Counts()}
        self._recent: dict[str, float] = {}  # Their weights, which fade with each slot.
        self._slow_seconds = slow_seconds
        self._slow_logged_us, self._slow_unlogged = 0, 0

    def record(self, token: str, demand: Demand, seconds: float | None, outcome: str) -> None:
        """`seconds` is None for a message of a stream."""
        kind, leaderboard, rows = demand
        if (number := self._clock() // SLOT_US) != self._number:
            self._turn_to(number)
        counts = self._slot.get((token, leaderboard)) or self._new_counts(token, leaderboard)
        counts.calls[kind] += 1
        if outcome == "ok":
            counts.rows[kind] += rows
        elif kind is not Kind.OTHER or outcome not in ("redirected", "cancelled"):
            counts.errors += 1
        if (
            kind is not Kind.OTHER
            and seconds is not None
            and outcome not in ("limited", "redirected")
        ):
            counts.took_us += int(seconds * SECOND_US)
            counts.buckets[bisect_left(BOUNDS_SECONDS, seconds)] += 1
            if seconds >= self._slow_seconds > 0:
                self._log_slow(token, demand, seconds, outcome)

    def _new_counts(self, token: str, leaderboard: str) -> Counts:
        if len(self._slot) >= limits.USAGE_PAIRS:
            return self._slot.setdefault(_REST, Counts())
        if len(self._totals) <= limits.METRIC_LEADERBOARDS:
            self._totals.setdefault(leaderboard, Counts())
        return self._slot.setdefault((token, leaderboard), Counts())

    def _turn_to(self, number: int) -> None:
        self._totals = self.totals()
        self._recent = {name: 0.9 * self._recent.get(name, 0) for name in self._totals if name}
        unnamed: dict[str, int] = {}
        for (_, name), counts in self._slot.items():
            if name in self._recent:
                self._recent[name] += counts.weight / 10
            elif name:
                unnamed[name] = unnamed.get(name, 0) + counts.weight
        if unnamed:
            self._name_instead(*max(unnamed.items(), key=lambda each: each[1]))
        if self._slot:
            self._slots.append((self._number, self._slot))
        self._number, self._slot = number, {}

    def _name_instead(self, name: str, weight: int) -> None:
        """It takes the place of the quietest, if that has been less than half as busy."""
        quietest = min(self._recent, key=self._recent.__getitem__, default="")
        if quietest and weight > 2 * self._recent[quietest] + SLOT_SECONDS:
            del self._totals[quietest], self._recent[quietest]
            self._totals[name], self._recent[name] = Counts(), weight

    def totals(self) -> dict[str, Counts]:
        """By leaderboard, since each was named. None ever falls."""
        totals = dict(self._totals)
        for (_, name), counts in self._slot.items():
            add_to(totals, name if name in totals else "", counts)
        return totals

    def slots_from(self, first: int) -> list[tuple[int, Slot]]:
        """A copy, which another thread may read."""
        filling = self._number, {pair: counts + Counts() for pair, counts in self._slot.items()}
        return [each for each in (*self._slots, filling) if each[0] >= first]

    def _log_slow(self, token: str, demand: Demand, seconds: float, outcome: str) -> None:
        if abs(self._clock() - self._slow_logged_us) < SECOND_US:
            self._slow_unlogged += 1
            return
        more = f"; {self._slow_unlogged:,} more since the last line" if self._slow_unlogged else ""
        self._slow_logged_us, self._slow_unlogged = self._clock(), 0
        log.info(
            "slow call: a %s of %s on %s by token %s took %.0f ms (%s)%s",
            *(demand.kind.name.lower(), counted(demand.rows, "row"), quoted(demand.leaderboard)),
            *(quoted(token), seconds * 1000, outcome, more),
        )


@dataclass
class Sums:
    groups: dict[str, Counts]  # By token or by leaderboard.
    slots: dict[int, Counts]

    @classmethod
    def of(cls, slots: Iterable[tuple[int, Slot]], by_token: bool, leaderboard: str) -> "Sums":
        sums = cls({}, {})
        for number, slot in slots:
            for (token, name), counts in slot.items():
                if leaderboard in ("", name):
                    add_to(sums.groups, token if by_token else name, counts)
                    add_to(sums.slots, number, counts)
        return sums


def rates_of(counts: Counts, seconds: float) -> Mapping[str, float | None]:
    """The figures that `Cluster.usage` documents."""
    timed = sum(counts.buckets)
    return {
        "calls": sum(counts.calls) / seconds,
        "submits": counts.rows[Kind.SUBMIT] / seconds,
        "reads": counts.calls[Kind.READ] / seconds,
        "rows": (counts.rows[Kind.SUBMIT] + counts.rows[Kind.READ]) / seconds,
        "errors": counts.errors / seconds,
        "mean_ms": counts.took_us / 1000 / timed if timed else None,
        "p99_ms": _bound_ms(counts.buckets, 0.99 * timed) if timed else None,
    }


def _bound_ms(buckets: list[int], calls: float) -> float:
    """The least bound that so many calls have kept. The last stands for all that are longer."""
    for bound, count in zip(BOUNDS_SECONDS, buckets, strict=False):
        if (calls := calls - count) <= 0:
            return bound * 1000
    return BOUNDS_SECONDS[-1] * 1000
