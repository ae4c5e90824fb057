"""The players, batches and clusters that the benchmarks share."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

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


@contextlib.contextmanager
def three_nodes(replicas: int) -> Iterator[LocalCluster]:
    # The system's temporary folder is often in memory, where fsync is free.
    with (
        tempfile.TemporaryDirectory(prefix="benchmark-", dir=".") as folder,
        LocalCluster(NODES, Path(folder), replicas=replicas) as cluster,
    ):
        yield cluster
