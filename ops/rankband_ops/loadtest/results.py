"""A run's tallies, gathered into the JSON that docs/operating/loadtest.md describes."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from rankband_ops.cli.output import print_table, printable
from rankband_ops.loadtest.checks import Verdict
from rankband_ops.loadtest.tally import Outcomes, Tally, combined
from rankband_ops.loadtest.workloads import OPERATIONS, Plan

_FORMAT = 1
_BEHIND_MS = 250
_BEHIND = "the generators fell behind, so these figures are not the cluster's alone"
_CURVE = [25, 50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.99]


class Results:
    def __init__(self, plan: Plan, started: datetime) -> None:
        self.started = started
        self.cpu_seconds = 0.0  # Of all the generators.
        self._plan = plan
        self._whole = Tally()
        self._seconds: list[dict[str, Any]] = []

    def add_second(self, tally: Tally) -> dict[str, Any]:
        """Takes the calls that ended in the next second, and returns its row of the timeline."""
        self._whole.add(tally)
        second = len(self._seconds)
        spans = [phase for phase, start, end in self._plan.spans() if start <= second + 0.5 < end]
        self._seconds.append(
            {
                "second": second + 1,
                "phase": spans[0].name if spans else None,
                "offered": self._plan.rate * spans[0].surge if spans else 0,
                **combined(tally.calls.values()).to_json(),
            }
        )
        return self._seconds[-1]

    def to_json(self, players: int, verdict: Verdict) -> dict[str, Any]:
        plan, calls = self._plan, self._whole.calls
        everything = combined(calls.values())
        late_p50, late_p99 = self._whole.lateness.milliseconds_at([50, 99])
        return {
            "format": _FORMAT,
            "started": self.started.isoformat(),
            "settings": {
                **vars(plan),
                "workload": plan.workload.name,
                "players": players,
                "game_servers": plan.servers,
            },
            "total": everything.to_json(),
            "operations": {
                name: {**outcomes.to_json(), "curve": _curve(outcomes)}
                for name in OPERATIONS
                if (parts := [each for (_, operation), each in calls.items() if operation == name])
                for outcomes in [combined(parts)]
            },
            "phases": [
                {
                    "name": phase.name,
                    "start": start,
                    "end": end,
                    "operations": {
                        name: calls[phase.name, name].to_json()
                        for name in OPERATIONS
                        if (phase.name, name) in calls
                    },
                }
                for phase, start, end in plan.spans()
            ],
            "timeline": self._seconds,
            "failures": dict(everything.failed.most_common()),
            "checks": asdict(verdict),
            "generator": {
                "late_p50_ms": late_p50,
                "late_p99_ms": late_p99,
                "core_share": self.cpu_seconds / plan.processes / plan.seconds,
            },
        }


def _curve(outcomes: Outcomes) -> list[tuple[float, float | None]]:
    """Milliseconds at each percentile that there are enough calls for."""
    count = len(outcomes.answered)
    known = [percentile for percentile in _CURVE if count * (100 - percentile) >= 100]
    return list(zip(known, outcomes.answered.milliseconds_at(known), strict=True)) if known else []


def table_rows(results: dict[str, Any]) -> list[dict[str, str]]:
    """A row for each operation of each phase, for people."""
    return [
        {
            "phase": phase["name"],
            "operation": name,
            "answered/s": f"{row['answered'] / (phase['end'] - phase['start']):,.0f}",
            "failed": f"{row['failed']:,}",
            "inexact": f"{row['inexact']:,}",
            "p50 ms": milliseconds(row["p50_ms"]),
            "p99 ms": milliseconds(row["p99_ms"]),
            "p99.9 ms": milliseconds(row["p99_9_ms"]),
            "max ms": milliseconds(row["max_ms"]),
        }
        for phase in results["phases"]
        for name, row in phase["operations"].items()
    ]


def remarks(results: dict[str, Any]) -> list[str]:
    """What the table does not say: failures by kind, the checks, and how the generator fared."""
    checks, generator = results["checks"], results["generator"]
    return [
        *(f"{count:,} failed: {kind}" for kind, count in results["failures"].items()),
        f"{checks['checked']:,} checks of answers, {checks['wrong']:,} wrong",
        *(f"wrong: {example}" for example in checks["examples"]),
        f"each generator used {generator['core_share']:.0%} of a core, and began calls "
        f"{milliseconds(generator['late_p99_ms'])} ms late at p99",
        *([_BEHIND] if (generator["late_p99_ms"] or 0) > _BEHIND_MS else []),
    ]


def print_summary(results: dict[str, Any]) -> None:
    rows = table_rows(results)
    print_table(rows, numbers=[key for row in rows[:1] for key in row][2:])
    print(*map(printable, remarks(results)), sep="\n", flush=True)


def progress_line(second: dict[str, Any]) -> str:
    return (
        f"{second['second']:4} s  {second['phase'] or 'ending':12} {second['answered']:9,} answered"
        f" {second['failed']:9,} failed   p99 {milliseconds(second['p99_ms'])} ms"
    )


def milliseconds(value: float | None) -> str:
    return "-" if value is None else f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
