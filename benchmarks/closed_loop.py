"""Calls that are made as fast as they are answered."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from rankband import Error, Submit, aio
from rankband_ops.loadtest.game_server import BATCH
from rankband_ops.loadtest.population import player_id

Item = TypeVar("Item")

BATCHES_IN_FLIGHT = 4


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float

    def __str__(self) -> str:
        return f"p50 {self.p50_ms:.2f} ms, p99 {self.p99_ms:.2f} ms"


def in_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    pending = iter(items)
    while batch := list(itertools.islice(pending, BATCH)):
        yield batch


async def call_each(
    call: Callable[[Item], Awaitable[object]], items: Iterable[Item], tasks: int = BATCHES_IN_FLIGHT
) -> None:
    pending = iter(items)

    async def work() -> None:
        for item in pending:
            await call(item)

    await asyncio.gather(*(work() for _ in range(tasks)))


async def latency(call: Callable[[Item], Awaitable[object]], items: Iterable[Item]) -> Latency:
    """Of one call at a time."""
    seconds = []
    for item in items:
        start = time.perf_counter()
        await call(item)
        seconds.append(time.perf_counter() - start)
    return Latency(*(np.percentile(seconds, [50, 99]) * 1000).tolist())


async def submit_all(arena: aio.Leaderboard, submits: list[Submit]) -> None:
    for receipt in await arena.submit_many(submits, timeout=60):
        if receipt.status != "applied":
            raise Error(f"a submit was {receipt.status}: {receipt.error}")


async def rank_all(board: aio.Board, players: list[str]) -> None:
    if not all(standing and standing.exact for standing in await board.ranks(players)):
        raise Error("a rank was missing or inexact")


async def fill(
    arena: aio.Leaderboard,
    entries: int,
    score: Callable[[], int],
    scope: Callable[[], dict[str, str] | None] = lambda: None,
) -> None:
    submits = (Submit(player_id(n), score(), scope=scope()) for n in range(entries))
    await call_each(lambda batch: submit_all(arena, batch), in_batches(submits))
