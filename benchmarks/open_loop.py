"""What the benchmarks that are load tests share."""

import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rankband import Error
from rankband_ops.loadtest import run
from rankband_ops.loadtest.generator import Arena
from rankband_ops.loadtest.tally import NOT_SENT
from rankband_ops.loadtest.workloads import Phase, Plan, Workload

_FLOOD_RATE = 100_000  # From each process.


def steady(mix: Mapping[str, float]) -> Workload:
    return Workload("steady", (Phase("play", 1, 1, mix),))


def drive(
    arena: Arena, plan: Plan, on_second: Callable[[dict[str, Any]], None] = lambda second: None
) -> dict[str, Any]:
    """As a load test does. There are no figures for wrong answers."""
    results = run.drive(arena, plan, on_second)
    run.require_right(results)
    return results


def capacity(arena: Arena, plan: Plan) -> float:
    """The calls answered in a second while all that the plan allows are in flight."""
    results = drive(arena, replace(plan, rate=_FLOOD_RATE * plan.processes))
    if list(results["failures"]) != [NOT_SENT]:
        raise Error(f"cannot measure capacity, as the failures were {results['failures']}")
    warm = results["timeline"][math.ceil(plan.seconds / 4) : plan.seconds]
    return statistics.fmean(second["answered"] for second in warm)
