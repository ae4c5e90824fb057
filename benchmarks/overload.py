"""`make bench-overload`: a cluster at several times its capacity, and then at half of it again."""

import asyncio
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import typer

import rankband
from benchmarks import machine
from benchmarks.open_loop import capacity, drive, steady
from benchmarks.served import calls_served
from rankband_ops.loadtest.game_server import BATCH
from rankband_ops.loadtest.generator import Arena
from rankband_ops.loadtest.results import print_summary, progress_line
from rankband_ops.loadtest.run import filled_arena
from rankband_ops.loadtest.workloads import MOST_IN_FLIGHT, Phase, Plan
from rankband_ops.local.processes import NodeProcess, on_loopback

_MIX = {"submit-batch": 1, "rank": 4}  # The ranks cost next to nothing beside a batch.
_WINDOWS = ("hourly", "daily", "weekly", "monthly")
_CALM = 0.5  # Of capacity.
_CALM_SECONDS = 5
_IN_FLIGHT = 16  # In each process, while capacity is measured.
_SERVED = "share of capacity served in whole batches"
_WELL_MS = 2_000
_SHOWN_SECONDS = 5
_PATIENT_SECONDS = 60.0


def seconds_to_recover(after: Sequence[dict[str, Any]]) -> int | None:
    """Until the last second that had a failure, no answer or a p99 over 2 s. None if it ends so."""
    unwell = [
        number
        for number, second in enumerate(after, 1)
        if second["failed"] or not second["answered"] or second["p99_ms"] > _WELL_MS
    ]
    return None if len(after) in unwell else max(unwell, default=0)


def _epochs(status: dict[str, Any]) -> dict[int, int]:
    return {partition["number"]: partition["epoch"] for partition in status["partitions"]}


def _measure(nodes: list[NodeProcess], arena: Arena, plan: Plan) -> dict[str, Any]:
    memory = []

    def on_second(second: dict[str, Any]) -> None:
        heap = max(machine.status_bytes(node, "RssAnon") for node in nodes)
        memory.append({"second": second["second"], "heap_bytes": heap})
        if not second["second"] % _SHOWN_SECONDS:
            memory[-1]["mapped_bytes"] = mapped = max(map(machine.memory_bytes, nodes))
            sizes = f"heap {heap / 1e6:,.0f} MB, with mapped runs {mapped / 1e6:,.0f} MB"
            print(f"{progress_line(second):80}{sizes}", flush=True)

    with rankband.connect(**arena.connect) as client:
        cluster = client.cluster()
        before, logged = cluster.status(), cluster.log()
        refused = calls_served(nodes, "unavailable")
        results = drive(arena, plan, on_second)
        refused = calls_served(nodes, "unavailable") - refused
        after = cluster.status(timeout=_PATIENT_SECONDS)
        events = [line for time, line in cluster.log() if (time, line) not in logged]
    return {
        "memory": memory,
        "refused": refused,
        "epochs_changed": len(_epochs(after).items() - _epochs(before).items()),
        "events": events,
        "problems": after["problems"],
        "results": results,
    }


def _report(figures: dict[str, Any]) -> None:
    refused = ", ".join(f"{count:,} {method}" for method, count in figures["refused"].items())
    heaps = [each["heap_bytes"] / 1e6 for each in figures["memory"]]
    recovery = figures["seconds_to_recover"]
    print_summary(figures["results"])
    print(
        f"Requests that nodes refused: {refused or 'none'}",
        f"The largest heap: {heaps[0]:,.0f} MB at first, {max(heaps):,.0f} at most, "
        f"{heaps[-1]:,.0f} at last",
        f"Served in whole batches meanwhile: {figures['headline'][_SERVED]:.0%} of capacity",
        f"Partitions with a new epoch: {figures['epochs_changed']}",
        *(f"The cluster's log: {line}" for line in figures["events"]),
        *(f"A problem at the end: {line}" for line in figures["problems"]),
        "It had not recovered by the end"
        if recovery is None
        else f"From {recovery} s after the overload, no call failed and p99 was under 2 s",
        sep="\n",
    )


def main(
    nodes: Annotated[int, typer.Option(min=1)] = 3,
    times: Annotated[float, typer.Option(min=1, help="The load, in capacities.")] = 5,
    seconds: Annotated[int, typer.Option(min=1, help="Of overload.")] = 60,
    after: Annotated[int, typer.Option(min=1, help="Seconds at half of capacity after it.")] = 60,
    capacity_seconds: Annotated[int, typer.Option(min=2)] = 16,
    players: Annotated[int, typer.Option(min=1_000)] = 100_000,
    processes: Annotated[int, typer.Option(min=1, help="That make the calls.")] = 1,
    clients: Annotated[
        int, typer.Option(min=1, help="In each. A few would hold the overload back themselves.")
    ] = 32,
    partitions: Annotated[int | None, typer.Option(min=1, help="By default, as in init.")] = None,
    timeout: Annotated[float, typer.Option(help="Of each call.")] = 10,
    json_file: machine.JsonFile = None,
) -> None:
    """Overloads a cluster with batches of submits. Memory is that of the largest node.

    So that the nodes give way before the generators do, each side has half of the cores, and
    every submit changes twelve boards.
    """
    batches = replace(steady({"submit-batch": 1}), sets_records=True)
    flood = Plan(batches, 1, capacity_seconds, processes, clients, _IN_FLIGHT, _PATIENT_SECONDS)
    phases = (
        Phase("before", _CALM_SECONDS, _CALM, _MIX),
        Phase("overload", seconds, times, _MIX),
        Phase("after", after, _CALM, _MIX),
    )
    end, workload = _CALM_SECONDS + seconds, replace(batches, name="overload", phases=phases)
    plan = Plan(workload, 1, end + after, processes, clients, MOST_IN_FLIGHT, timeout)
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[len(cores) // 2 :])  # Children inherit it.
    with machine.serving(nodes, partitions) as started:
        os.sched_setaffinity(0, cores[: len(cores) // 2] or cores)
        with filled_arena(on_loopback(started), players, more_windows=_WINDOWS) as arena:
            most = capacity(arena, flood)
            print(f"Capacity: {most * BATCH:,.0f} submits a second, in batches of {BATCH:,}")
            asyncio.run(machine.until_quiet(started))
            figures = _measure(started, arena, replace(plan, rate=most * sum(_MIX.values())))
    figures["submits_a_second"] = most * BATCH
    figures["seconds_to_recover"] = seconds_to_recover(
        figures["results"]["timeline"][end : end + after]
    )
    recovery = figures["seconds_to_recover"]
    whole = figures["results"]["phases"][1]["operations"]["submit-batch"]["answered"]
    figures["headline"] = {
        _SERVED: whole / seconds / most,
        "seconds to recover": math.inf if recovery is None else recovery,
    }
    _report(figures)
    machine.write_json(json_file, figures)


if __name__ == "__main__":
    machine.run(main)
