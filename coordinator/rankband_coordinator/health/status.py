"""The answer to `cluster status`: a pure function of the state and the nodes' reports."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import Any

from rankband.model.map import Band, Node
from rankband.model.times import from_us
from rankband_coordinator.catalog import period_lifecycle
from rankband_coordinator.health.problems import advice_of, count_refusing, findings_of, summary_of
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement import replica_count
from rankband_coordinator.placement.balance import required
from rankband_coordinator.placement.balance.bands import is_manual
from rankband_coordinator.placement.balance.piece import Piece
from rankband_coordinator.placement.cargo import cargo_of
from rankband_coordinator.placement.hosts import wanted_replicas
from rankband_coordinator.placement.placement_policy import holds_anything
from rankband_coordinator.placement.steps import progress
from rankband_coordinator.report import NO_REPORT, Reports, primary_report

_MOST_PERIODS = 20
_MOST_PENDING = 20


def cluster_status(state: ClusterState, reports: Reports) -> dict[str, Any]:
    found = list(dict.fromkeys(findings_of(state, reports)))
    problems, refusing = [each.text for each in found], count_refusing(state, reports)
    condition, summary = summary_of(state, found, refusing)
    return {
        "cluster": state.cluster.id if state.cluster else None,
        "replicas": state.cluster.replicas if state.cluster else None,
        "wanted_replicas": wanted_replicas(state) if state.cluster else None,
        "grows": bool(state.cluster and state.cluster.grows),  # By itself, as nodes join.
        "healthy": not problems,
        "condition": condition,
        "summary": summary,
        "problems": problems,
        "advice": advice_of(state, found, refusing),
        "coordinator": state.coordinator.node if state.coordinator else None,
        "leaderboards": len(state.catalog.by_id),
        "paused": state.tuning.paused,
        "nodes": [_node(state, node, reports) for node in state.nodes.values()],
        "partitions": [
            {**asdict(p), "records": primary_report(reports, p).records}
            for p in state.partitions.values()
        ],
        "bands": [_band(state, band, reports) for band in state.bands],
        "steps": [
            {
                "id": step.id,
                "reason": step.reason,
                "moves": cargo_of(state, reports, step.old, step.relocation),
                "progress": progress(state, step, reports),
            }
            for step in state.steps
        ],
        "cancelled": list(state.journal.cancelled),
        "undone": list(state.journal.undone),
        "revision": state.revision,
        "pins": [
            {
                "leaderboard": state.catalog.by_id[p.leaderboard].name,
                "label": p.label,
                "exclusive": p.exclusive,
                "pending": required.unmet_by_pin(state, p),
            }
            for p in state.pins
        ],
        "pending": list(required.unmet(state)),  # What drains and pins still require.
        "replicas_pending": list(islice(replica_count.pending(state), _MOST_PENDING)),
        "periods": list(islice(_pending_periods(state, reports), _MOST_PERIODS)),
        "blocked": list(
            islice(period_lifecycle.blocked(state, _held(state, reports)), _MOST_PERIODS)
        ),
        "jobs": reports.get(state.coordinator.node if state.coordinator else "", NO_REPORT).jobs,
        "rollbacks": [job.id for job in state.unfinished_rollbacks],
        "rollback_jobs": [
            {"id": job.id, "leaderboard": definition.name, "state": job.state}
            for job in state.unfinished_rollbacks
            if (definition := state.catalog.by_id.get(job.leaderboard))
        ],
        "erasures": [
            {"id": e.id, "stage": e.stage, "due": from_us(e.due_us).isoformat()}
            for e in sorted(state.erasures, key=lambda e: (e.due_us, e.id))
        ],
    }


def _pending_periods(state: ClusterState, reports: Reports) -> Iterator[str]:
    yield from dict.fromkeys(text for report in reports.values() for text in report.overdue)
    chief = reports.get(state.coordinator.node if state.coordinator else "", NO_REPORT)
    now_us = max((report.time_us for report in reports.values()), default=0)
    yield from period_lifecycle.pending(
        state, chief.time_us or now_us, bool(chief.archive), _held(state, reports)
    )


def _held(state: ClusterState, reports: Reports) -> set[bytes]:
    primaries = (primary_report(reports, partition) for partition in state.partitions.values())
    return {bytes.fromhex(prefix) for report in primaries for prefix in report.held}


def _node(state: ClusterState, node: Node, reports: Reports) -> dict[str, Any]:
    report = reports.get(node.id, NO_REPORT)
    bands = [report.band(band.id) for band in state.bands if node.id in band.nodes]
    return {
        **asdict(node),
        "up": node.id in reports,
        "state": _state_of(state, node, reports),
        "drained": node.id in state.drains and not holds_anything(state, node.id),
        "removed": state.is_removed(node.id),
        "partitions": [p.number for p in state.partitions.values() if p.is_on(node.id)],
        "bands": [band.id for band in bands],
        "entries": sum(band.entries for band in bands),
        "load": sum(band.writes + band.reads for band in bands),
        "used_bytes": report.used_bytes,
        "memory_bytes": report.memory_bytes,
    }


def _state_of(state: ClusterState, node: Node, reports: Reports) -> str:
    if node.id not in reports:
        return "down"
    if node.id not in state.drains:
        return "up"
    return "draining" if holds_anything(state, node.id) else "drained"


def _band(state: ClusterState, band: Band, reports: Reports) -> dict[str, Any]:
    piece = Piece.of(band, reports)
    followed = [reports[node].band(band.id).records for node in band.nodes if node in reports]
    logged = sum(primary_report(reports, p).records for p in state.partitions.values())
    return {
        "id": band.id,
        "nodes": band.nodes,
        "held": is_manual(state, band),
        "entries": piece.entries,
        "bytes": piece.nbytes,
        "writes": piece.writes,
        "reads": piece.reads,
        "lag": max(0, logged - min(followed, default=0)),
    }
