"""Whether a node that has lost etcd may still answer as current. Its peers are its witnesses.

If etcd is away for all nodes, nothing can fail over. If this node is the one that is cut off, the
others go on without it, and its map never says so.
"""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from rankband.errors import Error
from rankband.map import Partition
from rankband.waiting import Signal
from rankband.wire.methods import Method, content, document
from rankband_coordinator.state import ClusterState
from rankband_node.host import Host
from rankband_node.peers.methods import PEERS
from rankband_protos.internal.client_pb2 import Document

log = logging.getLogger(__name__)

EPOCHS = Method(PEERS, "epochs", Document, Document)

_ANSWER_SECONDS = 1.0  # A node that takes longer counts as silent.
_PAUSE_SECONDS = 0.25  # Between rounds of asking.
_AHEAD_SECONDS = 1.2  # The first round begins this long before the lease ends.
_FRESH_SECONDS = 2.5  # From a round's start. The next one has ended by then.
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
        self._mirror = host.mirror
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
        return may_have_moved(self._mirror.state, partition, alone, patient=False)

    async def suspects_any(self) -> bool:
        """After a pause of the process, it first waits for the peers' word."""
        if self.is_leased() or len(self._mirror.state.nodes) < 2:
            return False
        await self._round_ended.until(self._is_fresh, _FRESH_SECONDS)
        return not self.is_leased() and (bool(self._suspects) or not self._is_fresh())

    def is_leased(self) -> bool:
        return asyncio.get_running_loop().time() < self._mirror.leased_until

    def _is_fresh(self) -> bool:
        return asyncio.get_running_loop().time() < self._asked_at + _FRESH_SECONDS

    async def run(self) -> NoReturn:
        mirror, clock = self._mirror, asyncio.get_running_loop().time
        all_heard_at = clock()
        while True:
            if (spare := mirror.leased_until - clock() - _AHEAD_SECONDS) > 0:
                mirror.suspicion, all_heard_at = "", clock()
                await asyncio.sleep(max(spare, _PAUSE_SECONDS / 10))
                continue
            asked_at, heard = clock(), await self._ask_all()
            state = mirror.state
            if all(p.in_sync.keys() <= heard.keys() for p in state.partitions.values()):
                all_heard_at = asked_at
            patient = asked_at - all_heard_at < self._host.storage.settings.rebuild_after_seconds
            self._asked_at, self._suspects = (
                asked_at,
                frozenset(
                    number
                    for number, partition in state.partitions.items()
                    if may_have_moved(state, partition, heard, patient)
                ),
            )
            self._round_ended.notify()
            lacks_definitions = any(w.catalog > state.catalog.revision for w in heard.values())
            self._note(bool(self._suspects) or lacks_definitions)
            await asyncio.sleep(_PAUSE_SECONDS)

    def _note(self, is_behind: bool) -> None:
        mirror = self._mirror
        mirror.suspicion = _SUSPICION if is_behind else ""
        was_told, self._is_told = self._is_told, bool(mirror.isolation and mirror.trouble)
        if self._is_told and not was_told:
            log.warning("this node no longer answers as current: %s", _SUSPICION)

    async def _ask_all(self) -> dict[str, Witness]:
        heard = {self._host.node_id: Witness()}

        async def ask(node: str) -> None:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    reply = content(await self._host.peers.call(node, EPOCHS, document({})))
            except (Error, TimeoutError):
                pass
            else:
                if reply["node"] == node:  # Another node may have taken over its address.
                    heard[node] = Witness(reply["epochs"], reply["catalog"])

        await asyncio.gather(*map(ask, self._mirror.state.nodes))
        return heard
