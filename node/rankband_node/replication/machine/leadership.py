"""Taking and giving up the lead of a partition. Each returns the partition's next record."""

from dataclasses import replace
from enum import Enum, auto

from rankband.errors import Error
from rankband.model.map import Partition
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.failover import can_commit
from rankband_coordinator.timing import LEASE_SECONDS, STUCK_SECONDS
from rankband_node.replication.machine import in_sync
from rankband_node.replication.machine.in_sync import Member
from rankband_node.replication.machine.recovery import next_after


class Deposed(Exception):
    """Another primary has been chosen, or this node has to start as primary anew."""


class WrongLog(Exception):
    """The node's log is not the one that was in sync, and there is no other."""


class Fault(Enum):
    """Why a primary commits nothing. The coordinator sees only that its node is alive."""

    DISK = auto()  # Its disk refuses writes.
    STALL = auto()  # The record in flight is not committing.


def take_lead(partition: Partition, me: Member, promised: int, successor: str = "") -> Partition:
    """Each start as primary takes a new epoch. It names `successor` instead, if there is one.

    A log that is not in sync steps aside. `promised` is the latest epoch that the log has heard of.
    """
    if partition.epoch < promised:
        raise Error(
            f"the map has epoch {partition.epoch} for partition {partition.number}, but this node "
            f"has seen epoch {promised}: the map was restored from an older copy"
        )
    if successor:
        if successor not in partition.in_sync:  # A late write has changed the set.
            raise Deposed
        return _led_by(partition, successor)
    if in_sync.may_lead(me, partition.in_sync):
        return _led_by(partition, me.node)
    if not partition.has_peers(me.node):
        raise WrongLog
    return step_aside(partition)


def step_aside(partition: Partition) -> Partition:
    """Leaves it to the coordinator to choose a primary."""
    return _led_by(partition, "")


def commits_alone(state: ClusterState, partition: Partition, node: str) -> bool:
    """The primary has no peer, or needs none while its first ones are being built."""
    is_enough = state.cluster is not None and state.cluster.least_in_sync == 1
    return not partition.has_peers(node) or (is_enough and list(partition.in_sync) == [node])


def patience_seconds(fault: Fault | None, lease_seconds: float) -> float:
    """Followers that have died must have lost their leases, or a primary would give way to them."""
    return STUCK_SECONDS + (0 if fault is Fault.DISK else lease_seconds - LEASE_SECONDS)


def is_stuck(fault: Fault | None, *, has_heard_a_follower: bool) -> bool:
    """After that patience. A primary that still hears a follower is not the one that is cut off."""
    return fault is Fault.DISK or (fault is Fault.STALL and not has_heard_a_follower)


def give_way(state: ClusterState, partition: Partition, node: str) -> Partition | None:
    """None if no other replica could do better."""
    others = [other for other in partition.in_sync if other != node and other in state.staying]
    if others and can_commit(state, partition, without=[node]):
        return _led_by(partition, next_after(node, others))
    return None


def _led_by(partition: Partition, node: str) -> Partition:
    return replace(partition, epoch=partition.epoch + 1, primary=node)
