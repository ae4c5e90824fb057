"""A caller's deadline, as timeouts for the client library."""

import asyncio

from rankband.limits import DEFAULT_TIMEOUT_SECONDS

_SHORTEST_SECONDS = 0.001  # The client library refuses a timeout that is not positive.
_LONGEST_SECONDS = 3600.0
# Giving up a little early gets the cause, or the receipts so far, to a caller who still listens.
_REPLY_SHARE = 0.1
_REPLY_SECONDS = 0.5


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
