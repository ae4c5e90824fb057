"""The rule for a restarted log. A damaged disk can have taken its last commits, and left no sign.

So after every start a log is in doubt. The doubt ends when the log has caught up with a primary, or
has been compared with a second in-sync log. If only one disk is at fault, the longer has it all.
"""

from dataclasses import dataclass

from rankband.model.map import Partition
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.failover import can_commit, intact_replicas, silent, unheard
from rankband_coordinator.report import Reports
from rankband_coordinator.timing import STUCK_SECONDS
from rankband_node.storage.position import epoch_of

_FIRST_PAUSE_SECONDS = 0.1


def can_be_checked(partition: Partition, node: str) -> bool:
    """Whether another log can show what this one lacks. Peers that are being built cannot."""
    return partition.has_peers(node) and list(partition.in_sync) != [node]


def is_new_replica(*, was_unsynced: bool, can_be_checked: bool) -> bool:
    """A log whose last run did not end with a sync is not the one that was in sync.

    With no peer to catch up from, what is left of it has to do.
    """
    return was_unsynced and can_be_checked


def starts_in_doubt(*, is_torn: bool, can_be_checked: bool) -> bool:
    return is_torn or can_be_checked


def has_every_commit(matched: int, epoch: int, committed: int) -> bool:
    """This ends a follower's doubt. Until its epoch opens, a primary knows of no commit."""
    return epoch_of(matched) == epoch and matched >= committed


@dataclass(frozen=True)
class Verdict:
    """With neither `successor` nor `awaited`, the log may lead."""

    successor: str = ""  # A node that is to lead instead.
    awaited: tuple[str, ...] = ()  # Nodes of which one must first show its in-sync log.
    pause_seconds: float = 0.0  # Until they are asked again.


class Comparison:
    """Ends the doubt of an in-sync log whose node has been named as the primary."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._pause_seconds = _FIRST_PAUSE_SECONDS

    def heard(
        self, partition: Partition, reports: Reports, before: ClusterState, state: ClusterState
    ) -> Verdict:
        """`reports` includes the node's own. The states are from before and after it asked."""
        longer, awaited = self._compare(state, partition, reports)
        if not awaited:
            return Verdict(successor=longer)
        # The peers may reach each other, though this node cannot reach them.
        unreached = [node for node in silent(before, awaited, reports) if node in state.staying]
        if unreached and self._pause_seconds == STUCK_SECONDS:
            return Verdict(successor=next_after(self._node, unreached))
        pause = self._pause_seconds
        self._pause_seconds = min(4 * self._pause_seconds, STUCK_SECONDS)
        return Verdict(awaited=tuple(awaited), pause_seconds=pause)

    def _compare(
        self, state: ClusterState, partition: Partition, reports: Reports
    ) -> tuple[str, list[str]]:
        """A node with a longer log that can lead, or else the nodes to wait for."""
        mine = reports[self._node].partition(partition.number)
        ends = {
            other: reports[other].partition(partition.number).last
            for other in intact_replicas(partition, reports)
            if other != self._node
        }
        longer = [other for other, last in ends.items() if last > mine.last]
        if able := [other for other in longer if other in state.staying]:
            return max(able, key=ends.__getitem__), []
        if ends:
            return "", longer if len(longer) == len(ends) else []
        if mine.torn:
            return "", [other for other in partition.in_sync if other != self._node]
        # A log with no sign of damage waits only while its partition could not commit anyway.
        awaited = unheard(partition, reports)
        return "", [] if can_commit(state, partition, without=awaited) else awaited


def next_after(node: str, others: list[str]) -> str:
    """Going round in order gives each replica its turn to lead."""
    return min(others, key=lambda other: (other < node, other))
