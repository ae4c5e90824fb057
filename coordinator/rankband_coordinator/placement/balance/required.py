"""What a drain or a pin requires. These steps are taken even while balancing is paused."""

from collections.abc import Iterator

from rankband.model.map import Band
from rankband_coordinator.metadata.records import Pin
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.balance.layout import Layout, swapped
from rankband_coordinator.placement.hosts import suits, zone_clashes
from rankband_coordinator.placement.steps import Proposal


def pin_edges(state: ClusterState, band: Band) -> list[bytes]:
    """Where a pinned leaderboard begins or ends inside the band."""
    edges = {edge for pin in state.pins for edge in (pin.start, pin.end)}
    return sorted(edge for edge in edges if band.start < edge < band.end)


def unmet_by_pin(state: ClusterState, pin: Pin) -> list[str]:
    bands = (b for b in state.bands if pin.exclusive or (b.start < pin.end and pin.start < b.end))
    return [what for band in bands for what in _unmet_by_band(state, band)]


def _unmet_by_band(state: ClusterState, band: Band) -> Iterator[str]:
    if pin_edges(state, band):
        yield f"band {band.id} holds a pinned leaderboard together with others"
    for node in band.nodes:
        if not suits(state, node, band):
            yield f"band {band.id} is still on {state.name_of(node)}"


def unmet(state: ClusterState) -> Iterator[str]:
    for band in state.bands:
        yield from _unmet_by_band(state, band)
    for partition in state.partitions.values():
        for node in filter(partition.is_on, state.drains):
            yield f"partition {partition.number} is still on {state.name_of(node)}"


def plan(layout: Layout) -> Iterator[Proposal]:
    yield from _plan_bands(layout)
    yield from _plan_partitions(layout)


def _plan_bands(layout: Layout) -> Iterator[Proposal]:
    state = layout.state
    for piece in list(layout.pieces.values()):
        band = piece.band
        if edges := pin_edges(state, band)[:4]:
            if new := layout.place([piece], piece.split(edges)):
                yield layout.reband(
                    [piece], new, f"split band {band.id} around a pinned leaderboard"
                )
        elif unfit := [node for node in band.nodes if not suits(state, node, band)]:
            kept = piece.on(
                [node for node in band.nodes if node not in unfit and node in state.live]
            )
            if new := layout.place([piece], [kept], keep=True):
                why = (
                    "it is being drained" if unfit[0] in state.drains else "a pin forbids it there"
                )
                yield layout.reband(
                    [piece], new, f"move band {band.id} off {state.name_of(unfit[0])}: {why}"
                )


def _plan_partitions(layout: Layout) -> Iterator[Proposal]:
    state = layout.state
    for partition in list(layout.movable.values()):
        after, nbytes = partition.replicas, layout.partition_bytes(partition)
        drained = [node for node in partition.replicas if node in state.drains]
        for node in drained:
            others = [other for other in after if other != node]
            spare = [n for n in state.hosts if n not in after and layout.has_room(n, nbytes)]
            costs = {n: (zone_clashes(state, n, others), layout.copies(n)) for n in spare}
            after = swapped(after, node, min(costs, key=costs.__getitem__, default=node))
        if after != partition.replicas and set(after) <= set(state.live):
            name = state.name_of(drained[0])
            reason = f"move partition {partition.number} off {name}: it is being drained"
            yield layout.relocate(partition, after, reason)
