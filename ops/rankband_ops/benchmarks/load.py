"""The players, batches and clusters that the benchmarks share."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from rankband import Error, Submit, aio
from rankband_ops.local_cluster import LocalCluster

BATCH = 1_000
NODES = 3

_IN_FLIGHT = 4


def player_id(number: int) -> str:
    """14 bytes. The multiplication scatters neighbouring numbers, as real ids are scattered."""
    return f"p{number * 2_654_435_761 % 10**13:013d}"


async def rows_a_second(
    batches: Iterable[Iterable[int]], call: Callable[[list[str]], Awaitable[None]]
) -> float:
    """Rows a second, from building each batch to checking its answers."""
    pending, rows, start = iter(batches), 0, time.perf_counter()

    async def lane() -> None:
        nonlocal rows
        for batch in pending:
            players = list(map(player_id, batch))
            await call(players)
            rows += len(players)

    await asyncio.gather(*(lane() for _ in range(_IN_FLIGHT)))
    return rows / (time.perf_counter() - start)


async def fill(
    arena: aio.Leaderboard,
    entries: int,
    score: Callable[[], int],
    scope: Callable[[], dict[str, str] | None] = lambda: None,
) -> None:
    async def submit(players: list[str]) -> None:
        rows = [Submit(player, score(), scope=scope()) for player in players]
        if any(receipt.error for receipt in await arena.submit_many(rows, timeout=60)):
            raise Error("a submit was not applied")

    batches = (range(first, min(first + BATCH, entries)) for first in range(0, entries, BATCH))
    await rows_a_second(batches, submit)


async def latency(call: Callable[[], Awaitable[object]], count: int) -> str:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        await call()
        seconds.append(time.perf_counter() - start)
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    return f"p50 {p50:.2f} ms, p99 {p99:.2f} ms"


@contextlib.contextmanager
def three_nodes(replicas: int) -> Iterator[LocalCluster]:
    # The system's temporary folder is often in memory, where fsync is free.
    with (
        tempfile.TemporaryDirectory(prefix="benchmark-", dir=".") as folder,
        LocalCluster(NODES, Path(folder), replicas=replicas) as cluster,
    ):
        yield cluster
