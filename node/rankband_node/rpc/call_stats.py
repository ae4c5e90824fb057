"""Counting and timing calls. The work is the same for a batch of any size, but for a byte count."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Self

from rankband import errors
from rankband.writes.submits import Outcome
from rankband_node.auth.rates import OverRate
from rankband_node.rpc.demand import Demand
from rankband_node.rpc.usage import BOUNDS_SECONDS, Usage
from rankband_protos.internal import client_pb2 as pb

# The nearest base class of an error decides.
_FAILURES: dict[type, str] = {
    errors.InvalidArgument: "invalid",
    errors.NotFound: "invalid",
    errors.Conflict: "invalid",
    errors.Rejected: "invalid",
    errors.PermissionDenied: "denied",
    errors.Moved: "redirected",
    errors.Outdated: "redirected",
    errors.CutTooOld: "redirected",
    errors.Pending: "ok",
    errors.Unavailable: "unavailable",
    OverRate: "limited",
    asyncio.CancelledError: "cancelled",
    BaseException: "failed",
}
_OUTCOMES = tuple(dict.fromkeys(("ok", *_FAILURES.values())))

_SUBMITS: dict[int, str] = {
    Outcome.APPLIED: "applied",
    Outcome.IMPROVED: "applied",
    Outcome.DUPLICATE: "duplicate",
    Outcome.DUPLICATE_OF_IMPROVED: "duplicate",
    Outcome.REFUSED: "rejected",
    Outcome.HELD: "held",
}


@dataclass(slots=True)
class Tally:
    """Of one method. Every outcome starts at zero, so that its first occurrence shows as a rise."""

    outcomes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_OUTCOMES, 0))
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_SECONDS) + 1))
    seconds: float = 0.0


class Calls:
    usage: Usage  # Set after this is made, as it goes by the node's time.

    def __init__(self) -> None:
        self.tallies: defaultdict[tuple[str, str], Tally] = defaultdict(Tally)
        self.submits = Counter(dict.fromkeys(_SUBMITS.values(), 0))
        self.lookups = 0

    def timing(self, api: str, method: str) -> "_Timing":
        """Both names must be the node's own, never a caller's, or the labels would be unbounded."""
        return _Timing(self.tallies[api, method], self)

    def count_rows(self, reply: object) -> None:
        if isinstance(reply, pb.SubmitReply):
            outcomes = reply.outcomes
            for outcome in set(outcomes):
                self.submits[_SUBMITS[outcome]] += outcomes.count(outcome)


class _Timing:
    used: tuple[str, Demand] | None = None  # For a client's call: its token, and what it asks.

    def __init__(self, tally: Tally, calls: Calls) -> None:
        self._tally = tally
        self._calls = calls

    def __enter__(self) -> Self:
        self._began = time.perf_counter()
        return self

    def restart(self) -> None:
        """Leaves out a wait that says nothing of the node's speed."""
        self._began = time.perf_counter()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        seconds, tally, outcome = time.perf_counter() - self._began, self._tally, "ok"
        if failure:
            outcome = next(_FAILURES[kind] for kind in failure.__mro__ if kind in _FAILURES)
        tally.outcomes[outcome] += 1
        tally.buckets[bisect_left(BOUNDS_SECONDS, seconds)] += 1
        tally.seconds += seconds
        if self.used:
            self._calls.usage.record(*self.used, seconds, outcome)
