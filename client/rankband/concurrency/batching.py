"""Turns the calls that are waiting into batches."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from rankband.concurrency import forks
from rankband.concurrency.waiting import start
from rankband.errors import Unavailable

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(slots=True)
class _Lane(Generic[Item, Result]):
    waiting: deque[tuple[Item, int, asyncio.Future[Result]]] = field(default_factory=deque)
    senders: int = 0
    sender_starting: bool = False


class Gatherer(Generic[Key, Item, Result]):
    """Sends items with the same key together, with at most `window` batches in flight for a key.

    No item waits for company. A batch is what arrived in one turn of the event loop, or while
    the window was full. `send` returns a result or an error for each item, or raises for all.
    """

    def __init__(
        self,
        send: Callable[[Key, list[Item]], Awaitable[Sequence[Result | Exception]]],
        *,
        window: int,
        batch_rows: int = 0,
        batch_items: float = math.inf,
    ) -> None:
        self._send = send
        self._window = window
        self._batch_rows = batch_rows
        self._batch_items = batch_items
        self._lanes: dict[Key, _Lane[Item, Result]] = {}
        self._senders: set[asyncio.Task[None]] = set()
        forks.reset_in_child(self)

    def after_fork(self) -> None:
        self._lanes = {}

    async def call(self, key: Key, item: Item, rows: int = 0) -> Result:
        """Like `put`, but an item that has its key to itself is sent at once, by its caller."""
        if key in self._lanes:
            return await self.put(key, item, rows)
        lane = self._lanes[key] = _Lane(senders=1)
        try:
            (outcome,) = await self._send(key, [item])
        finally:
            lane.senders -= 1
            if lane.waiting:
                self._add_sender(key, lane)
            elif not lane.senders:
                del self._lanes[key]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def put(self, key: Key, item: Item, rows: int = 0) -> asyncio.Future[Result]:
        lane = self._lanes.get(key)
        if lane is None:
            lane = self._lanes[key] = _Lane()
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        lane.waiting.append((item, rows, result))
        self._add_sender(key, lane)
        return result

    def _add_sender(self, key: Key, lane: _Lane[Item, Result]) -> None:
        if lane.senders < self._window and not lane.sender_starting:
            lane.senders += 1
            lane.sender_starting = True
            sender = asyncio.create_task(self._drain(key, lane))
            self._senders.add(sender)
            sender.add_done_callback(self._senders.discard)

    async def _drain(self, key: Key, lane: _Lane[Item, Result]) -> None:
        lane.sender_starting = False
        try:
            while batch := self._take(lane):
                if lane.waiting:
                    self._add_sender(key, lane)
                await self._deliver(key, batch)
        finally:
            lane.senders -= 1
            if not lane.senders:
                del self._lanes[key]

    def _take(self, lane: _Lane[Item, Result]) -> list[tuple[Item, asyncio.Future[Result]]]:
        batch: list[tuple[Item, asyncio.Future[Result]]] = []
        room = self._batch_rows
        while lane.waiting and (
            not batch or (lane.waiting[0][1] <= room and len(batch) < self._batch_items)
        ):
            item, rows, result = lane.waiting.popleft()
            if not result.done():
                batch.append((item, result))
                room -= rows
        return batch

    async def _deliver(self, key: Key, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        outcomes: Sequence[Result | Exception] = [Unavailable("the call was stopped")] * len(batch)
        try:
            outcomes = await self._send(key, [item for item, _ in batch])
        except Exception as error:
            outcomes = [error] * len(batch)
        finally:
            for (_, result), outcome in zip(batch, outcomes, strict=True):
                if result.done():
                    continue
                if isinstance(outcome, Exception):
                    result.set_exception(outcome)
                else:
                    result.set_result(outcome)


async def settle(attempts: Sequence[Awaitable[Result]]) -> list[Result | Exception]:
    """Runs attempts side by side, and returns the result or the error of each."""
    if len(attempts) == 1:
        try:
            return [await attempts[0]]
        except Exception as error:
            return [error]
    outcomes: list[Result | Exception] = []
    for outcome in await asyncio.gather(*attempts, return_exceptions=True):
        if isinstance(outcome, BaseException) and not isinstance(outcome, Exception):
            raise outcome
        outcomes.append(outcome)
    return outcomes


async def settle_eagerly(
    attempts: Sequence[Coroutine[Any, Any, Result]],
) -> list[Result | Exception]:
    """`settle`, for attempts that `waiting.start` may run. Those that are ready take no task."""
    return await settle(attempts if len(attempts) == 1 else list(map(start, attempts)))


def unwrap(outcomes: Sequence[Result | Exception]) -> list[Result]:
    """The results of `settle`; raises the first error among them."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
        results.append(outcome)
    return results
