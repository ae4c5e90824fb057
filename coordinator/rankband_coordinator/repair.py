"""Rebuilding a lost node's copies on other nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rankband_coordinator import records
from rankband_coordinator.decision import Decision, Situation, rewrite
from rankband_coordinator.placement import Placement
from rankband_coordinator.state import ClusterState
from rankband_coordinator.steps import begin_step, is_busy
from rankband_coordinator.store import Transaction

_MOST_STEPS = 4


def repair(situation: Situation) -> Iterator[Decision]:
    lost = _lost_nodes(situation)
    yield from _repair_partitions(situation, lost)
    yield from _repair_a_band(situation, lost)
    yield from _forget_nodes(situation.state, lost)


def _lost_nodes(situation: Situation) -> list[str]:
    """Those that have been away for long, or whose address now has another data directory."""
    state = situation.state
    taken = {state.nodes[node].address for node in state.live}
    return [
        node
        for node, seconds in situation.absent_seconds.items()
        if seconds >= situation.rebuild_after_seconds or state.nodes[node].address in taken
    ]


def _mended(
    situation: Situation, placement: Placement, nodes: Sequence[str], lost: Sequence[str]
) -> tuple[str, ...] | None:
    """Other nodes in place of the lost. None unless there is a spare node to put a copy on."""
    kept, count = [node for node in nodes if node not in lost], situation.cluster.replicas
    if len(kept) >= count or set(situation.state.staying) <= set(kept):
        return None
    # A lost node keeps its place until another takes it, so that it is of use if it returns.
    added = iter(placement.complete(kept, count)[len(kept) :])
    return (*(next(added, node) if node in lost else node for node in nodes), *added)


def _repair_partitions(situation: Situation, lost: Sequence[str]) -> Iterator[Decision]:
    state = situation.state
    placement = Placement(state, (partition.replicas for partition in state.partitions.values()))
    for partition in state.partitions.values():
        has_source = partition.primary in state.live or not partition.in_sync
        if has_source and (replicas := _mended(situation, placement, partition.replicas, lost)):
            added = ", ".join(state.name_of(n) for n in replicas if n not in partition.replicas)
            reason = f"rebuilding a missing replica of partition {partition.number} on {added}"
            yield Decision(reason, rewrite(state, replace(partition, replicas=replicas)))


def _repair_a_band(situation: Situation, lost: Sequence[str]) -> Iterator[Decision]:
    state = situation.state
    placement = Placement(state, (band.nodes for band in state.all_bands))
    for band in state.bands if len(state.steps) < _MOST_STEPS else ():
        mended = _mended(situation, placement, band.nodes, lost) or ()
        nodes = tuple(node for node in mended if node not in lost)
        if nodes and not is_busy(state, band) and set(nodes) <= set(state.live):
            reason = f"rebuilding a missing replica of band {band.id}"
            yield Decision(reason, begin_step(state, [band], [replace(band, nodes=nodes)], reason))
            return


def _forget_nodes(state: ClusterState, lost: Sequence[str]) -> Iterator[Decision]:
    for node in lost:
        holds = any(p.is_on(node) or p.primary == node for p in state.partitions.values())
        if not holds and not any(node in band.nodes for band in state.all_bands):
            expect = state.revisions(records.LIVE + node, records.BAND_IDS)
            reason = f"forgot {state.name_of(node)}, which is lost and holds nothing"
            yield Decision(reason, Transaction(expect, delete=(records.NODES + node,)))
