"""A cluster whose clock stands still, and the timing of steps on it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import machine
from benchmarks.limits.watcher import LoopWatcher
from rankband import aio
from rankband.model.times import from_us, to_us
from rankband_coordinator.tasks import first_cause
from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.processes import on_loopback
from rankband_ops.testing.clock import FileClock

PATIENCE_SECONDS = 300.0  # For one step.

_START = datetime(2030, 1, 7, 12, tzinfo=UTC)
_POLL_SECONDS = 0.2


@dataclass
class Figure:
    step: str
    size: int
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # Of the nodes.
    held_seconds: float = 0.0  # The longest that a node's loop kept another client waiting.
    failure: str = ""


@dataclass
class Bench:
    cluster: LocalCluster
    client: aio.Client
    folder: Path
    share: float
    _clock: FileClock
    _watchers: list[LoopWatcher]
    figures: list[Figure] = field(default_factory=list)

    def of(self, limit: int) -> int:
        return share_of(limit, self.share)

    @property
    def now(self) -> datetime:
        return from_us(self._clock())

    @contextlib.asynccontextmanager
    async def step(
        self, name: str, size: int, most_seconds: float = PATIENCE_SECONDS
    ) -> AsyncIterator[None]:
        """Times the block. If that fails, the figure says why, and the row goes on."""
        figure, nodes = Figure(name, size), self.cluster.nodes
        self._longest_seconds()
        used = {node: machine.cpu_seconds([node]) for node in nodes}
        began = time.perf_counter()
        try:
            async with asyncio.timeout(most_seconds):
                yield
        except Exception as error:
            figure.failure = str(first_cause(error)) or f"not done in {most_seconds:g} s"
        figure.seconds, figure.held_seconds = time.perf_counter() - began, self._longest_seconds()
        figure.cpu_seconds = sum(machine.cpu_seconds([n]) - used.get(n, 0) for n in nodes)
        self.figures.append(figure)

    def _longest_seconds(self) -> float:
        return max(watcher.longest_seconds() for watcher in self._watchers)

    async def advance(self, duration: timedelta) -> None:
        """Returns when every period that is then due is final and archived."""
        self._clock.set(to_us(self.now + duration))
        while (await self.client.cluster().status())["periods"]:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)


def share_of(limit: int, share: float) -> int:
    return max(1, round(limit * share))


@contextlib.contextmanager
def bench_of(nodes: int, partitions: int, share: float) -> Iterator[Bench]:
    """Its client must be closed inside the block."""
    with machine.scratch_folder() as folder, contextlib.ExitStack() as stack:
        clock = FileClock(folder / "clock")
        clock.set(to_us(_START))
        options = [f"--clock-file={folder / 'clock'}"]
        cluster = LocalCluster(nodes, folder, partitions=partitions, options=options)
        stack.enter_context(cluster)
        watchers = [stack.enter_context(LoopWatcher(address)) for address in cluster.addresses]
        client = aio.connect(**on_loopback(cluster.nodes))
        yield Bench(cluster, client, folder, share, clock, watchers)
