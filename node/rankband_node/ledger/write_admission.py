"""What a node's primaries share under overload: a bound on queues, and turns to evaluate."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator

from rankband.errors import Swamped
from rankband.model.definition import Definition

_REST_SECONDS = 0.5e-6  # For each entry: about a sixth of the time that evaluating it takes.
_BRIEF_ENTRIES = 1_000
_CALM_SECONDS = 2.0  # Without a refusal. Then an overload is over.
_SLICE_REST_SECONDS = 0.001

DECISION_ENTRIES = _BRIEF_ENTRIES  # What a decision weighs when it takes its turn.


def entries_in(definition: Definition | None, rows: int) -> int:
    """What so many submits weigh, in entries. A decision counts as one submit."""
    return rows * (definition.submit_weight if definition else 1)


class WriteAdmission:
    def __init__(self) -> None:
        self.queued_entries = 0
        self.taken_entries = 0  # Out of the queues, and not yet committed.
        self._refusing_since = self._refused_at = -math.inf
        self._turn = asyncio.Lock()
        self._slice = asyncio.Lock()

    @property
    def is_overloaded(self) -> bool:
        return asyncio.get_running_loop().time() - self._refused_at <= _CALM_SECONDS

    def refusal(self) -> Swamped:
        now = asyncio.get_running_loop().time()
        if not self.is_overloaded:
            self._refusing_since = now
        self._refused_at = now
        error = Swamped(
            f"the node is overloaded: submits to {self.queued_entries:,} entries are waiting"
        )
        error.seconds = now - self._refusing_since
        return error

    def slice(self) -> contextlib.AbstractAsyncContextManager[None]:
        """For a slice of long work. All such work on the node takes one at a time."""
        return _with_rest(self._slice, _SLICE_REST_SECONDS)

    def turn(self, entries: int) -> contextlib.AbstractAsyncContextManager[None] | None:
        """Evaluating holds up the event loop, so large batches take turns, with a rest between.

        Otherwise each step of renewing the node's lease would wait for a batch of every partition.
        """
        return (
            _with_rest(self._turn, entries * _REST_SECONDS) if entries >= _BRIEF_ENTRIES else None
        )


@contextlib.asynccontextmanager
async def _with_rest(turn: asyncio.Lock, seconds: float) -> AsyncIterator[None]:
    await turn.acquire()
    try:
        yield
    finally:
        asyncio.get_running_loop().call_later(seconds, turn.release)
