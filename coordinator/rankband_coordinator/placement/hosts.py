"""Which nodes may hold a copy, and choosing among them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rankband.errors import quoted
from rankband.model.map import Band
from rankband_coordinator.metadata.bootstrap import DEFAULT_REPLICAS
from rankband_coordinator.metadata.records import Pin
from rankband_coordinator.metadata.state import ClusterState


def pin_of(state: ClusterState, start: bytes, end: bytes) -> Pin | None:
    """The pin of the leaderboard that this range lies within."""
    return next((pin for pin in state.pins if pin.start <= start and end <= pin.end), None)


def suits(state: ClusterState, node: str, band: Band) -> bool:
    """Do labels and drains allow the band on this node, whether or not the node is up?"""
    labels = state.nodes[node].labels if node in state.nodes else ()
    if node in state.drains:
        return False
    if pin := pin_of(state, band.start, band.end):
        return pin.label in labels
    return not any(pin.exclusive and pin.label in labels for pin in state.pins)


def hosts_for(state: ClusterState, band: Band) -> list[str]:
    return [node for node in state.hosts if suits(state, node, band)]


def host_groups(state: ClusterState, nodes: Sequence[str]) -> dict[str, Sequence[str]]:
    """The groups of these nodes that must each have enough for the replicas, by description."""
    exclusive = {pin.label for pin in state.pins if pin.exclusive}
    unpinned = [node for node in nodes if exclusive.isdisjoint(state.nodes[node].labels)]
    groups = {"the cluster": nodes, "the bands that are not pinned": unpinned}
    for pin in state.pins:
        labelled = [node for node in nodes if pin.label in state.nodes[node].labels]
        groups[f"the label {quoted(pin.label)}"] = labelled
    return groups


def wanted_replicas(state: ClusterState) -> int:
    """How many copies to place of everything. The cluster's record follows once they exist."""
    if not (cluster := state.cluster):
        return 1
    if not cluster.grows:
        return cluster.wanted or cluster.replicas
    hosts = min(map(len, host_groups(state, state.hosts).values()))
    return max(cluster.replicas, min(DEFAULT_REPLICAS, hosts))


def zone_clashes(state: ClusterState, node: str, others: Iterable[str]) -> int:
    zone = state.nodes[node].zone
    return sum(n in state.nodes and state.nodes[n].zone == zone for n in others) if zone else 0


class Placement:
    """Spreads copies over zones first, and then evens out how many each node holds."""

    def __init__(self, state: ClusterState, held: Iterable[Sequence[str]]) -> None:
        """`held` has the nodes of each existing thing of the kind that is being placed."""
        self._state = state
        self._held = Counter(node for nodes in held for node in nodes)
        self._given: Counter[str] = Counter()  # Comes first, so that a board's bands spread out.

    def complete(self, kept: Sequence[str], count: int, among: Sequence[str]) -> tuple[str, ...]:
        """`kept`, and more nodes up to `count`, as far as there are any."""
        chosen = list(kept)
        self._given.update(kept)
        while len(chosen) < count and (spare := [node for node in among if node not in chosen]):
            chosen.append(min(spare, key=lambda node: self._cost(node, chosen)))
            self._given[chosen[-1]] += 1
        return tuple(chosen)

    def _cost(self, node: str, chosen: Sequence[str]) -> tuple[int, int, int]:
        return zone_clashes(self._state, node, chosen), self._given[node], self._held[node]
