"""Changing the number of replicas. Repair builds the copies that are wanted; this does the rest.

The number in the cluster's record decides how many logs a write needs. It rises only after every
partition has its copies in sync, and falls before any is dropped. So no write waits for a copy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rankband.errors import counted
from rankband.model.map import Partition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.bootstrap import DEFAULT_REPLICAS
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.placement import steps
from rankband_coordinator.placement.decision import Decision, Situation, rewrite
from rankband_coordinator.placement.failover import intact_replicas
from rankband_coordinator.placement.hosts import Placement, wanted_replicas
from rankband_coordinator.report import NO_REPORT


def follow(situation: Situation, lost: Sequence[str]) -> Iterator[Decision]:
    yield from _trim_partitions(situation, lost)
    if situation.cluster.wanted:
        yield from _trim_bands(situation)
    if situation.cluster.wanted or situation.cluster.grows:
        yield from _record_progress(situation)


def problems(state: ClusterState) -> list[str]:
    """Until the new copies exist, the cluster does not survive what its operator expects."""
    if not state.cluster or state.cluster.replicas >= (wanted := wanted_replicas(state)):
        return []
    lack = next(pending(state), "")
    return [f"the cluster is growing from {state.cluster.replicas} to {wanted} replicas: {lack}"]


def pending(state: ClusterState) -> Iterator[str]:
    """What the wanted number of replicas still lacks."""
    if not (cluster := state.cluster):
        return
    yield from _misfits(state, wanted := wanted_replicas(state), exactly=bool(cluster.wanted))
    if cluster.wanted or cluster.replicas != wanted:
        yield "the coordinator has yet to record the new number"


def _misfits(state: ClusterState, count: int, *, exactly: bool) -> Iterator[str]:
    """A band may have more replicas than others, for its reads, unless `exactly` is set."""
    for partition in state.partitions.values():
        if (synced := _synced(partition)) < count:
            yield f"partition {partition.number} has {synced} of {count} replicas in sync"
        elif exactly and len({*partition.replicas, *partition.in_sync}) > count:
            yield f"partition {partition.number} is still on more than {counted(count, 'node')}"
    for band in state.bands:
        if len(band.nodes) < count or (exactly and len(band.nodes) > count):
            yield f"band {band.id} has {counted(len(band.nodes), 'replica')}, not {count}"


def _synced(partition: Partition) -> int:
    return len(partition.in_sync.keys() & partition.replicas)


def _record_progress(situation: Situation) -> Iterator[Decision]:
    state, cluster = situation.state, situation.cluster
    if any(step.relocation for step in state.steps):
        return  # A partition that is moving has a copy that it will not keep.
    wanted = wanted_replicas(state)
    built = min(*map(_synced, state.partitions.values()), *(len(b.nodes) for b in state.bands))
    count = max(cluster.replicas, min(built, wanted))
    changed = replace(cluster, replicas=count, grows=cluster.grows and count < DEFAULT_REPLICAS)
    if not any(_misfits(state, wanted, exactly=True)):
        changed = replace(changed, wanted=0)
    if changed != cluster:
        put = {records.CLUSTER: records.encode(changed)}
        yield Decision(
            f"the cluster now has {counted(count, 'replica')}",
            Transaction(state.revisions(records.CLUSTER), put),
        )


def _trim_partitions(situation: Situation, lost: Sequence[str]) -> Iterator[Decision]:
    """Also after a cluster has begun to grow onto a node that is then lost.

    The primary follows by itself, and the old nodes keep their copies until it has.
    """
    state, count = situation.state, wanted_replicas(situation.state)
    placement = Placement(state, ())
    for partition in state.partitions.values():
        if len(partition.replicas) <= count or steps.is_moving(state, partition):
            continue
        may_return = any(n not in state.hosts and n not in lost for n in partition.replicas)
        if may_return and not situation.cluster.wanted:
            continue
        synced = [n for n in partition.replicas if n in partition.in_sync and n in state.live]
        intact = intact_replicas(partition, situation.reports)
        if not (best := [n for n in synced if n in intact and n in state.hosts] or synced):
            continue
        # The primary stays if it can. With one copy, that alone would leave the nodes uneven.
        kept = placement.complete(best[:1] if count > 1 else [], count, best)
        for others in ([n for n in partition.replicas if n in state.live], partition.replicas):
            kept = (*kept, *(node for node in others if node not in kept))[:count]
        names = ", ".join(state.name_of(n) for n in partition.replicas if n not in kept)
        yield Decision(
            f"dropping the replica of partition {partition.number} on {names}",
            rewrite(state, replace(partition, replicas=kept)).joined(_same_count(state)),
        )


def _trim_bands(situation: Situation) -> Iterator[Decision]:
    state, count = situation.state, situation.cluster.wanted
    placement = Placement(state, (band.nodes for band in state.bands if len(band.nodes) <= count))
    proposals = []
    for band in state.bands:
        if len(band.nodes) <= count or steps.step_of(state, band):
            continue
        up = [node for node in band.nodes if node in state.live]
        serving = [n for n in up if situation.reports.get(n, NO_REPORT).band(band.id).serving]
        kept = placement.complete([], count, serving if len(serving) >= count else up)
        if len(kept) == count:
            reason = f"leave band {band.id} with {counted(count, 'replica')}"
            proposals.append(steps.Proposal(reason, [band], [replace(band, nodes=kept)]))
    if proposals := proposals[: max(0, state.tuning.most_steps - len(state.steps))]:
        decision = steps.begin(state, proposals)
        yield replace(decision, transaction=decision.transaction.joined(_same_count(state)))


def _same_count(state: ClusterState) -> Transaction:
    return Transaction(state.revisions(records.CLUSTER))
