"""`make bench-latency`: single calls from many game servers, timed from when they were due."""

import asyncio
import contextlib
import math
import statistics
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import rankband
from benchmarks import machine
from benchmarks.open_loop import drive, steady
from rankband_ops.loadtest.generator import Arena
from rankband_ops.loadtest.results import print_summary
from rankband_ops.loadtest.run import filled_arena
from rankband_ops.loadtest.workloads import Plan
from rankband_ops.local.processes import NodeProcess, on_loopback

# Of 55 calls, 40 are submits and 15 are ranks.
_MIX = {"submit": 37, "submit-rank": 3, "rank": 12}
_OPERATIONS_PER_CALL = 52 / 55
_RATES = {1: (1_150, 2_300), 3: (570, 1_150)}  # Calls a second, by the number of nodes.
_WRITTEN = {
    "snapshots of partitions": "partitions/*/snapshot",
    "snapshots of bands": "bands/*/snapshot",
    "run files": "*/*/*.run",
}


class _Written:
    """The files that nodes write from now on. They show that a run met merges and snapshots."""

    def __init__(self, nodes: list[NodeProcess]) -> None:
        self._nodes = nodes
        self._seen: dict[str, set[tuple[Path, int]]] = {kind: set() for kind in _WRITTEN}
        self.look()
        self._before = {kind: len(seen) for kind, seen in self._seen.items()}

    def look(self) -> None:
        for kind, pattern in _WRITTEN.items():
            for path in (path for node in self._nodes for path in node.data.glob(pattern)):
                with contextlib.suppress(FileNotFoundError):
                    self._seen[kind].add((path, path.stat().st_mtime_ns))

    def counts(self) -> dict[str, int]:
        return {kind: len(seen) - self._before[kind] for kind, seen in self._seen.items()}


def _measure(nodes: list[NodeProcess], arena: Arena, plan: Plan) -> dict[str, Any]:
    asyncio.run(machine.until_quiet(nodes))
    written, cpu_seconds = _Written(nodes), {}

    def on_second(_: object) -> None:
        written.look()
        cpu_seconds[time.monotonic()] = machine.cpu_seconds(nodes)

    results = drive(arena, plan, on_second)
    first, *_, last = cpu_seconds
    cores = (cpu_seconds[last] - cpu_seconds[first]) / (last - first)
    print_summary(results)
    files = ", ".join(f"{count} {kind}" for kind, count in written.counts().items())
    print(f"the nodes used {cores:.0%} of a core in all, and wrote {files}", flush=True)
    return {"node_cores": cores, "written": written.counts(), "results": results}


def main(
    nodes: Annotated[list[int] | None, typer.Option(min=1, help="Repeatable. [1, 3]")] = None,
    rate: Annotated[
        list[int] | None,
        typer.Option(min=2, help="Calls a second. Repeatable. [1150, 2300] or [570, 1150]"),
    ] = None,
    game_servers: Annotated[int, typer.Option(min=1, max=256)] = 40,
    players: Annotated[int, typer.Option(min=1_000, help="Each is on four boards.")] = 300_000,
    bands: Annotated[int, typer.Option(min=1, help="Of the board that is read, in a cluster.")] = 4,
    seconds: Annotated[int, typer.Option(min=2, help="Of each run.")] = 30,
    runs: Annotated[int, typer.Option(min=1, help="The median is reported.")] = 3,
    partitions: Annotated[int | None, typer.Option(min=1, help="By default, as in init.")] = None,
    json_file: machine.JsonFile = None,
) -> None:
    """Game servers make single calls, 40 submits to 15 ranks, each through a client of its own."""
    figures = []
    headline: dict[str, float] = {}
    for count in nodes or list(_RATES):
        with (
            machine.serving(count, partitions) as started,
            filled_arena(on_loopback(started), players) as arena,
        ):
            if count > 1:
                with rankband.connect(**arena.connect) as client:
                    client.cluster().settings(paused=True)
                    client.leaderboard(arena.name).board().split(into=bands)
            for calls in rate or _RATES.get(count, _RATES[3]):
                print(f"\n{(what := f'nodes: {count}, calls a second: {calls:,}')}", flush=True)
                plan = Plan(steady(_MIX), calls * _OPERATIONS_PER_CALL, seconds, 1, game_servers)
                measured = [_measure(started, arena, replace(plan, seed=n)) for n in range(runs)]
                figures.append({"nodes": count, "rate": calls, "runs": measured})
                medians = _medians(measured)
                print(
                    "Medians:",
                    *(f"  {name}: {value:,.2f}" for name, value in medians.items()),
                    sep="\n",
                )
                headline |= {f"{what}, {name}": value for name, value in medians.items()}
        machine.write_json(json_file, {"headline": headline, "runs": figures})


def _medians(runs: list[dict[str, Any]]) -> dict[str, float]:
    """An operation that was never answered counts as infinitely slow."""
    medians = {
        f"{operation} {figure}": statistics.median(
            run["results"]["operations"][operation][figure] or math.inf for run in runs
        )
        for operation in _MIX
        for figure in ("p50_ms", "p99_ms")
    }
    return medians | {"nodes' cores": statistics.median(run["node_cores"] for run in runs)}


if __name__ == "__main__":
    machine.run(main)
