"""Steps: the one way in which copies change place. New ones are built, then the map switches."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from rankband.errors import NotFound
from rankband.model.map import Band, Partition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Counter, Relocation, Step
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.placement.decision import Decision, Situation
from rankband_coordinator.report import NO_REPORT, Reports, primary_report
from rankband_coordinator.timing import STEP_PATIENCE_SECONDS

NEW = 0  # The id of a band that has not been given one.

_KEPT_CANCELLATIONS = 50
_TROUBLED_SECONDS = 60.0  # A step that waits on a full disk would hold up all balancing.


@dataclass(frozen=True)
class Proposal:
    """A step that has not begun. A band that only changes nodes keeps its id and its replicas."""

    reason: str
    old: Sequence[Band] = ()
    new: Sequence[Band] = ()
    relocation: Relocation | None = None


def step_of(state: ClusterState, band: Band) -> Step | None:
    return next((step for step in state.steps if band.id in step.old), None)


def is_moving(state: ClusterState, partition: Partition) -> bool:
    return any(s.relocation and s.relocation.partition == partition.number for s in state.steps)


def begin(state: ClusterState, proposals: Sequence[Proposal]) -> Decision:
    ids = itertools.count(state.next_band_id)
    put, depends_on, lines = {}, [records.BAND_IDS], []
    for proposal in proposals:
        new = tuple(replace(band, id=band.id or next(ids)) for band in proposal.new)
        old = tuple(band.id for band in proposal.old)
        step = Step(next(ids), old, new, proposal.reason, proposal.relocation)
        put[f"{records.STEPS}{step.id}"] = records.encode(step)
        depends_on += [f"{records.BANDS}{band_id}" for band_id in old]
        if move := step.relocation:
            both = _with_replicas(state, move, (*move.before, *move.added))
            put |= both
            depends_on += both
        lines.append(f"began step {step.id}: {step.reason}")
    put[records.BAND_IDS] = records.encode(Counter(next(ids)))
    return Decision("\n".join(lines), Transaction(state.revisions(*depends_on), put))


def begun_by(decision: Decision) -> list[int]:
    keys = (key for key in decision.transaction.put if key.startswith(records.STEPS))
    return [int(key.removeprefix(records.STEPS)) for key in keys]


def end_steps(situation: Situation) -> Iterator[Decision]:
    state = situation.state
    gone = situation.lost(min(STEP_PATIENCE_SECONDS, situation.rebuild_after_seconds))
    for step in state.steps:
        if lost := [node for node in step.nodes if node in gone or node not in state.nodes]:
            why = f"{state.name_of(lost[0])} was lost"
            yield Decision(f"undid step {step.id}: {why}", _undo(state, step, "undone"))
        elif _is_ready(state, step, situation.reports):
            yield Decision(f"finished step {step.id}: {step.reason}", _finish(state, step))
        elif situation.troubled_seconds.get(step.id, 0) >= _TROUBLED_SECONDS:
            why = trouble_of(state, step, situation.reports)
            yield Decision(f"undid step {step.id}: {why}", _undo(state, step, "undone"))


def trouble_of(state: ClusterState, step: Step, reports: Reports) -> str:
    problems = ((n, p) for n in step.nodes for p in reports.get(n, NO_REPORT).faults)
    return next((f"{state.name_of(node)}: {problem}" for node, problem in problems), "")


def cancel(state: ClusterState, step_id: int) -> Decision:
    step = next((step for step in state.steps if step.id == step_id), None)
    if not step:
        raise NotFound(f"there is no step {step_id}; it may have ended")
    return Decision(f"an operator cancelled step {step.id}", _undo(state, step, "cancelled"))


def progress(state: ClusterState, step: Step, reports: Reports) -> float:
    """From 0 to 1: how much has been copied."""
    shares = [
        reports.get(n, NO_REPORT).band(band.id).built for band in step.new for n in band.nodes
    ]
    if move := step.relocation:
        source = primary_report(reports, state.partitions[move.partition])
        copies = (reports.get(node, NO_REPORT).partition(move.partition) for node in move.added)
        shares = [min(1, copy.nbytes / source.nbytes) if source.nbytes else 1 for copy in copies]
    return sum(shares) / len(shares) if shares else 1


def _is_ready(state: ClusterState, step: Step, reports: Reports) -> bool:
    if move := step.relocation:
        return set(move.after) <= set(state.partitions[move.partition].in_sync)
    return all(
        reports.get(n, NO_REPORT).band(band.id).ready_for_cutover
        for band in step.new
        for n in band.nodes
    )


def _finish(state: ClusterState, step: Step) -> Transaction:
    key = f"{records.STEPS}{step.id}"
    put = {f"{records.BANDS}{band.id}": records.encode(band) for band in step.new}
    retired = [old for band_id in step.old if (old := f"{records.BANDS}{band_id}") not in put]
    if move := step.relocation:
        put = _with_replicas(state, move, move.after)
    return Transaction(state.revisions(key, *put), put, (key, *retired))


def _undo(state: ClusterState, step: Step, how: Literal["cancelled", "undone"]) -> Transaction:
    """The journal lists it at once, so that nobody takes the step for finished."""
    key, move = f"{records.STEPS}{step.id}", step.relocation
    put = _with_replicas(state, move, move.before) if move else {}
    listed: Any = [*getattr(state.journal, how), step.id][-_KEPT_CANCELLATIONS:]
    put[records.JOURNAL] = records.encode(replace(state.journal, **{how: listed}))
    return Transaction(state.revisions(key, *put), put, (key,))


def _with_replicas(
    state: ClusterState, move: Relocation, replicas: Sequence[str]
) -> dict[str, bytes]:
    """The primary follows by itself: it changes the in-sync set, or is replaced, to match."""
    partition = replace(state.partitions[move.partition], replicas=tuple(replicas))
    return {f"{records.PARTITIONS}{move.partition}": records.encode(partition)}
