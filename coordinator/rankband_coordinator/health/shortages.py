"""Which writes the nodes' memory and disks still have room for. Pure functions."""

from collections.abc import Collection

from rankband.model.boards import leaderboard_prefix
from rankband.model.map import Partition
from rankband_coordinator.metadata.state import ClusterState

_FULL_SHARE = 0.9  # Of `--memory`. The rest is for the process, and for merges.
_ROOMY_SHARE = 0.85  # A node that was full takes new entries again below this.


def is_memory_full(used_bytes: int, memory_bytes: int, was_full: bool) -> bool:
    return used_bytes >= memory_bytes * (_ROOMY_SHARE if was_full else _FULL_SHARE)


def why_no_entries(
    state: ClusterState, full: Collection[str], partition: Partition, leaderboard: int
) -> str:
    """A new entry takes memory on each node of its partition and of its band."""
    start, end = leaderboard_prefix(leaderboard), leaderboard_prefix(leaderboard + 1)
    bands = state.map.bands_between(start, end) if state.map else ()
    for node in full:
        if partition.is_on(node) or any(node in band.nodes for band in bands):
            return f"{state.name_of(node)} is near its --memory, so no new entry is taken"
    return ""


def why_no_submits(state: ClusterState, full: Collection[str], partition: Partition) -> str:
    """While enough other replicas have room, one with a full disk simply drops out."""
    short = [node for node in partition.replicas if node in full]
    least = state.cluster.least_in_sync if state.cluster else 1
    if short and len(partition.replicas) - len(short) < least:
        return f"the disk of {state.name_of(short[0])} is nearly full, so no submit is taken"
    return ""
