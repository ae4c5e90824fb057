"""A primary's term: one epoch, and the two discoveries that end it."""

import asyncio
from dataclasses import dataclass, field

from rankband.waiting import Signal
from rankband.wire.methods import Method, Reply, Request
from rankband_coordinator.mirror import Mirror
from rankband_node.ledger.replica import LedgerReplica
from rankband_node.peers.methods import Peers
from rankband_node.replication.rules import InSync
from rankband_node.settings import Settings


class Deposed(Exception):
    """A backup has heard of a later epoch."""


class RecordsMissing(Exception):
    """An in-sync backup has a committed record that this primary's log lacks."""


@dataclass
class Term:
    """What a primary shares with its senders during one epoch."""

    number: int
    epoch: int
    replica: LedgerReplica
    rules: InSync
    peers: Peers
    mirror: Mirror
    settings: Settings
    to_send: Signal = field(default_factory=Signal)  # The log has grown, or the map has changed.
    to_propose: Signal = field(default_factory=Signal)  # The rules want another in-sync set.
    committed: Signal = field(default_factory=Signal)
    heard_at: float = 0.0  # When any backup last answered.
    announced: int = 0  # A commit that the backups must be told of, even without a record.
    _committed_up_to: int = 0

    def review(self) -> None:
        """Comes after each event of the rules. It wakes only those who now have work."""
        if self.rules.committed > self._committed_up_to:
            self._committed_up_to = self.rules.committed
            self.committed.notify()
        if self.rules.next_set():
            self.to_propose.notify()

    async def call(self, node: str, method: Method[Request, Reply], request: Request) -> Reply:
        reply = await self.peers.call(node, method, request)
        self.heard_at = asyncio.get_running_loop().time()
        return reply
