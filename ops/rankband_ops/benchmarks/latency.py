"""`make bench-latency`: single calls at a share of capacity, timed from when they were due."""

import asyncio
import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from rankband_ops.benchmarks import machine
from rankband_ops.benchmarks.open_loop import capacity, drive, steady
from rankband_ops.loadtest.generator import Arena
from rankband_ops.loadtest.results import print_summary
from rankband_ops.loadtest.run import filled_arena
from rankband_ops.loadtest.workloads import Plan
from rankband_ops.processes import NodeProcess, on_loopback

_MIX = {"submit": 45, "submit-rank": 10, "rank": 45}
_IN_FLIGHT = 500  # In each process, while capacity is measured.
_PLAYERS = 300_000  # They take the logs of three partitions most of the way to a snapshot.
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
    load: Annotated[
        list[float] | None, typer.Option(min=0, help="A share of capacity. Repeatable. [0.5]")
    ] = None,
    players: Annotated[int, typer.Option(min=100, help="Each is on four boards.")] = _PLAYERS,
    seconds: Annotated[int, typer.Option(min=2, help="For each load.")] = 75,
    capacity_seconds: Annotated[int, typer.Option(min=2)] = 8,
    processes: Annotated[int, typer.Option(min=1, help="That make the calls.")] = 2,
    partitions: Annotated[
        int, typer.Option(min=1, help="Of a cluster. The more, the rarer each one's snapshots.")
    ] = 3,
    json_file: machine.JsonFile = None,
) -> None:
    """Measures the capacity for a mix of single submits and ranks, and then their latency."""
    plan = Plan(steady(_MIX), 1, seconds, processes)
    figures = []
    for count in nodes or [1, 3]:
        with (
            machine.serving(count, partitions) as started,
            filled_arena(on_loopback(started), players) as arena,
        ):
            most = capacity(arena, replace(plan, seconds=capacity_seconds, in_flight=_IN_FLIGHT))
            what = "One node" if count == 1 else f"{count} nodes with {partitions} partitions"
            for share in load or [0.5]:
                print(f"\n{what}, at {share:.0%} of {most:,.0f} calls a second", flush=True)
                measured = _measure(started, arena, replace(plan, rate=share * most))
                figures.append({"nodes": count, "capacity": most, "load": share, **measured})
        machine.write_json(json_file, figures)


if __name__ == "__main__":
    machine.run(main)
