"""What a node lends to its partitions, services and duties."""

from dataclasses import dataclass, field

from rankband.waiting import Signal
from rankband_coordinator.mirror import Mirror
from rankband_node.capacity import Capacity
from rankband_node.ledger.intake import Intake
from rankband_node.ledger.primary import Clock
from rankband_node.ledger.recent import Commits
from rankband_node.peers.methods import Peers
from rankband_node.storage.shelf import Storage


@dataclass(frozen=True)
class Host:
    node_id: str
    storage: Storage
    mirror: Mirror
    peers: Peers
    clock: Clock  # The node's time, which a wrong wall clock does not move.
    capacity: Capacity
    # A primary has started or stopped, has trouble, or has committed a change of the catalog.
    news: Signal = field(default_factory=Signal)
    commits: Commits = field(default_factory=Commits)
    intake: Intake = field(default_factory=Intake)
