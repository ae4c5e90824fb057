"""`make bench-split`: splitting a large band while ranks are read, and many small boards."""

import asyncio
import random
import time
from typing import Annotated

import numpy as np
import typer

from benchmarks import machine
from benchmarks.closed_loop import fill
from rankband import aio
from rankband_coordinator.metadata.etcd_store import EtcdStore
from rankband_ops.loadtest.population import player_id
from rankband_ops.local.cluster import LocalCluster

_QUIET_SECONDS = 10
_LEAGUE = 30


def _score() -> int:
    return random.getrandbits(24)


async def _ranks_during(board: aio.Board, entries: int, event: asyncio.Future[object]) -> str:
    seconds, inexact, began = [], 0, time.perf_counter()
    while not event.done():
        start = time.perf_counter()
        standing = await board.rank(player_id(random.randrange(entries)))
        seconds.append(time.perf_counter() - start)
        inexact += not (standing and standing.exact)
    event.result()
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    took = time.perf_counter() - began
    return f"{took:.1f} s, rank p50 {p50:.2f} ms, p99 {p99:.2f} ms, {inexact} inexact"


async def _measure(cluster: LocalCluster, entries: int, boards: int) -> None:
    store = EtcdStore([cluster.etcd.address])
    async with aio.connect(cluster.addresses) as client:
        await client.cluster().settings(paused=True)
        arena = await client.create("benchmark")
        await fill(arena, entries, _score)
        board = arena.board()
        await asyncio.sleep(_QUIET_SECONDS)
        quiet = asyncio.ensure_future(asyncio.sleep(_QUIET_SECONDS, object()))
        print(f"Before: {await _ranks_during(board, entries, quiet)}")
        split: asyncio.Future[object] = asyncio.ensure_future(board.split(into=2))
        print(
            f"Splitting {entries:,} entries: {await _ranks_during(board, entries, split)}",
            flush=True,
        )

        leagues = await client.create("leagues", scopes=["league"], everyone=False)
        for count in (1, boards):
            scopes = ({"league": str(n // _LEAGUE)} for n in range(count * _LEAGUE))
            await fill(leagues, count * _LEAGUE, _score, scopes.__next__)
            keys = len((await store.read("")).items)
            print(f"Keys in etcd with {count:,} boards of {_LEAGUE}: {keys}")
    await store.close()


def main(
    entries: Annotated[int, typer.Option(min=2)] = 5_000_000,
    boards: Annotated[int, typer.Option(min=1)] = 100_000,
) -> None:
    """Measures three nodes with one replica, in a temporary folder under the current one."""
    with machine.cluster_of(3, replicas=1) as cluster:
        asyncio.run(_measure(cluster, entries, boards))


if __name__ == "__main__":
    machine.run(main)
