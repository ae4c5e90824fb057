"""Choosing nodes for the copies of a partition or a band."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rankband_coordinator.state import ClusterState


class Placement:
    """Spreads copies over zones first, and then evens out how many each node holds."""

    def __init__(self, state: ClusterState, held: Iterable[Sequence[str]]) -> None:
        """`held` has the nodes of each existing thing of the kind that is being placed."""
        self._state = state
        self._held = Counter(node for nodes in held for node in nodes)
        self._given: Counter[str] = Counter()  # Comes first, so that a board's bands spread out.

    def complete(self, kept: Sequence[str], count: int) -> tuple[str, ...]:
        """`kept`, and more nodes up to `count`, as far as there are any."""
        chosen = list(kept)
        self._given.update(kept)
        while len(chosen) < count and (
            spare := [n for n in self._state.staying if n not in chosen]
        ):
            chosen.append(min(spare, key=lambda node: self._cost(node, chosen)))
            self._given[chosen[-1]] += 1
        return tuple(chosen)

    def _cost(self, node: str, chosen: Sequence[str]) -> tuple[int, int, int]:
        zone = self._state.nodes[node].zone
        neighbours = sum(self._state.nodes[other].zone == zone for other in chosen) if zone else 0
        return neighbours, self._given[node], self._held[node]
