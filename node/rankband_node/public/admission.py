"""How much the public API takes on at once. Past that, it refuses instead of queueing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from rankband.errors import Unavailable


@dataclass(frozen=True)
class Capacity:
    calls: int = 4_096  # Unary calls in progress.
    rows: int = 250_000  # The submits, players and entries that those calls carry or ask for.
    # Streams are counted apart, as their callers decide how long they last.
    scans: int = 64
    stalled_seconds: float = 60.0  # How long a scan waits for its caller to take a page.
    watches: int = 10_000
    watched_rows: int = 250_000  # The entries in one message of each of those watches.


class Overloaded(Unavailable):
    """The call was refused before anything was done."""


class Allowance:
    """A number of things that may be in progress."""

    def __init__(self, most: int, what: str) -> None:
        self._most = most
        self._what = what
        self._taken = 0

    @contextlib.contextmanager
    def take(self, count: int = 1) -> Iterator[None]:
        if self._taken + count > self._most:
            raise Overloaded(
                f"the node works on at most {self._most:,} {self._what} at once; try again later"
            )
        self._taken += count
        try:
            yield
        finally:
            self._taken -= count
