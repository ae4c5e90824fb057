"""Steps: the one way in which bands change. New ones are built, and then the map switches."""

from collections.abc import Iterator, Sequence

from rankband.map import Band
from rankband_coordinator import records
from rankband_coordinator.decision import Decision, Situation
from rankband_coordinator.records import Counter, Step
from rankband_coordinator.report import NO_REPORT
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction


def is_busy(state: ClusterState, band: Band) -> bool:
    return any(band.id in step.old for step in state.steps)


def begin_step(
    state: ClusterState, old: Sequence[Band], new: Sequence[Band], reason: str
) -> Transaction:
    """A new band with another range has an id from `state.next_band_id` on. One that only changes
    nodes keeps its id, and so do the replicas that it already has."""
    step_id = max(state.next_band_id, *(band.id + 1 for band in new))
    step = Step(step_id, tuple(band.id for band in old), tuple(new), reason)
    return Transaction(
        state.revisions(records.BAND_IDS, *(f"{records.BANDS}{band.id}" for band in old)),
        {
            records.BAND_IDS: records.encode(Counter(step_id + 1)),
            f"{records.STEPS}{step.id}": records.encode(step),
        },
    )


def end_steps(situation: Situation) -> Iterator[Decision]:
    state, reports = situation.state, situation.reports
    for step in state.steps:
        key = f"{records.STEPS}{step.id}"
        replicas = [(band, node) for band in step.new for node in band.nodes]
        if lost := [node for _, node in replicas if node not in state.live]:
            reason = f"undid step {step.id}, because {state.name_of(lost[0])} was lost"
            yield Decision(reason, Transaction(state.revisions(key), delete=(key,)))
        elif all(reports.get(node, NO_REPORT).band(band.id).seasoned for band, node in replicas):
            put = {f"{records.BANDS}{band.id}": records.encode(band) for band in step.new}
            retired = [old for id_ in step.old if (old := f"{records.BANDS}{id_}") not in put]
            new = [band.id for band in step.new]
            reason = f"replaced bands {list(step.old)} by {new}: {step.reason}"
            yield Decision(reason, Transaction(state.revisions(key), put, (key, *retired)))
