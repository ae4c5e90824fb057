"""Resuming a partition that has no sound in-sync replica left. Only an operator decides this."""

from dataclasses import replace

from rankband.errors import Busy, Conflict
from rankband.model.checks import check_whole
from rankband.model.map import Partition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.placement.decision import Decision, rewrite
from rankband_coordinator.placement.failover import intact_replicas, silent
from rankband_coordinator.report import Reports


def is_stranded(partition: Partition, reports: Reports) -> bool:
    """Its only in-sync log was torn, and waits for another that may never come back."""
    intact = intact_replicas(partition, reports)
    is_last = len(intact) == 1 < len(partition.in_sync)
    return is_last and reports[intact[0]].partition(partition.number).torn


def force(state: ClusterState, reports: Reports, number: int) -> Decision:
    """Its reason says what may be lost."""
    check_whole("the partition", number, 0, len(state.partitions) - 1)
    partition = state.partitions[number]
    has_one = intact_replicas(partition, reports) and not is_stranded(partition, reports)
    if has_one or not partition.in_sync:
        raise Conflict(f"partition {number} still has an in-sync replica, so it needs no force")
    if unasked := silent(state, (*partition.in_sync, *partition.replicas), reports):
        raise Conflict(
            f"{state.name_of(unasked[0])} is alive in etcd and may hold all of partition {number}, "
            "but does not answer the node that was asked: ask another node, or stop that one"
        )
    found = {node: reports[node].partition(number) for node in state.staying if node in reports}
    if opening := [node for node in found if partition.is_on(node) and not found[node].log]:
        raise Busy(f"{state.name_of(opening[0])} is still opening its copy of partition {number}")
    if not found:
        raise Busy("no node is up")

    best = max(found, key=lambda node: (found[node].last, node in partition.replicas))
    away = [state.name_of(node) for node in partition.in_sync if node not in reports]
    if found[best].last:
        in_sync = {best: found[best].log}
        loss = (
            f"Partition {number} resumes from the log on {state.name_of(best)}, which ends at "
            f"record {found[best].records:,}. Any submit, ban, retraction or other change that was "
            "acknowledged after it is lost."
        )
    else:
        in_sync = {}
        loss = (
            f"Partition {number} starts again empty on {state.name_of(best)}. Its players, about 1 "
            f"in {len(state.partitions)} of all, lose every entry, match id and ban."
        )
    if away:
        loss += (
            f" Only {' or '.join(away)}, back with its disk and before any force, could save it."
        )
    others = [node for node in partition.replicas if node != best]
    others.sort(key=lambda node: node not in state.live)
    replicas = (best, *others)[: len(partition.replicas)]
    forced = replace(
        partition, epoch=partition.epoch + 1, primary=best, replicas=replicas, in_sync=in_sync
    )
    assert state.cluster
    counted = records.encode(replace(state.cluster, forces=state.cluster.forces + 1))
    noted = Transaction(state.revisions(records.CLUSTER), {records.CLUSTER: counted})
    return Decision(loss, rewrite(state, forced).joined(noted))
