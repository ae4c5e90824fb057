"""What the coordinator does next: a pure function of the state and the nodes' reports."""

from collections.abc import Iterator
from dataclasses import dataclass

from rankband.keys import END_OF_KEYS, FIRST_KEY
from rankband.map import Band, Partition
from rankband_coordinator import records
from rankband_coordinator.records import Counter, Step
from rankband_coordinator.report import NO_REPORT, Reports
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction

_PARTITIONS_AT_ONCE = 64  # etcd takes 128 operations in a transaction.


@dataclass(frozen=True)
class Decision:
    reason: str
    transaction: Transaction


def plan(state: ClusterState, reports: Reports) -> list[Decision]:
    if not state.cluster or not state.live:
        return []
    return [
        *_place_partitions(state, state.cluster.partitions),
        *_place_first_band(state),
        *(decision for step in state.steps for decision in _end_step(state, step, reports)),
    ]


def nodes_to_ask(state: ClusterState) -> list[str]:
    """The nodes whose reports `plan` would look at. An idle cluster asks none."""
    building = {node for step in state.steps for band in step.new for node in band.nodes}
    return [node for node in state.live if node in building]


def _place_partitions(state: ClusterState, count: int) -> Iterator[Decision]:
    missing = [number for number in range(count) if number not in state.partitions]
    put = {}
    for number in missing[:_PARTITIONS_AT_ONCE]:
        node = state.live[number % len(state.live)]
        put[f"{records.PARTITIONS}{number}"] = records.encode(
            Partition(number, 0, node, (node,), (node,))
        )
    if put:
        reason = f"placed {len(put)} of the new cluster's partitions"
        yield Decision(reason, Transaction(state.revisions(*put), put))


def _place_first_band(state: ClusterState) -> Iterator[Decision]:
    if not state.bands:
        band = Band(state.next_band_id, FIRST_KEY, END_OF_KEYS, (state.live[-1],))
        put = {
            records.BAND_IDS: records.encode(Counter(band.id + 1)),
            f"{records.BANDS}{band.id}": records.encode(band),
        }
        yield Decision(
            "placed the new cluster's first band", Transaction(state.revisions(*put), put)
        )


def _end_step(state: ClusterState, step: Step, reports: Reports) -> Iterator[Decision]:
    key = f"{records.STEPS}{step.id}"
    replicas = [(band, node) for band in step.new for node in band.nodes]
    if lost := [node for _, node in replicas if node not in state.live]:
        reason = f"undid step {step.id}, because node {lost[0]} was lost while it built a band"
        yield Decision(reason, Transaction(state.revisions(key), delete=(key,)))
    elif all(reports.get(node, NO_REPORT).band(band.id).seasoned for band, node in replicas):
        put = {f"{records.BANDS}{band.id}": records.encode(band) for band in step.new}
        retired = tuple(f"{records.BANDS}{band_id}" for band_id in step.old)
        reason = (
            f"replaced bands {list(step.old)} by {[band.id for band in step.new]}: {step.reason}"
        )
        yield Decision(reason, Transaction(state.revisions(key), put, (key, *retired)))
