"""What a node lends to its partitions, services and duties."""

from dataclasses import dataclass, field

from rankband.waiting import Signal
from rankband_coordinator.mirror import Mirror
from rankband_node.capacity import Capacity
from rankband_node.ledger.intake import Intake
from rankband_node.ledger.primary import Clock
from rankband_node.peer_methods import Peers
from rankband_node.storage.shelf import Storage


@dataclass(frozen=True)
class Host:
    node_id: str
    storage: Storage
    mirror: Mirror
    peers: Peers
    clock: Clock  # The node's time, which a wrong wall clock does not move.
    capacity: Capacity
    roles: Signal = field(default_factory=Signal)  # The map has changed, or a primary has called.
    news: Signal = field(default_factory=Signal)  # A primary has started, stopped or committed.
    intake: Intake = field(default_factory=Intake)
