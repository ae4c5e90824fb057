"""`make bench-live`: cached pages, approximate ranks, archives and expiry, on one node."""

import asyncio
import os
import random
import tempfile
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Annotated

import numpy as np
import typer

from benchmarks import machine
from benchmarks.closed_loop import fill, latency
from rankband import Error, aio
from rankband_ops.loadtest.population import player_id
from rankband_ops.testing import Server

_CACHED_READS = 2_000_000
_SAMPLES = 20_000
_ARCHIVE_RANKS = 500
_PURGE_SECONDS = 25  # Bands purge at their next snapshot, and free the files at the one after.


async def _cached_top(server: Server, client: aio.Client) -> None:
    arena = await client.create("cached")
    await fill(arena, 10_000, lambda: random.getrandbits(24))
    board, start = arena.board(), time.perf_counter()
    for _ in range(_CACHED_READS):
        await board.top(100, max_age=1)
    middle, blocking = time.perf_counter(), server.client.leaderboard("cached").board()
    for _ in range(_CACHED_READS):
        blocking.top(100, max_age=1)
    rates = _CACHED_READS / (middle - start), _CACHED_READS / (time.perf_counter() - middle)
    print(f"Cached top 100: {rates[0]:,.0f} a second with asyncio, {rates[1]:,.0f} blocking")


async def _approximate(
    client: aio.Client, name: str, entries: int, score: Callable[[], int]
) -> None:
    arena = await client.create(name)
    await fill(arena, entries, score)
    players = list(map(player_id, random.choices(range(entries), k=_SAMPLES)))
    truths = await arena.board().ranks(players)
    guesses = await arena.board().ranks(players, approximate=True)
    pairs = [
        (truth, guess) for truth, guess in zip(truths, guesses, strict=True) if truth and guess
    ]
    errors = np.array([(abs(g.rank - t.rank), g.rank_error) for t, g in pairs])
    if len(pairs) < _SAMPLES or (errors[:, 0] > errors[:, 1]).any():
        raise Error("an approximate rank was missing, or outside its bound")
    worst, bound = errors.max(axis=0) / entries
    print(f"Approximate ranks, {name} scores: worst error {worst:.3%}, worst bound {bound:.3%}")
    await client.delete(name)


async def _stalls(client: aio.Client, during: Awaitable[object]) -> str:
    """How long a rank on another leaderboard takes. It needs the ledger and a band."""
    board, event = client.leaderboard("cached").board(), asyncio.ensure_future(during)
    seconds, began = [], time.perf_counter()
    while not event.done():
        start = time.perf_counter()
        await board.rank(player_id(1))
        seconds.append(time.perf_counter() - start)
    event.result()
    p99, longest = np.percentile(seconds, [99, 100]) * 1000
    took = time.perf_counter() - began
    return f"{took:.0f} s; other reads p99 {p99:.1f} ms, longest {longest:.1f} ms"


async def _expiry(server: Server, client: aio.Client, entries: int) -> None:
    arena = await client.create("expiring", windows=["daily"], retain="0s")
    await fill(arena, entries, lambda: random.getrandbits(24))
    await asyncio.sleep(_PURGE_SECONDS)
    print(f"Nothing happening: {await _stalls(client, asyncio.sleep(_PURGE_SECONDS))}")

    async def expire() -> None:
        await asyncio.to_thread(server.advance, "1d")
        await asyncio.sleep(_PURGE_SECONDS)

    print(f"Expiry of {entries:,} entries: {await _stalls(client, expire())}")
    if (await client.cluster().status())["bands"][0]["entries"] > entries // 2:
        raise Error("the expired entries are still in memory")


async def _archive(server: Server, client: aio.Client, entries: int) -> None:
    arena = await client.create("archived", windows=["daily"])
    await fill(arena, entries, lambda: random.getrandbits(24))
    archiving = asyncio.to_thread(server.advance, "1d")
    print(f"Archiving {entries:,} entries: {await _stalls(client, archiving)}")
    size = sum(path.stat().st_size for path in server.archive.rglob("*.parquet"))
    print(f"The archive: {size / entries:.0f} bytes an entry")
    await asyncio.sleep(_PURGE_SECONDS)
    board = arena.board(periods_ago=1)

    async def rank() -> None:
        standing = await board.rank(player_id(random.randrange(entries)))
        if not standing or standing.total != entries:
            raise Error("the archive does not hold every player once")

    start = time.perf_counter()
    await rank()
    print(f"The first rank from it: {(time.perf_counter() - start) * 1000:.0f} ms")
    print(f"A rank from it: {await latency(lambda _: rank(), range(_ARCHIVE_RANKS))}")


async def _measure(server: Server, entries: int) -> None:
    async with aio.connect(server.address) as client:
        await _cached_top(server, client)
        await _approximate(
            client, "skewed", entries // 10, lambda: int(random.paretovariate(1.1) * 99)
        )
        await _approximate(client, "tied", entries // 10, lambda: int(random.paretovariate(3)))
        await _expiry(server, client, entries // 2)
        await _archive(server, client, entries)


def main(entries: Annotated[int, typer.Option(min=100_000)] = 10_000_000) -> None:
    """Archives `entries`, expires half as many, and ranks a tenth, under the current folder."""
    random.seed(1)
    tempfile.tempdir = os.getcwd()  # The system's is often in memory.
    with Server(datetime(2030, 1, 7, 12, tzinfo=UTC)) as server:
        asyncio.run(_measure(server, entries))


if __name__ == "__main__":
    machine.run(main)
