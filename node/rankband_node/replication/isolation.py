"""Whether a node that has lost etcd may still answer as current. Its peers are its witnesses.

If etcd is away for all nodes, nothing can fail over. If this node is the one that is cut off, the
others go on without it, and its map never says so.
"""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from google.protobuf.empty_pb2 import Empty

from rankband.concurrency.waiting import Signal
from rankband.errors import Error
from rankband.model.map import Partition
from rankband_coordinator import timing
from rankband_coordinator.metadata.state import ClusterState
from rankband_node.host import Host
from rankband_protos.internal.methods import EPOCHS

log = logging.getLogger(__name__)


_SUSPICION = "it is cut off from etcd, and other nodes may have gone on without it"


class Witness(NamedTuple):
    """The newest that a node has heard of, from etcd or from a primary."""

    epochs: Sequence[int] = ()  # By partition.
    catalog: int = 0  # Its revision.


def may_have_moved(
    state: ClusterState, partition: Partition, heard: Mapping[str, Witness], patient: bool
) -> bool:
    """Could the partition be taking writes under a primary that `state` does not show?

    `heard` has the nodes that answer, this one included. The new primary would be a silent
    in-sync node. To commit, it needs a second node, which is silent too or knows its epoch.
    `patient` holds until a second one could have been built on a node that has joined since.
    """
    number = partition.number
    if any(len(w.epochs) > number and w.epochs[number] > partition.epoch for w in heard.values()):
        return True
    if partition.in_sync.keys() <= heard.keys():
        return False
    silent = state.nodes.keys() - heard.keys()
    least = state.cluster.least_in_sync if state.cluster else 1
    return len(heard) < 2 or len(silent) >= least or not patient


class Isolation:
    """While the node holds its lease in etcd, this asks nobody and doubts nothing."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._metadata = host.metadata
        self._asked_at = -math.inf  # When the last finished round began.
        self._suspects: frozenset[int] = frozenset()
        self._round_ended = Signal()
        self._is_told = False  # The log says that the node is cut off.

    def suspects(self, partition: Partition) -> bool:
        """The partition may have gone on without this node."""
        if self.is_leased():
            return False
        if self._is_fresh():
            return partition.number in self._suspects
        alone = {self._host.node_id: Witness()}
        return may_have_moved(self._metadata.state, partition, alone, patient=False)

    async def suspects_any(self) -> bool:
        """After a pause of the process, it first waits for the peers' word."""
        if self.is_leased() or len(self._metadata.state.nodes) < 2:
            return False
        await self._round_ended.until(self._is_fresh, timing.WITNESS_FRESH_SECONDS)
        return not self.is_leased() and (bool(self._suspects) or not self._is_fresh())

    def is_leased(self) -> bool:
        return asyncio.get_running_loop().time() < self._metadata.leased_until

    def _is_fresh(self) -> bool:
        return asyncio.get_running_loop().time() < self._asked_at + timing.WITNESS_FRESH_SECONDS

    async def run(self) -> NoReturn:
        metadata, clock = self._metadata, asyncio.get_running_loop().time
        all_heard_at = clock()
        while True:
            if (spare := metadata.leased_until - clock() - timing.WITNESS_AHEAD_SECONDS) > 0:
                metadata.suspicion, all_heard_at = "", clock()
                await asyncio.sleep(max(spare, timing.WITNESS_PAUSE_SECONDS / 10))
                continue
            asked_at, heard = clock(), await self._ask_all()
            state = metadata.state
            if all(p.in_sync.keys() <= heard.keys() for p in state.partitions.values()):
                all_heard_at = asked_at
            patient = asked_at - all_heard_at < self._host.storage.settings.rebuild_after_seconds
            self._asked_at = asked_at
            self._suspects = frozenset(
                number
                for number, partition in state.partitions.items()
                if may_have_moved(state, partition, heard, patient)
            )
            self._round_ended.notify()
            lacks_definitions = any(w.catalog > state.catalog.revision for w in heard.values())
            self._note(bool(self._suspects) or lacks_definitions)
            await asyncio.sleep(timing.WITNESS_PAUSE_SECONDS)

    def _note(self, is_behind: bool) -> None:
        metadata = self._metadata
        metadata.suspicion = _SUSPICION if is_behind else ""
        was_told, self._is_told = self._is_told, bool(metadata.isolation and metadata.trouble)
        if self._is_told and not was_told:
            log.warning("this node no longer answers as current: %s", _SUSPICION)

    async def _ask_all(self) -> dict[str, Witness]:
        heard = {self._host.node_id: Witness()}

        async def ask(node: str) -> None:
            try:
                async with asyncio.timeout(timing.WITNESS_ANSWER_SECONDS):
                    reply = await self._host.peers.call(node, EPOCHS, Empty())
            except (Error, TimeoutError):
                pass
            else:
                if reply.node == node:  # Another node may have taken over its address.
                    heard[node] = Witness(reply.epochs[:], reply.catalog)

        await asyncio.gather(*map(ask, self._metadata.state.nodes))
        return heard
