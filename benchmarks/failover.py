"""Three nodes with default settings: how long they stall when one goes, and what replicas cost."""

import asyncio
import contextlib
import itertools
import random
import signal
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from benchmarks import machine
from benchmarks.closed_loop import fill, latency
from rankband import Error, Submit, Unavailable, aio
from rankband.concurrency.waiting import Signal
from rankband_ops.loadtest.population import player_id
from rankband_ops.local.cluster import LocalCluster

_NODES = 3
_STEADY_PLAYERS = 64  # These fall into all 16 partitions, so a write waits for the slowest.
_PAUSE_SECONDS = 0.02
_WATCH_SECONDS = 1.0  # How long the calls are watched once they have resumed.
_RESUME_SECONDS = 60.0
_COST_PLAYERS = 200_000
_SINGLE_CALLS = 1_000


@dataclass
class _Tally:
    longest_gap_seconds: float = 0.0  # Between two acknowledged writes.
    longest_top_seconds: float = 0.0
    tops: int = 0
    inexact: int = 0
    failed: int = 0

    def __str__(self) -> str:
        return (
            f"longest gap in writes {self.longest_gap_seconds:.2f} s, "
            f"longest top {self.longest_top_seconds:.2f} s, "
            f"{self.inexact} of {self.tops} answers inexact, {self.failed} failed calls"
        )


class _Traffic:
    """One writer and one reader. They share no client, so the reader learns nothing from writes."""

    def __init__(self, writer: aio.Client, reader: aio.Client) -> None:
        self._arena = writer.leaderboard("benchmark")
        self._board = reader.leaderboard("benchmark").board()
        self._tally = _Tally()
        self._answered = Signal()
        self._write_began = self._top_began = 0.0  # Of the last that were answered.

    async def write(self) -> None:
        players, acknowledged = list(map(player_id, range(_STEADY_PLAYERS))), time.perf_counter()
        for score in itertools.count():
            began = time.perf_counter()
            receipts = await self._arena.submit_many([Submit(player, score) for player in players])
            if any(receipt.error for receipt in receipts):
                self._tally.failed += 1
            else:
                before, acknowledged, tally = acknowledged, time.perf_counter(), self._tally
                tally.longest_gap_seconds = max(tally.longest_gap_seconds, acknowledged - before)
                self._write_began = began
                self._answered.notify()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def read(self) -> None:
        while True:
            began = time.perf_counter()
            try:
                page = await self._board.top(10)
            except Unavailable:
                self._tally.failed += 1
            else:
                self._tally.tops += 1
                self._tally.inexact += not page.exact
                self._top_began = began
                self._answered.notify()
            tally = self._tally
            tally.longest_top_seconds = max(tally.longest_top_seconds, time.perf_counter() - began)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def take_tally(self) -> _Tally:
        """What was seen since the last tally, once new calls have been answered for a moment."""
        await self._resumed()
        await asyncio.sleep(_WATCH_SECONDS)
        await self._resumed()
        tally, self._tally = self._tally, _Tally()
        return tally

    async def _resumed(self) -> None:
        now = time.perf_counter()
        if not await self._answered.until(
            lambda: min(self._write_began, self._top_began) > now, _RESUME_SECONDS
        ):
            raise Error(f"calls did not resume within {_RESUME_SECONDS:g} s")


@contextlib.asynccontextmanager
async def _steady_traffic(cluster: LocalCluster) -> AsyncIterator[_Traffic]:
    async with (
        aio.connect(cluster.addresses) as writer,
        aio.connect(cluster.addresses) as reader,
        asyncio.TaskGroup() as tasks,
    ):
        await writer.create("benchmark")
        traffic = _Traffic(writer, reader)
        running = [tasks.create_task(traffic.write()), tasks.create_task(traffic.read())]
        await traffic.take_tally()  # The first calls open connections.
        yield traffic
        for task in running:
            task.cancel()


async def _healthy(cluster: LocalCluster) -> str:
    """Waits until the cluster has no problem, and returns the address of its coordinator."""
    async with aio.connect(cluster.addresses) as client:
        status = await client.cluster().init()
    return str(next(n["address"] for n in status["nodes"] if n["id"] == status["coordinator"]))


async def _measure_stalls(cluster: LocalCluster) -> None:
    async with _steady_traffic(cluster) as traffic:
        print(f"No fault: {await traffic.take_tally()}")
        for fault in (signal.SIGKILL, signal.SIGSTOP):
            for index, node in enumerate(cluster.nodes):
                role = ", the coordinator" if node.address == await _healthy(cluster) else ""
                node.process.send_signal(fault)
                print(f"{fault.name} of node {index + 1}{role}: {await traffic.take_tally()}")
                if fault == signal.SIGSTOP:
                    node.process.send_signal(signal.SIGCONT)
                else:
                    await asyncio.to_thread(cluster.restart, index)
                await _healthy(cluster)
                print(f"  Its return: {await traffic.take_tally()}")
        for index in range(_NODES):
            await asyncio.to_thread(cluster.restart, index)
        await _healthy(cluster)
        print(f"Rolling restart: {await traffic.take_tally()}")


async def _measure_cost(cluster: LocalCluster, label: str) -> None:
    pick = random.Random(1)
    async with aio.connect(cluster.addresses) as client:
        arena = await client.create("benchmark")
        before, began = machine.cpu_seconds(cluster.nodes), time.perf_counter()
        await fill(arena, _COST_PLAYERS, lambda: pick.getrandbits(24))
        rate = _COST_PLAYERS / (time.perf_counter() - began)
        await arena.board().count()  # The work is not done until a band has it.
        cpu_seconds = (machine.cpu_seconds(cluster.nodes) - before) * 1000 / _COST_PLAYERS
        print(f"{label}: {rate:,.0f} submits a second, {cpu_seconds:.3f} CPU seconds for 1,000")
        players = map(player_id, pick.choices(range(_COST_PLAYERS), k=_SINGLE_CALLS))
        one = await latency(lambda player: arena.submit(player, pick.getrandbits(24)), players)
        print(f"  One submit: {one}")


def main() -> None:
    """Measures failover and replication, in a temporary folder under the current one."""
    with machine.cluster_of(_NODES, replicas=3) as cluster:
        asyncio.run(_measure_stalls(cluster))
    for replicas, label in ((1, "One replica"), (3, "Three replicas")):
        with machine.cluster_of(_NODES, replicas) as cluster:
            asyncio.run(_measure_cost(cluster, label))


if __name__ == "__main__":
    machine.run(main)
