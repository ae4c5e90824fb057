"""Evening out the ledger. Players are hashed, so partitions weigh the same and are just counted."""

from collections import deque
from collections.abc import Iterator

from rankband.model.map import Partition
from rankband_coordinator.placement.balance.layout import Layout, keeps_zones, swapped
from rankband_coordinator.placement.steps import Proposal


def even_out(layout: Layout) -> Iterator[Proposal]:
    while proposal := _move_a_copy(layout):
        yield proposal
    while chain := _primary_chain(layout):
        for partition, node in chain:
            replicas = (node, *(other for other in partition.replicas if other != node))
            name = layout.state.name_of(node)
            reason = f"make {name} the primary of partition {partition.number}: it has too few"
            yield layout.relocate(partition, replicas, reason)


def _move_a_copy(layout: Layout) -> Proposal | None:
    state = layout.state
    copies = {node: layout.copies(node) for node in state.hosts}
    nodes = sorted(copies, key=copies.__getitem__)
    for source, target in (
        (s, t) for s in reversed(nodes) for t in nodes if copies[s] - copies[t] > 1
    ):
        # The primary goes along if that evens out primaries too.
        with_primary = layout.primaries(source) - layout.primaries(target) > 1
        for partition in sorted(
            layout.movable.values(), key=lambda p: (p.replicas[0] == source) != with_primary
        ):
            replicas = partition.replicas
            if (
                source in replicas
                and target not in replicas
                and keeps_zones(state, replicas, source, target)
                and layout.has_room(target, layout.partition_bytes(partition))
            ):
                reason = (
                    f"move partition {partition.number} from {state.name_of(source)}, which holds "
                    f"{copies[source]}, to {state.name_of(target)}, which holds {copies[target]}"
                )
                return layout.relocate(partition, swapped(replicas, source, target), reason)
    return None


def _primary_chain(layout: Layout) -> list[tuple[Partition, str]]:
    """The shortest chain of handovers from a node to one with at least two primaries fewer.

    It is given from its far end, so that a round which stops partway leaves nothing worse.
    """
    counts = {node: layout.primaries(node) for node in layout.state.hosts}
    for source in sorted(counts, key=lambda node: -counts[node]):
        if counts[source] - min(counts.values()) <= 1:
            break
        chains: dict[str, list[tuple[Partition, str]]] = {source: []}
        queue = deque([source])
        while queue:
            node = queue.popleft()
            if counts[source] - counts[node] > 1:
                return chains[node]
            for partition in (p for p in layout.movable.values() if p.replicas[0] == node):
                for follower in (n for n in partition.replicas if n in counts and n not in chains):
                    chains[follower] = [(partition, follower), *chains[node]]
                    queue.append(follower)
    return []
