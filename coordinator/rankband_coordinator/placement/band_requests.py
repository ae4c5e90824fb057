"""What an operator asks of the bands. A request is met by a step, and asking again is harmless."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, NotFound, counted
from rankband.model.keys import END_OF_KEYS, FIRST_KEY
from rankband.model.map import Band
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.balance.layout import Layout, swapped
from rankband_coordinator.placement.balance.piece import Piece
from rankband_coordinator.placement.balance.required import pin_edges
from rankband_coordinator.placement.hosts import Placement, hosts_for, suits, zone_clashes
from rankband_coordinator.placement.steps import NEW, Proposal
from rankband_coordinator.report import Reports


class BandRequest(Protocol):
    def bands(self, state: ClusterState) -> list[Band]:
        """The bands that the request would replace."""

    def is_met(self, state: ClusterState) -> bool: ...

    def propose(self, state: ClusterState, reports: Reports) -> Proposal:
        """Raises `Conflict` with the reason if the step may not be taken."""


@dataclass(frozen=True)
class Reshape:
    """Strictly between `start` and `end`, bands begin at `boundaries` and nowhere else.

    With `start` equal to `end`, it is the request for one boundary there. The planner leaves these
    boundaries alone until they are released.
    """

    start: bytes
    end: bytes
    boundaries: tuple[bytes, ...]
    reason: str

    def __post_init__(self) -> None:
        inside = all(self.start <= boundary <= self.end for boundary in self.boundaries)
        ascending = all(a < b for a, b in pairwise(self.boundaries))
        if not (inside and ascending and FIRST_KEY <= self.start <= self.end <= END_OF_KEYS):
            raise InvalidArgument("the boundaries must be in order and inside the range")
        if len(self.boundaries) >= limits.SPLIT_BANDS:
            raise InvalidArgument(f"one step makes at most {limits.SPLIT_BANDS} bands")

    def bands(self, state: ClusterState) -> list[Band]:
        return [
            band
            for band in state.bands
            if (band.start < self.end and self.start < band.end) or band.start in self.boundaries
        ]

    def is_met(self, state: ClusterState) -> bool:
        inside = {band.start for band in state.bands if self.start < band.start < self.end}
        return inside <= set(self.boundaries) <= {band.start for band in state.bands if band.manual}

    def propose(self, state: ClusterState, reports: Reports) -> Proposal:
        old, layout = self.bands(state), Layout(state, reports)
        if len(old) > limits.SPLIT_BANDS:
            raise InvalidArgument(f"one step replaces at most {limits.SPLIT_BANDS} bands")
        placement = Placement(state, (band.nodes for band in state.all_bands if band not in old))
        ranges = list(pairwise(sorted({old[0].start, *self.boundaries, old[-1].end})))
        if len(ranges) > len(old) and not layout.may_split:
            raise Conflict(f"no band is split once there are {limits.BANDS:,}")
        nbytes = sum(Piece.of(band, reports).nbytes for band in old) / len(ranges)
        new: list[Band] = []
        for start, end in ranges:
            band = Band(NEW, start, end, (), start in self.boundaries or old[0].manual)
            if same := [kept for kept in old if (kept.start, kept.end) == (start, end)]:
                _require_up(state, same[0].id, same[0].nodes)
                new.append(replace(same[0], manual=band.manual))
                continue
            if len(old) > 1 and pin_edges(state, band):
                raise Conflict("that would put a pinned leaderboard in one band with others")
            hosts = [node for node in hosts_for(state, band) if node in reports]
            roomy = [
                n
                for n in hosts
                if layout.has_room(n, nbytes * (1 + sum(n in b.nodes for b in new)))
            ]
            if len(roomy) < layout.replicas:
                lack = (
                    "with room for it" if len(hosts) >= layout.replicas else "up that may hold it"
                )
                raise Conflict(
                    f"a band needs {counted(layout.replicas, 'replica')}, "
                    f"and the cluster has {counted(len(roomy), 'node')} {lack}"
                )
            new.append(replace(band, nodes=placement.complete([], layout.replicas, roomy)))
        return Proposal(self.reason, old, new)


@dataclass(frozen=True)
class Move:
    """A band is on `target`, and no longer on `source`. With no source, any replica gives way."""

    band_id: int
    target: str
    source: str = ""

    def bands(self, state: ClusterState) -> list[Band]:
        if found := [band for band in state.bands if band.id == self.band_id]:
            return found
        raise NotFound(f"there is no band {self.band_id}; it may have been split or merged")

    def is_met(self, state: ClusterState) -> bool:
        (band,) = self.bands(state)
        return self.target in band.nodes and self.source not in band.nodes

    def propose(self, state: ClusterState, reports: Reports) -> Proposal:
        (band,) = self.bands(state)
        layout, name = Layout(state, reports), state.name_of(self.target)
        if self.target in band.nodes:
            raise Conflict(
                f"{name} already has a replica of band {band.id}, so it would have one fewer"
            )
        if self.source and self.source not in band.nodes:
            raise Conflict(f"band {band.id} is not on {state.name_of(self.source)}")
        if self.target not in state.staying or self.target not in reports:
            raise Conflict(f"{name} is down")
        if not suits(state, self.target, band):
            raise Conflict(
                f"{name} is drained"
                if self.target in state.drains
                else f"a pin keeps band {band.id} off {name}"
            )
        if not layout.has_room(self.target, nbytes := Piece.of(band, reports).nbytes):
            raise Conflict(f"band {band.id} takes {nbytes:,.0f} bytes, which would overfill {name}")
        source = self.source or max(
            band.nodes,
            key=lambda n: (
                n not in state.live,
                zone_clashes(state, n, [self.target]),
                max(layout.ratios(n)),
            ),
        )
        nodes = swapped(band.nodes, source, self.target)
        _require_up(state, band.id, nodes)
        reason = f"an operator moves band {band.id} from {state.name_of(source)} to {name}"
        return Proposal(reason, [band], [replace(band, nodes=nodes)])


def _require_up(state: ClusterState, band_id: int, nodes: Sequence[str]) -> None:
    if down := [node for node in nodes if node not in state.live]:
        raise Conflict(f"band {band_id} is also on {state.name_of(down[0])}, which is down")
