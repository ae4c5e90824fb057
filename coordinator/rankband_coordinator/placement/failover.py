"""Choosing each partition's primary."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from rankband.model.map import Partition
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.decision import Decision, Situation, rewrite
from rankband_coordinator.report import NO_REPORT, Reports, primary_report
from rankband_coordinator.timing import REJOIN_SECONDS


def intact_replicas(partition: Partition, reports: Reports) -> list[str]:
    """The in-sync nodes that answer, and still have the very log that was in sync."""
    logs = {n: reports.get(n, NO_REPORT).partition(partition.number).log for n in partition.in_sync}
    return [node for node, log in partition.in_sync.items() if logs[node] == log]


def silent(state: ClusterState, nodes: Iterable[str], reports: Reports) -> list[str]:
    """The nodes that are alive in etcd and do not answer. The fault may be the asker's."""
    return [node for node in nodes if node in state.live and node not in reports]


def unheard(partition: Partition, reports: Reports) -> list[str]:
    """The in-sync nodes that have not said which log they hold."""
    return [
        node
        for node in partition.in_sync
        if not reports.get(node, NO_REPORT).partition(partition.number).log
    ]


def is_held_up(situation: Situation) -> bool:
    """A partition lacks a primary, and a coordinator that reaches more nodes might find one."""
    state = situation.state
    return any(
        partition.primary not in state.live
        and silent(state, partition.in_sync, situation.reports)
        and not electable(situation, partition)
        for partition in state.partitions.values()
    )


def can_commit(state: ClusterState, partition: Partition, without: Collection[str] = ()) -> bool:
    """Are enough of its nodes up for the partition to take writes, once they have caught up?"""
    nodes = [node for node in partition.replicas if node not in without and node in state.staying]
    return state.cluster is not None and len(nodes) >= state.cluster.least_in_sync


def needs_attention(state: ClusterState, partition: Partition) -> bool:
    return partition.primary not in state.staying or _may_hand_back(state, partition)


def nodes_to_ask(state: ClusterState) -> list[str]:
    """The nodes whose reports `choose_primaries` would look at."""
    partitions = (p for p in state.partitions.values() if state.map and needs_attention(state, p))
    wanted = {node for p in partitions for node in (p.primary, *p.replicas, *p.in_sync)}
    return [node for node in state.nodes if node in wanted]


def choose_primaries(situation: Situation) -> Iterator[Decision]:
    state = situation.state
    for partition in state.partitions.values():
        if not needs_attention(state, partition) or not (why := _why_change(situation, partition)):
            continue
        if candidates := electable(situation, partition):
            # The one with the longest log has the least to take back from the others.
            last = {n: situation.reports[n].partition(partition.number).last for n in candidates}
            new = (
                candidates[0]
                if partition.primary in state.staying
                else max(candidates, key=last.__getitem__)
            )
            elected = replace(partition, epoch=partition.epoch + 1, primary=new)
            reason = f"made {state.name_of(new)} the primary of partition {partition.number}: {why}"
            yield Decision(reason, rewrite(state, elected))


def electable(situation: Situation, partition: Partition) -> list[str]:
    """The nodes that hold every committed record, in order of preference."""
    reports = situation.reports
    intact = intact_replicas(partition, reports) if partition.in_sync else reports
    nodes = dict.fromkeys((*partition.replicas, *partition.in_sync))
    return [
        n for n in nodes if n in intact and n in situation.state.staying and n != partition.primary
    ]


def _why_change(situation: Situation, partition: Partition) -> str:
    state, primary = situation.state, partition.primary
    if not primary:
        return "it had none"
    serving = primary_report(situation.reports, partition).serving
    if primary not in state.live:
        rejoining = serving and situation.absent_seconds.get(primary, 0) < REJOIN_SECONDS
        return "" if rejoining else f"{state.name_of(primary)} was lost"
    if primary not in state.staying:
        return (
            f"{state.name_of(primary)} is stopping"
            if can_commit(state, partition, without=[primary])
            else ""
        )
    ready = serving and partition.replicas[0] in intact_replicas(partition, situation.reports)
    return "it is back in sync" if ready else ""


def _may_hand_back(state: ClusterState, partition: Partition) -> bool:
    """Primaries return to where they were placed, so that a restart leaves them spread evenly."""
    all_well = all(
        node in partition.in_sync and node in state.staying for node in partition.replicas
    )
    return all_well and partition.primary != partition.replicas[0]
