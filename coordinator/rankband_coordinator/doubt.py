"""Whether a log that was just opened may lead. A damaged disk can have taken its last commits.

If only one disk is at fault, the longer of any two in-sync logs has them all.
"""

from dataclasses import dataclass

from rankband.map import Partition
from rankband_coordinator.failover import can_commit, intact_replicas, unheard
from rankband_coordinator.report import Reports
from rankband_coordinator.state import ClusterState


@dataclass(frozen=True)
class Verdict:
    """With neither field set, the log may lead."""

    longer: str = ""  # A node that is to lead instead.
    awaited: tuple[str, ...] = ()  # Nodes of which one must first show its in-sync log.


def judge(state: ClusterState, partition: Partition, reports: Reports, node: str) -> Verdict:
    """`reports` includes that of `node`, whose log is in sync."""
    mine = reports[node].partition(partition.number)
    ends = {
        other: reports[other].partition(partition.number).last
        for other in intact_replicas(partition, reports)
        if other != node
    }
    longer = [other for other, last in ends.items() if last > mine.last]
    if able := [other for other in longer if other in state.staying]:
        return Verdict(longer=max(able, key=ends.__getitem__))
    if ends:
        return Verdict(awaited=tuple(longer) if len(longer) == len(ends) else ())
    if mine.torn:
        return Verdict(awaited=tuple(other for other in partition.in_sync if other != node))
    # A log with no sign of damage waits only while its partition could not commit anyway.
    awaited = unheard(partition, reports)
    return Verdict(awaited=() if can_commit(state, partition, without=awaited) else tuple(awaited))


def is_stranded(partition: Partition, reports: Reports) -> bool:
    """Its only in-sync log was torn, and waits for another that may never come back."""
    intact = intact_replicas(partition, reports)
    is_last = len(intact) == 1 < len(partition.in_sync)
    return is_last and reports[intact[0]].partition(partition.number).torn
