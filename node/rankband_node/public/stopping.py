"""An end for calls that have none of their own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from rankband.errors import Unavailable

_CAUSE = "the node is stopping; open the stream again"


class Stopping:
    def __init__(self) -> None:
        self._begun = False
        self._open: set[asyncio.Timeout] = set()

    def begin(self) -> None:
        self._begun = True
        while self._open:
            self._open.pop().reschedule(0)

    @contextlib.asynccontextmanager
    async def interrupts(self) -> AsyncIterator[None]:
        """Once stopping has begun the block raises `Unavailable`, whatever it is waiting for."""
        if self._begun:
            raise Unavailable(_CAUSE)
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._open.add(limit)
                yield
        except TimeoutError:
            if limit.expired():
                raise Unavailable(_CAUSE) from None
            raise
        finally:
            self._open.discard(limit)
