"""The answer to `cluster status`: a pure function of the state and the nodes' reports."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from rankband.errors import quoted
from rankband.map import Band, Node, Partition
from rankband.times import from_us
from rankband_coordinator import catalog, timeline
from rankband_coordinator.balance import duties
from rankband_coordinator.balance.bands import is_held
from rankband_coordinator.balance.piece import Piece
from rankband_coordinator.failover import intact_replicas
from rankband_coordinator.founding import NOT_FOUNDED
from rankband_coordinator.placement import host_groups
from rankband_coordinator.report import NO_REPORT, Reports
from rankband_coordinator.rollbacks import UNFINISHED
from rankband_coordinator.state import ClusterState
from rankband_coordinator.steps import progress

_MOST_PERIODS = 20


def cluster_status(state: ClusterState, reports: Reports) -> dict[str, Any]:
    problems = list(dict.fromkeys(_problems(state, reports)))
    return {
        "cluster": state.cluster.id if state.cluster else None,
        "replicas": state.cluster.replicas if state.cluster else None,
        "healthy": not problems,
        "problems": problems,
        "coordinator": state.coordinator.node if state.coordinator else None,
        "leaderboards": len(state.catalog.by_id),
        "paused": state.tuning.paused,
        "nodes": [_node(state, node, reports) for node in state.nodes.values()],
        "partitions": [
            {**p.to_json(), "records": _records(p, reports)} for p in state.partitions.values()
        ],
        "bands": [_band(state, band, reports) for band in state.bands],
        "steps": [
            {"id": step.id, "reason": step.reason, "progress": progress(state, step, reports)}
            for step in state.steps
        ],
        "cancelled": list(state.journal.cancelled),
        "revision": state.revision,
        "pins": [
            {
                "leaderboard": state.catalog.by_id[p.leaderboard].name,
                "label": p.label,
                "exclusive": p.exclusive,
                "pending": duties.unmet_by_pin(state, p),
            }
            for p in state.pins
        ],
        "pending": list(duties.unmet(state)),  # What drains and pins still require.
        "periods": list(islice(_pending_periods(state, reports), _MOST_PERIODS)),
        "blocked": list(islice(timeline.blocked(state, _held(state, reports)), _MOST_PERIODS)),
        "rollbacks": [job.id for job in state.rollbacks.values() if job.state in UNFINISHED],
        "erasures": [
            {"id": e.id, "stage": e.stage, "due": from_us(e.due_us).isoformat()}
            for e in state.erasures
        ],
    }


def _pending_periods(state: ClusterState, reports: Reports) -> Iterator[str]:
    chief = reports.get(state.coordinator.node if state.coordinator else "", NO_REPORT)
    now_us = max((report.time_us for report in reports.values()), default=0)
    return timeline.pending(
        state, chief.time_us or now_us, bool(chief.archive), _held(state, reports)
    )


def _held(state: ClusterState, reports: Reports) -> set[bytes]:
    primaries = (
        reports.get(p.primary, NO_REPORT).partition(n) for n, p in state.partitions.items()
    )
    return {bytes.fromhex(prefix) for report in primaries for prefix in report.held}


def _node(state: ClusterState, node: Node, reports: Reports) -> dict[str, Any]:
    report = reports.get(node.id, NO_REPORT)
    bands = [report.band(band.id) for band in state.bands if node.id in band.nodes]
    return {
        **node.to_json(),
        "up": node.id in reports,
        "drained": node.id in state.drains,
        "partitions": [p.number for p in state.partitions.values() if p.is_on(node.id)],
        "bands": [band.id for band in bands],
        "entries": sum(band.entries for band in bands),
        "load": sum(band.writes + band.reads for band in bands),
        "used_bytes": sum(b.nbytes for b in report.bands)
        + sum(p.nbytes for p in report.partitions),
        "memory_bytes": report.memory_bytes,
    }


def _records(partition: Partition, reports: Reports) -> int:
    return reports.get(partition.primary, NO_REPORT).partition(partition.number).records


def _band(state: ClusterState, band: Band, reports: Reports) -> dict[str, Any]:
    piece = Piece.of(band, reports)
    followed = [reports[node].band(band.id).records for node in band.nodes if node in reports]
    logged = sum(_records(partition, reports) for partition in state.partitions.values())
    return {
        "id": band.id,
        "nodes": band.nodes,
        "held": is_held(state, band),
        "entries": piece.entries,
        "bytes": piece.nbytes,
        "writes": piece.writes,
        "reads": piece.reads,
        "lag": max(0, logged - min(followed, default=0)),
    }


def _problems(state: ClusterState, reports: Reports) -> Iterator[str]:
    """Causes come before their effects."""
    for node in state.nodes.values():
        name = state.name_of(node.id)
        if node.id in reports:
            yield from (f"{name}: {problem}" for problem in reports[node.id].problems[:2])
        else:
            alive = node.id in state.live
            yield (
                f"{name} is alive in etcd, but does not answer there"
                if alive
                else f"{name} is down"
            )
    if not state.cluster:
        yield NOT_FOUNDED
    elif not state.map:
        yield "the coordinator has not placed the partitions yet"
    yield from _archive_problems(state, reports)
    if state.restoring:
        yield catalog.unfinished_restore(state)
    if not state.coordinator:
        yield "no coordinator is elected"
    elif trouble := reports.get(state.coordinator.node, NO_REPORT).duty_trouble:
        yield trouble
    wanted = state.cluster.replicas if state.cluster else 0
    for group, nodes in host_groups(state, list(state.nodes)).items():
        if state.pins and len(nodes) < wanted:
            yield f"a pin cannot be kept: {group} has {len(nodes)} nodes for {wanted} replicas"
    for node in state.nodes.values():
        usage = _node(state, node, reports)
        if usage["used_bytes"] > usage["memory_bytes"]:
            yield f"{state.name_of(node.id)} holds more than its --memory"
    troubled: dict[str, list[str]] = {}
    for partition in state.partitions.values():
        trouble = _partition_trouble(partition, reports, wanted)
        troubled.setdefault(trouble, []).append(str(partition.number))
    for band in state.bands:
        troubled.setdefault(_band_trouble(band, reports, wanted), []).append(str(band.id))
    yield from (trouble.format(", ".join(ids)) for trouble, ids in troubled.items() if trouble)


def _archive_problems(state: ClusterState, reports: Reports) -> Iterator[str]:
    answering = {state.name_of(node): reports[node] for node in state.nodes if node in reports}
    places = {report.archive: name for name, report in answering.items()}
    if len(places) > 1:
        each = ", ".join(f"{name} has {place or 'none'}" for place, name in places.items())
        yield f"all nodes must have the same --archive, but {each}"
    elif "" in places:
        for definition in state.catalog.by_id.values():
            if definition.timeline.archived_us > definition.timeline.expired_us:
                yield f"{quoted(definition.name)} has archived periods, but no node has --archive"
                break
    troubled = {report.archive_trouble: name for name, report in answering.items()}
    yield from (f"{name}: {trouble}" for trouble, name in troubled.items() if trouble)


def _partition_trouble(partition: Partition, reports: Reports, wanted: int) -> str:
    intact = intact_replicas(partition, reports)
    if partition.in_sync and not intact:
        return (
            "partitions down, with no in-sync replica left: {}; bring one back, "
            "or see `rankband cluster force`"
        )
    if not reports.get(partition.primary, NO_REPORT).partition(partition.number).serving:
        return "partitions not serving: {}"
    return (
        f"partitions with {len(intact)} of {wanted} replicas in sync: {{}}"
        if len(intact) < wanted
        else ""
    )


def _band_trouble(band: Band, reports: Reports, wanted: int) -> str:
    serving = sum(reports.get(node, NO_REPORT).band(band.id).serving for node in band.nodes)
    return f"bands with {serving} of {wanted} replicas serving: {{}}" if serving < wanted else ""
