"""`make bench-costs`: the CPU time of each operation, for sizing a cluster."""

import asyncio
import contextlib
import itertools
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any

import grpc
import typer
import uvloop

import rankband
from benchmarks import machine
from benchmarks.known_players import KnownPlayers
from benchmarks.served import calls_served
from rankband import aio
from rankband.transport import CHANNEL_OPTIONS
from rankband_ops.cli.output import print_table
from rankband_ops.loadtest.generator import Arena
from rankband_ops.loadtest.population import player_id, region_of
from rankband_ops.loadtest.run import filled_arena
from rankband_ops.local.processes import NodeProcess, on_loopback
from rankband_protos.v1 import leaderboard_pb2 as pb

_ROWS = 1, 100, 1_000  # The last two reach every partition and band, so they differ only in rows.
_SERVICE = "rankband.v1.LeaderboardService"
_METHODS = ("submit", "append", "push", "pull", "lookup", "count")


@dataclass(frozen=True)
class Cost:
    """Of one call, made while no other is in flight, less what the nodes do when idle."""

    nodes_us: float  # The CPU time of all the nodes.
    client_us: float
    requests: Mapping[str, float]  # That the nodes served for it, by method.


@dataclass(frozen=True)
class _Usage:
    seconds: float
    cpu_seconds: list[float]  # Of each node.
    requests: Counter[str]


async def _usage(nodes: list[NodeProcess], work: Callable[[], Awaitable[object]]) -> _Usage:
    served = calls_served(nodes)
    began, before = time.monotonic(), [machine.cpu_seconds([node]) for node in nodes]
    await work()
    await machine.until_quiet(nodes)
    used = [machine.cpu_seconds([node]) - old for node, old in zip(nodes, before, strict=True)]
    return _Usage(time.monotonic() - began, used, calls_served(nodes) - served)


async def _cost(
    nodes: list[NodeProcess], call: Callable[[], Awaitable[object]], seconds: float, idle: _Usage
) -> Cost:
    calls, client_seconds = 0, 0.0

    async def repeat() -> None:
        nonlocal calls, client_seconds
        end, before = time.monotonic() + seconds, time.process_time()
        while not calls or time.monotonic() < end:
            await call()
            calls += 1
        client_seconds = time.process_time() - before

    await call()  # It may open connections.
    used = await _usage(nodes, repeat)
    share = used.seconds / idle.seconds
    return Cost(
        (sum(used.cpu_seconds) - share * sum(idle.cpu_seconds)) / calls * 1e6,
        client_seconds / calls * 1e6,
        {m: max(0, used.requests[m] - share * idle.requests[m]) / calls for m in _METHODS},
    )


def _print_costs(costs: Mapping[str, Cost]) -> None:
    rows = [
        {
            "call": name,
            "nodes us": f"{cost.nodes_us:,.0f}",
            "client us": f"{cost.client_us:,.0f}",
            **{f"{method}s": f"{count:.1f}" for method, count in cost.requests.items()},
        }
        for name, cost in costs.items()
    ]
    print_table(rows, numbers=list(rows[0])[1:])


class _PublicCalls:
    """Calls of the public API, to one node after another."""

    def __init__(self, channels: Sequence[grpc.aio.Channel], arena: Arena) -> None:
        self._arena = arena
        self._draw = random.Random(2)
        self._ranks: Iterator[Any]
        self._submits: Iterator[Any]
        self._ranks, self._submits = (
            itertools.cycle([c.unary_unary(f"/{_SERVICE}/{name}") for c in channels])
            for name in ("Rank", "Submit")
        )

    async def rank(self) -> None:
        player = player_id(self._draw.randrange(self._arena.population.size))
        request = pb.RankRequest(board=pb.Board(leaderboard=self._arena.name), player=player)
        if not pb.RankResponse.FromString(await next(self._ranks)(request.SerializeToString())).cut:
            raise rankband.Error("a rank was missing")

    async def submit(self) -> None:
        number = self._draw.randrange(self._arena.population.size)
        score = self._arena.population.play(self._draw, number)
        scope = {"region": region_of(number)}
        row = pb.Submission(player=player_id(number), score=str(score), scope=scope)
        request = pb.SubmitRequest(leaderboard=self._arena.name, submission=row)
        await next(self._submits)(request.SerializeToString())


async def _measure(
    nodes: list[NodeProcess], arena: Arena, bands: int, seconds: float, idle_seconds: float
) -> dict[str, Any]:
    async with aio.connect(**arena.connect) as client, contextlib.AsyncExitStack() as stack:
        leaderboard = client.leaderboard(arena.name)
        board = leaderboard.board()
        known = KnownPlayers(leaderboard, arena.population, regions=True)
        channels = [grpc.aio.insecure_channel(node.address, CHANNEL_OPTIONS) for node in nodes]
        public = _PublicCalls([await stack.enter_async_context(c) for c in channels], arena)
        calls: dict[str, Callable[[], Awaitable[object]]] = {
            **{f"submit {rows}": partial(known.submit, rows) for rows in _ROWS},
            **{f"rank {rows}": partial(known.rank, rows) for rows in _ROWS},
            "top 100": partial(board.top, 100),
            "public submit": public.submit,
            "public rank": public.rank,
        }
        await board.count(min_cut=arena.cut)
        if bands > 1:
            await board.split(into=bands)
        await machine.until_quiet(nodes)
        idle = await _usage(nodes, partial(asyncio.sleep, idle_seconds))
        cores = [each / idle.seconds for each in idle.cpu_seconds]
        print(f"Idle, the share of a core for each: {', '.join(f'{each:.2%}' for each in cores)}")
        costs = {name: await _cost(nodes, call, seconds, idle) for name, call in calls.items()}
    _print_costs(costs)
    return {"idle_cores": cores, "costs": {name: asdict(cost) for name, cost in costs.items()}}


def main(
    nodes: Annotated[
        list[int] | None, typer.Option(min=1, help="Repeatable. [1, 3, 6, 12]")
    ] = None,
    players: Annotated[int, typer.Option(min=1_000, help="Each is on four boards.")] = 100_000,
    bands: Annotated[int, typer.Option(min=1, help="Of the board that is read, in a cluster.")] = 8,
    seconds: Annotated[float, typer.Option(min=0.01, help="For each kind of call.")] = 2,
    idle_seconds: Annotated[float, typer.Option(min=0.01)] = 10,
    partitions: Annotated[int | None, typer.Option(min=1, help="By default, as in init.")] = None,
    json_file: machine.JsonFile = None,
) -> None:
    """Makes one call at a time, with 1, 100 and 1,000 rows.

    Beside its CPU time are the requests that it caused, within a node too. An append carries a
    record to a follower, and a push or a pull carries changes to another node's bands.
    """
    runs, headline = {}, {}
    for count in nodes or [1, 3, 6, 12]:
        split = bands if count > 1 else 1
        print(f"\nNodes: {count}, bands: {split}", flush=True)
        with machine.serving(count, partitions) as started:
            with rankband.connect(**on_loopback(started)) as client:
                client.cluster().settings(paused=True)
            with filled_arena(on_loopback(started), players) as arena:
                runs[count] = uvloop.run(_measure(started, arena, split, seconds, idle_seconds))
        for name, cost in runs[count]["costs"].items():
            headline[f"nodes: {count}, {name}, nodes' µs"] = cost["nodes_us"]
            headline[f"nodes: {count}, {name}, client's µs"] = cost["client_us"]
        machine.write_json(json_file, {"headline": headline, "runs": runs})


if __name__ == "__main__":
    machine.run(main)
