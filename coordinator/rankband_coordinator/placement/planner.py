"""What the coordinator does next: a pure function of the state and the nodes' reports."""

from collections.abc import Iterator

from rankband.model.keys import END_OF_KEYS, FIRST_KEY
from rankband.model.map import Band, Partition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Counter
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.placement import failover
from rankband_coordinator.placement.decision import Decision, Situation
from rankband_coordinator.placement.hosts import Placement
from rankband_coordinator.placement.repair import repair
from rankband_coordinator.placement.steps import end_steps

_PARTITIONS_AT_ONCE = 64  # etcd takes 128 operations in a transaction.


def plan(situation: Situation) -> list[Decision]:
    """All but failover and balancing."""
    if not situation.state.map:
        return [*_place_partitions(situation), *_place_first_band(situation)]
    return [*end_steps(situation), *repair(situation)]


def nodes_to_ask(situation: Situation) -> list[str]:
    """The nodes whose reports `plan` would look at. A healthy, idle cluster asks none."""
    state = situation.state
    wanted = {node for step in state.steps for node in step.nodes}
    if state.map and any(repair(situation)):
        wanted.update(state.live)
    wanted.update(failover.nodes_to_ask(state) if wanted else ())
    return [node for node in state.nodes if node in wanted]


def _place_partitions(situation: Situation) -> Iterator[Decision]:
    state, cluster = situation.state, situation.cluster
    placement = Placement(state, (partition.replicas for partition in state.partitions.values()))
    missing = [number for number in range(cluster.partitions) if number not in state.partitions]
    put = {}
    for number in missing[:_PARTITIONS_AT_ONCE]:
        primary = state.staying[number % len(state.staying)]
        partition = Partition(
            number, 0, primary, placement.complete([primary], cluster.replicas, state.staying), {}
        )
        put[f"{records.PARTITIONS}{number}"] = records.encode(partition)
    if put:
        reason = f"placed {len(put)} of the new cluster's partitions"
        yield Decision(reason, Transaction(state.revisions(*put), put))


def _place_first_band(situation: Situation) -> Iterator[Decision]:
    state = situation.state
    if not state.bands:
        nodes = Placement(state, ()).complete(
            [state.staying[-1]], situation.cluster.replicas, state.staying
        )
        band = Band(state.next_band_id, FIRST_KEY, END_OF_KEYS, nodes)
        put = {
            records.BAND_IDS: records.encode(Counter(band.id + 1)),
            f"{records.BANDS}{band.id}": records.encode(band),
        }
        yield Decision(
            "placed the new cluster's first band", Transaction(state.revisions(*put), put)
        )
