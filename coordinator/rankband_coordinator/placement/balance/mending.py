"""Copies that a drain or a repair had to put in a poor place move when there is a better one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rankband_coordinator.placement.balance.layout import Layout, swapped
from rankband_coordinator.placement.hosts import hosts_for, zone_clashes
from rankband_coordinator.placement.steps import Proposal


def mend(layout: Layout) -> Iterator[Proposal]:
    state = layout.state
    for partition in list(layout.movable.values()):
        hosts = partial(sorted, state.hosts, key=layout.copies)
        if found := _better(layout, partition.replicas, hosts, layout.partition_bytes(partition)):
            nodes, why = found
            yield layout.relocate(partition, nodes, f"move partition {partition.number} off {why}")
    for piece in list(layout.pieces.values()):
        hosts = partial(sorted, hosts_for(state, piece.band), key=lambda n: max(layout.ratios(n)))
        if found := _better(layout, piece.band.nodes, hosts, piece.nbytes):
            nodes, why = found
            yield layout.reband([piece], [piece.on(nodes)], f"move band {piece.band.id} off {why}")


def _better(
    layout: Layout, nodes: Sequence[str], hosts: Callable[[], list[str]], nbytes: float
) -> tuple[tuple[str, ...], str] | None:
    """`hosts` gives the candidates, the best first. That is costly, and seldom needed."""
    state = layout.state
    for source in reversed(nodes):
        others = [node for node in nodes if node != source]
        clashes, overfull = zone_clashes(state, source, others), not layout.has_room(source, 0)
        for target in hosts() if clashes or (overfull and nbytes) else ():
            after = zone_clashes(state, target, others)
            helps = after < clashes or (overfull and nbytes and after == clashes)
            if helps and target not in nodes and layout.has_room(target, nbytes):
                why = "another copy is in its zone" if after < clashes else "it is too full"
                return swapped(nodes, source, target), f"{state.name_of(source)}: {why}"
    return None
