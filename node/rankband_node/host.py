"""What a node lends to its partitions, services and jobs."""

from dataclasses import dataclass, field

from rankband.concurrency.waiting import Signal
from rankband.session import Session
from rankband_coordinator.metadata import journal, records
from rankband_coordinator.metadata.cache import Decide, MetadataCache
from rankband_node.capacity import Capacity
from rankband_node.ledger.primary import Clock
from rankband_node.ledger.recent import Commits
from rankband_node.ledger.write_admission import WriteAdmission
from rankband_node.peers.peers import Peers
from rankband_node.storage.run_store import Storage


@dataclass(frozen=True)
class Host:
    node_id: str
    storage: Storage
    metadata: MetadataCache
    peers: Peers
    session: Session  # The client library's state, for calls that the node makes itself.
    clock: Clock  # The node's time, which a wrong wall clock does not move.
    capacity: Capacity
    # A primary has started or stopped, has trouble, or has committed a change of the catalog.
    news: Signal = field(default_factory=Signal)
    commits: Commits = field(default_factory=Commits)
    write_admission: WriteAdmission = field(default_factory=WriteAdmission)

    async def commit_as_leader(self, decide: Decide, key: str = records.CATALOG) -> None:
        """For a coordinator's job. It fails once another node has been elected."""
        await self.metadata.change(key, decide, leader=self.node_id)

    async def note(self, *lines: str) -> None:
        """Adds to the journal, which `rankband bands log` shows."""
        await journal.note(self.metadata, self.clock(), lines)
