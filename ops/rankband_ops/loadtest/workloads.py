"""What a load test does, and when."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from rankband.errors import InvalidArgument, quoted
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.checks import check_number, check_whole

OPERATIONS = ("submit", "submit-rank", "submit-batch", "rank", "around", "top", "cached-top")

MOST_PLAYERS = 100_000_000
MOST_RATE = 200_000  # For each process, in a surge. Past it, even counting the calls falls behind.
MOST_SECONDS = 3_600
MOST_PROCESSES = 64
MOST_CLIENTS = 256
MOST_SERVERS = 2_000  # In each process.
MOST_IN_FLIGHT = 100_000
_PLAY = {"submit": 45, "submit-rank": 5, "rank": 25, "around": 2, "top": 1, "cached-top": 22}
_RUSH = {"submit": 50, "submit-rank": 35, "rank": 10, "cached-top": 5}
_RESULTS = {"submit": 5, "rank": 55, "around": 4, "top": 1, "cached-top": 35}
_STORM = {"submit": 5, "rank": 20, "around": 0.5, "top": 0.5, "cached-top": 74}


@dataclass(frozen=True)
class Phase:
    name: str
    share: float  # Of the run's time.
    surge: float  # Times the run's rate.
    mix: Mapping[str, float]  # A weight for each operation.
    ends_season: bool = False  # As it begins.


@dataclass(frozen=True)
class Workload:
    name: str
    phases: tuple[Phase, ...]
    reads: Literal["all-time", "first season", "current season"] = "all-time"
    sets_records: bool = False  # With every submit.

    def with_mix(self, weights: Mapping[str, str]) -> Self:
        for operation, weight in weights.items():
            if operation not in OPERATIONS:
                known = ", ".join(OPERATIONS)
                raise InvalidArgument(f"an operation is one of {known}, not {quoted(operation)}")
            if not (weight.isdecimal() and len(weight) <= 6 and int(weight)):
                raise InvalidArgument(f"a weight is from 1 to 999999, not {quoted(weight)}")
        mix = {operation: int(weight) for operation, weight in weights.items()}
        return replace(self, phases=tuple(replace(p, mix=mix or p.mix) for p in self.phases))


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("steady", (Phase("play", 1, 1, _PLAY),)),
        Workload(
            "finish",
            (
                Phase("play", 0.4, 1, _PLAY),
                Phase("last matches", 0.2, 3, _RUSH),
                Phase("results", 0.4, 2, _RESULTS, ends_season=True),
            ),
            reads="first season",
        ),
        Workload(
            "read-storm",
            (
                Phase("before", 0.25, 1, _PLAY),
                Phase("storm", 0.5, 10, _STORM),
                Phase("after", 0.25, 1, _PLAY),
            ),
        ),
        Workload(
            "midnight",
            (
                Phase("evening", 0.4, 1, _PLAY),
                Phase("reset", 0.2, 2, _PLAY, ends_season=True),
                Phase("morning", 0.4, 1, _PLAY),
            ),
            reads="current season",
        ),
    )
}


@dataclass(frozen=True)
class Plan:
    workload: Workload
    rate: float  # Calls a second, of all the processes together.
    seconds: int
    processes: int
    clients: int = 1  # In each process.
    in_flight: int = 2_000  # In each process. A call that is due beyond this is not sent.
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    seed: int = 1
    game_servers: int | None = None  # Of all processes together, in place of `clients`.

    def __post_init__(self) -> None:
        check_whole("the seconds", self.seconds, 1, MOST_SECONDS)
        check_whole("the processes", self.processes, 1, MOST_PROCESSES)
        surge = max(phase.surge for phase in self.workload.phases)
        what = f"the rate of {quoted(self.workload.name)} from {self.processes} processes"
        check_number(what, self.rate, 1, int(MOST_RATE * self.processes / surge))
        check_whole("the clients", self.clients, 1, MOST_CLIENTS)
        if self.game_servers is not None:
            what = f"the game servers of {self.processes} processes"
            check_whole(what, self.game_servers, 1, MOST_SERVERS * self.processes)
            if self.game_servers < self.processes:
                raise InvalidArgument("each process needs at least one game server")
        check_whole("the calls in flight", self.in_flight, 1, MOST_IN_FLIGHT)
        check_number("the timeout", self.timeout, 0.001, 600)
        check_whole("the seed", self.seed, 0, 2**32 - 1)

    @property
    def servers(self) -> int:
        """Each game server has a client of its own, with its own connections."""
        return self.game_servers or self.processes * self.clients

    def servers_in(self, process: int) -> range:
        return range(process, self.servers, self.processes)

    def spans(self) -> list[tuple[Phase, float, float]]:
        """Each phase, with the seconds into the run at which it starts and ends."""
        phases = self.workload.phases
        whole = math.fsum(phase.share for phase in phases)
        edges = [
            self.seconds * math.fsum(phase.share for phase in phases[:count]) / whole
            for count in range(len(phases) + 1)
        ]
        return list(zip(phases, edges, edges[1:], strict=False))
