"""The bounds of public calls, their deadlines, and the statuses that they end with."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from rankband import errors
from rankband.errors import Unavailable
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband_node.auth.rates import OverRate

_SHORTEST_SECONDS = 0.001  # The client library refuses a timeout that is not positive.
_LONGEST_SECONDS = 3600.0
# Giving up a little early gets the cause, or the receipts so far, to a caller who still listens.
_REPLY_SHARE = 0.1
_REPLY_SECONDS = 0.5
log = logging.getLogger(__name__)
# Clients drop trailers above 8 KiB, and escaping can triple a byte.
_DETAILS_BYTES = 2_000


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


class Deadline:
    """One budget for all the steps of a call."""

    def __init__(self, remaining_seconds: float | None) -> None:
        seconds = DEFAULT_TIMEOUT_SECONDS
        if remaining_seconds is not None:
            for_reply = min(remaining_seconds * _REPLY_SHARE, _REPLY_SECONDS)
            seconds = min(remaining_seconds - for_reply, _LONGEST_SECONDS)
        self._clock = asyncio.get_running_loop().time
        self._end = self._clock() + seconds

    @property
    def timeout(self) -> float:
        """The seconds that are left, rounded because error messages quote them."""
        return max(round(self._end - self._clock(), 3), _SHORTEST_SECONDS)


class Stalled(errors.Error):
    """The caller of a stream has stopped reading it."""


_CODES: dict[type, grpc.StatusCode] = {
    errors.InvalidArgument: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.ALREADY_EXISTS,
    errors.Rejected: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    OverRate: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Stalled: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.Error: grpc.StatusCode.INTERNAL,
}


def trailers_of(error: Exception) -> tuple[tuple[str, bytes], ...]:
    """A rule's name is any text, and only a binary header can carry that."""
    rule = error.rule if isinstance(error, errors.Rejected) else None
    return (("rankband-rule-bin", rule.encode()),) if rule else ()


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    """The code and the details. An error that is not rankband's goes to the log instead."""
    if not isinstance(error, errors.Error):
        log.error("a public call failed", exc_info=error)
        return grpc.StatusCode.INTERNAL, "the node could not handle the request; its log says why"
    code = next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)
    return code, str(error).encode(errors="replace")[:_DETAILS_BYTES].decode(errors="ignore")
