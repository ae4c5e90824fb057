"""`make bench-costs`: the CPU time of each operation, and of its parts, for sizing a cluster."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any

import typer
import uvloop

import rankband
from rankband import aio
from rankband_ops.benchmarks import machine
from rankband_ops.benchmarks.known_players import KnownPlayers
from rankband_ops.benchmarks.served import calls_served
from rankband_ops.command.output import print_table
from rankband_ops.loadtest.generator import Arena
from rankband_ops.loadtest.run import filled_arena
from rankband_ops.processes import NodeProcess, on_loopback

_FEW, _MANY = 100, 1_000  # Both reach every partition and band, so they differ only in rows.
_METHODS = ("submit", "append", "pull", "lookup", "count")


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


def parts(one_band: Mapping[str, Cost], split: Mapping[str, Cost], bands: int) -> dict[str, float]:
    """The nodes' CPU microseconds for each part, as differences between calls."""

    def row(name: str) -> float:
        many, few = one_band[f"{name} {_MANY}"], one_band[f"{name} {_FEW}"]
        return (many.nodes_us - few.nodes_us) / (_MANY - _FEW)

    def more_us(name: str) -> float:
        return split[name].nodes_us - one_band[name].nodes_us

    found = {
        "a submitted row, on four boards and all replicas": row("submit"),
        "a ranked row": row("rank"),
        "a message, which is half of a lone rank": one_band["rank 1"].nodes_us / 2,
        "one more band in a rank": more_us("rank 1") / (bands - 1),
        "one more band in a top 100": more_us("top 100") / (bands - 1),
    }
    # With more nodes than replicas, a split makes more of them follow the feeds.
    more_rounds = split["submit 1"].requests["pull"] - one_band["submit 1"].requests["pull"]
    if more_rounds > 1:
        found["a feed round"] = more_us("submit 1") / more_rounds
    return found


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


async def _measure(
    nodes: list[NodeProcess], arena: Arena, bands: int, seconds: float, idle_seconds: float
) -> dict[str, Any]:
    async with aio.connect(**arena.connect) as client:
        leaderboard = client.leaderboard(arena.name)
        board, known = (
            leaderboard.board(),
            KnownPlayers(leaderboard, arena.population, regions=True),
        )
        calls: dict[str, Callable[[], Awaitable[object]]] = {
            **{f"submit {rows}": partial(known.submit, rows) for rows in (1, _FEW, _MANY)},
            **{f"rank {rows}": partial(known.rank, rows) for rows in (1, _FEW, _MANY)},
            "top 100": partial(board.top, 100),
        }
        await board.count(min_cut=arena.cut)
        await machine.until_quiet(nodes)
        idle = await _usage(nodes, partial(asyncio.sleep, idle_seconds))
        cores = [each / idle.seconds for each in idle.cpu_seconds]
        print(f"Idle, the share of a core for each: {', '.join(f'{each:.2%}' for each in cores)}")
        costs: dict[int, dict[str, Cost]] = {}
        for count in (1, bands):
            if count > 1:
                await board.split(into=count)
                await machine.until_quiet(nodes)
            costs[count] = {
                name: await _cost(nodes, call, seconds, idle) for name, call in calls.items()
            }
            hosts = {node for band in await board.bands() for node in band.nodes}
            print(f"Bands: {count}, on {len(hosts)} of the nodes")
            _print_costs(costs[count])
    found = parts(costs[1], costs[bands], bands)
    print(*(f"{us:8,.1f} µs for {part}" for part, us in found.items()), sep="\n", flush=True)
    by_bands = {n: {name: asdict(cost) for name, cost in each.items()} for n, each in costs.items()}
    return {"nodes": len(nodes), "idle_cores": cores, "by_bands": by_bands, "parts_us": found}


def main(
    nodes: Annotated[list[int] | None, typer.Option(min=1, help="Repeatable. [1, 3, 6]")] = None,
    players: Annotated[int, typer.Option(min=1_000, help="Each is on four boards.")] = 100_000,
    bands: Annotated[int, typer.Option(min=2, help="That the board is then split into.")] = 4,
    seconds: Annotated[float, typer.Option(min=0.01, help="For each kind of call.")] = 2,
    idle_seconds: Annotated[float, typer.Option(min=0.01)] = 15,
    partitions: Annotated[int | None, typer.Option(min=1, help="By default, as in init.")] = None,
    json_file: machine.JsonFile = None,
) -> None:
    """Makes one call at a time, with 1, 100 and 1,000 rows, on one band and on several.

    Beside its CPU time are the requests that it caused. An append carries a record to a backup,
    and a pull is a round of a feed.
    """
    figures = []
    for count in nodes or [1, 3, 6]:
        print(f"\nNodes: {count}", flush=True)
        with machine.serving(count, partitions) as started:
            with rankband.connect(**on_loopback(started)) as client:
                client.cluster().settings(paused=True)
            with filled_arena(on_loopback(started), players) as arena:
                figures.append(uvloop.run(_measure(started, arena, bands, seconds, idle_seconds)))
        machine.write_json(json_file, figures)


if __name__ == "__main__":
    machine.run(main)
