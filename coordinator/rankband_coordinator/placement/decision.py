"""What the planner looks at, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rankband.model.map import Partition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Cluster
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.report import Reports


@dataclass(frozen=True)
class Situation:
    state: ClusterState
    cluster: Cluster
    reports: Reports
    # For each node that is not live, for how long this coordinator has seen it so.
    absent_seconds: Mapping[str, float]
    rebuild_after_seconds: float
    # For each step, for how long one of its nodes has kept reporting a problem.
    troubled_seconds: Mapping[int, float] = field(default_factory=dict)

    def lost(self, after_seconds: float) -> list[str]:
        """Nodes that have been away so long, were removed, or whose address another has taken."""
        state = self.state
        taken = {state.nodes[node].address for node in state.live}
        return [
            node
            for node, seconds in self.absent_seconds.items()
            if seconds >= after_seconds
            or state.is_removed(node)
            or state.nodes[node].address in taken
        ]


@dataclass(frozen=True)
class Decision:
    reason: str
    transaction: Transaction


def rewrite(state: ClusterState, partition: Partition) -> Transaction:
    """Replaces a partition's record, if it is still as it is in `state`."""
    key = f"{records.PARTITIONS}{partition.number}"
    return Transaction(state.revisions(key), {key: records.encode(partition)})
