"""Building the copies that are missing, because a node is lost or more replicas are wanted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.placement import replica_count, steps
from rankband_coordinator.placement.balance.layout import Layout
from rankband_coordinator.placement.balance.piece import Piece
from rankband_coordinator.placement.decision import Decision, Situation, rewrite
from rankband_coordinator.placement.hosts import Placement, hosts_for, wanted_replicas
from rankband_coordinator.placement.placement_policy import holds_anything, without_drain


def repair(situation: Situation) -> Iterator[Decision]:
    lost = situation.lost(situation.rebuild_after_seconds)
    room = _Room(situation)
    yield from _repair_partitions(situation, lost, room)
    yield from _repair_bands(situation, lost, room)
    yield from replica_count.follow(situation, lost)
    yield from _forget_nodes(situation.state, lost)


class _Room:
    """The nodes' free memory, less what one pass has given them. Most passes never ask."""

    def __init__(self, situation: Situation) -> None:
        self._situation = situation

    @cached_property
    def layout(self) -> Layout:
        return Layout(self._situation.state, self._situation.reports)

    def among(self, hosts: Sequence[str], nbytes: float) -> list[str]:
        reports = self._situation.reports
        return [n for n in hosts if n not in reports or self.layout.has_room(n, nbytes)]


def _repair_partitions(
    situation: Situation, lost: Sequence[str], room: _Room
) -> Iterator[Decision]:
    state, count = situation.state, wanted_replicas(situation.state)
    placement = Placement(state, (partition.replicas for partition in state.partitions.values()))
    for partition in state.partitions.values():
        kept = [node for node in partition.replicas if node not in lost]
        has_source = partition.primary in state.live or not partition.in_sync
        if not has_source or steps.is_moving(state, partition) or len(kept) >= count:
            continue
        nbytes = room.layout.partition_bytes(partition)
        if added := placement.complete(kept, count, room.among(state.hosts, nbytes))[len(kept) :]:
            room.layout.reserve(added, nbytes)
            # A lost node keeps its place until another takes it, in case it returns.
            spare = iter(added)
            replicas = (*(next(spare, n) if n in lost else n for n in partition.replicas), *spare)
            names = ", ".join(map(state.name_of, added))
            what = "rebuilding a missing" if len(kept) < situation.cluster.replicas else "adding a"
            reason = f"{what} replica of partition {partition.number} on {names}"
            yield Decision(reason, rewrite(state, replace(partition, replicas=replicas)))


def _repair_bands(situation: Situation, lost: Sequence[str], room: _Room) -> Iterator[Decision]:
    state, count = situation.state, wanted_replicas(situation.state)
    placement = Placement(state, (band.nodes for band in state.all_bands))
    proposals = []
    for band in state.bands:
        kept = [node for node in band.nodes if node not in lost]
        whole = len(kept) == len(band.nodes) and len(kept) >= count
        if whole or steps.step_of(state, band) or not set(kept) <= set(state.live):
            continue
        nbytes = Piece.of(band, situation.reports).nbytes
        nodes = placement.complete(kept, count, room.among(hosts_for(state, band), nbytes))
        if len(nodes) > len(kept) or len(kept) >= count:
            room.layout.reserve(nodes[len(kept) :], nbytes)
            what = "add a" if len(kept) == len(band.nodes) else "replace a missing"
            reason = f"{what} replica of band {band.id}"
            proposals.append(steps.Proposal(reason, [band], [replace(band, nodes=nodes)]))
    if proposals := proposals[: max(0, state.tuning.most_steps - len(state.steps))]:
        yield steps.begin(state, proposals)


def _forget_nodes(state: ClusterState, lost: Sequence[str]) -> Iterator[Decision]:
    for node in lost:
        if not holds_anything(state, node):
            expect = state.revisions(records.LIVE + node, records.BAND_IDS, records.POLICY)
            put = (
                {records.POLICY: records.encode(without_drain(state, node))}
                if node in state.drains
                else {}
            )
            reason = f"forgot {state.name_of(node)}, which is gone and holds nothing"
            yield Decision(reason, Transaction(expect, put, (records.NODES + node,)))
