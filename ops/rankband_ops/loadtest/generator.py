"""One process of a load test. It makes each call when it is due, whatever became of the others."""

import asyncio
import contextlib
import gc
import itertools
import math
import random
import resource
import selectors
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rankband import Error, aio
from rankband_ops.loadtest.game_server import Findings, GameServer
from rankband_ops.loadtest.population import Population
from rankband_ops.loadtest.tally import NOT_SENT, Tally, kind_of
from rankband_ops.loadtest.workloads import Plan

Operations = Mapping[str, Callable[[], Awaitable[bool]]]

_CHUNK_CALLS = 2_000
_FULL_SECONDS = 0.002  # The least sleep while no call can be sent, or counting would fill a core.


@dataclass(frozen=True)
class Arena:
    """A leaderboard of the test's own that has all its players, and the way to it."""

    connect: Mapping[str, Any]  # The arguments of `connect`.
    name: str
    population: Population
    cut: str | None  # This cut holds every player's first score.


def arrivals(plan: Plan, process: int) -> Iterator[tuple[str, list[float], list[str]]]:
    """A Poisson process in chunks: a phase, when its calls are due, and their operations."""
    draw = np.random.default_rng([plan.seed, process])
    for phase, start, end in plan.spans():
        rate = plan.rate * phase.surge / plan.processes
        weights = np.array(list(phase.mix.values()))
        edges = np.linspace(start, end, 1 + math.ceil(rate * (end - start) / _CHUNK_CALLS))
        for low, high in itertools.pairwise(edges):
            count = draw.poisson(rate * (high - low))
            operations = draw.choice(list(phase.mix), count, p=weights / weights.sum())
            yield phase.name, np.sort(draw.uniform(low, high, count)).tolist(), operations.tolist()


class Generator:
    """Its memory is bounded by `plan.in_flight`: a call beyond that is counted, not queued."""

    def __init__(self, plan: Plan, process: int, servers: Sequence[Operations]) -> None:
        self._plan = plan
        self._process = process
        self._servers = servers
        self._draw = random.Random(f"{plan.seed} {process}")  # Each server's calls are Poisson too.
        self._in_flight: set[asyncio.Task[None]] = set()
        self._tally = Tally()
        self._clock = asyncio.get_running_loop().time

    async def run(self, start: float, report: Callable[[Tally], None]) -> None:
        """Reports on every second from `start`, until the last call has ended."""
        calling = asyncio.create_task(self._make_calls(start))
        for second in itertools.count(1):
            left = start + second - self._clock()
            if second <= self._plan.seconds:
                await asyncio.sleep(left)
            else:
                await asyncio.wait([calling], timeout=max(left, 0))
            tally, self._tally = self._tally, Tally()
            report(tally)
            if calling.done() and (calling.exception() or second >= self._plan.seconds):
                break
        calling.result()

    async def _make_calls(self, start: float) -> None:
        """Each time it wakes, it begins all the calls that are due."""
        woken = -math.inf
        async with asyncio.TaskGroup() as tasks:
            for phase, times, operations in arrivals(self._plan, self._process):
                unsent: Counter[str] = Counter()
                for offset, operation in zip(times, operations, strict=True):
                    if start + offset > woken:
                        self._note_unsent(phase, unsent)
                        early = start + offset - self._clock()
                        await asyncio.sleep(
                            early if self._has_room() else max(early, _FULL_SECONDS)
                        )
                        woken = self._clock()
                    if self._has_room():
                        task = tasks.create_task(self._call(phase, operation, start + offset))
                        self._in_flight.add(task)
                        task.add_done_callback(self._in_flight.discard)
                    else:
                        unsent[operation] += 1
                self._note_unsent(phase, unsent)

    def _has_room(self) -> bool:
        return len(self._in_flight) < self._plan.in_flight

    def _note_unsent(self, phase: str, unsent: Counter[str]) -> None:
        while unsent:
            operation, count = unsent.popitem()
            self._tally.calls[phase, operation].fail(NOT_SENT, count)

    async def _call(self, phase: str, operation: str, due: float) -> None:
        self._tally.lateness.record(self._clock() - due)
        try:
            exact = await self._draw.choice(self._servers)[operation]()
        except Error as error:
            self._tally.calls[phase, operation].fail(kind_of(error))
        else:
            outcomes = self._tally.calls[phase, operation]
            outcomes.answered.record(self._clock() - due)
            outcomes.inexact += not exact


def generate(arena: Arena, plan: Plan, process: int, parent: Connection) -> None:
    """Sends None when it is ready, and is told when to start by the machine's monotonic clock.

    Then it sends a tally for each second, and last its findings and CPU seconds, or an error.
    """

    async def run() -> None:
        findings = Findings()
        async with contextlib.AsyncExitStack() as clients:
            servers = []
            for number in plan.servers_in(process):
                client = await clients.enter_async_context(aio.connect(**arena.connect))
                leaderboard = client.leaderboard(arena.name)
                server = GameServer(leaderboard, plan, arena.population, number, findings)
                await server.board.count(min_cut=arena.cut)
                servers.append(server.operations)
            gc.freeze()
            gc.set_threshold(50_000)  # Its own pauses would count as the cluster's.
            parent.send(None)
            start, cpu_seconds = parent.recv(), time.process_time()
            await Generator(plan, process, servers).run(start, parent.send)
            parent.send((findings, time.process_time() - cpu_seconds))

    # select() wakes to the microsecond. epoll rounds up to a millisecond, so calls would be late.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):  # Each game server has a socket for each node.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with contextlib.suppress(ConnectionError, EOFError):  # The parent has gone.
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(run())
        except Exception as error:
            parent.send(error if isinstance(error, Error) else Error(f"a generator: {error!r}"))
