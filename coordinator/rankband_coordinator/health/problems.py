"""What makes a cluster degraded: a pure function of the state and the nodes' reports."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rankband.errors import counted, quoted
from rankband.model.map import Band, Partition
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.health.advice import ADVICE
from rankband_coordinator.health.shortages import why_no_submits
from rankband_coordinator.metadata.bootstrap import NOT_CREATED
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement import replica_count
from rankband_coordinator.placement.failover import intact_replicas, silent, unheard
from rankband_coordinator.placement.force import is_stranded
from rankband_coordinator.placement.hosts import host_groups
from rankband_coordinator.report import FAULTS, NO_REPORT, Reports, primary_report

_EFFECTS = {
    "starting": "The cluster does not serve yet.",
    "restoring": "A restore has not ended.",
    "time": "A node refuses submits, as it does not know the time.",
    "memory": "Submits that make new entries are being refused.",
    "bands down": "Some boards cannot be read.",
}


class Finding(NamedTuple):
    kind: str  # A key of `ADVICE`.
    text: str


def problems_of(state: ClusterState, reports: Reports) -> Iterator[str]:
    return (finding.text for finding in findings_of(state, reports))


def findings_of(state: ClusterState, reports: Reports) -> Iterator[Finding]:
    """Causes come before their effects."""
    yield from _of_nodes(state, reports)
    if not state.cluster:
        yield Finding("starting", NOT_CREATED)
    elif not state.map:
        yield Finding("starting", "the coordinator has not placed the partitions yet")
    yield from (Finding("archive", text) for text in _archive_problems(state, reports))
    if state.restoring:
        yield Finding("restoring", leaderboards.unfinished_restore(state))
    if not state.coordinator:
        yield Finding("no coordinator", "no coordinator is elected")
    else:
        failed = reports.get(state.coordinator.node, NO_REPORT).of_kind("job")
        yield from (Finding("job", text) for text in failed)
    wanted = state.cluster.replicas if state.cluster else 0
    for group, nodes in host_groups(state, list(state.nodes)).items():
        if state.pins and len(nodes) < wanted:
            has = f"{counted(len(nodes), 'node')} for {counted(wanted, 'replica')}"
            yield Finding("pin", f"a pin cannot be kept: {group} has {has}")
    troubled: dict[Finding | None, list[str]] = {}
    for partition in state.partitions.values():
        trouble = _partition_trouble(state, partition, reports, wanted)
        troubled.setdefault(trouble, []).append(str(partition.number))
    for band in state.bands:
        troubled.setdefault(_band_trouble(band, reports, wanted), []).append(str(band.id))
    for trouble, ids in troubled.items():
        if trouble:
            yield Finding(trouble.kind, trouble.text.format(", ".join(ids)))
    yield from (Finding("growing", text) for text in replica_count.problems(state))


def _of_nodes(state: ClusterState, reports: Reports) -> Iterator[Finding]:
    for node in state.nodes.values():
        name = state.name_of(node.id)
        if node.id in reports:
            faults = [each for each in reports[node.id].problems if each.kind in FAULTS]
            yield from (Finding(each.kind, f"{name}: {each.text}") for each in faults[:2])
        elif node.id in state.live:
            yield Finding(
                "unreachable",
                f"{name} is alive in etcd, but does not answer at its port for peers, "
                f"{node.peer_address}; check --peer-advertise and any firewall",
            )
        else:
            yield Finding("down", f"{name} is down")
    for node_id in state.nodes:
        for each in reports.get(node_id, NO_REPORT).problems:
            if each.kind in ("clock", "time"):
                yield Finding(each.kind, f"{state.name_of(node_id)}: {each.text}")


def summary_of(state: ClusterState, found: Sequence[Finding], refusing: int) -> tuple[str, str]:
    """The cluster's condition in a word, and what that means for a game in a sentence."""
    kinds, effects = {finding.kind for finding in found}, []
    if refusing:
        total = len(state.partitions)
        whose = "all players" if refusing == total else f"{refusing} of {total} partitions"
        effects.append(f"Submits are being refused for {whose}.")
    effects += [sentence for kind, sentence in _EFFECTS.items() if kind in kinds]
    if effects:
        return "outage", " ".join(effects)
    if found:
        return "at risk", "Submits and reads are being served, but something needs attention."
    return "healthy", "Everything works."


def advice_of(state: ClusterState, found: Sequence[Finding], refusing: int) -> list[dict[str, Any]]:
    """The problems that share their advice, with it. In an outage, all say what that leaves."""
    distinct = list(dict.fromkeys(ADVICE[each.kind] for each in found))
    works = next((each.works for each in distinct if each.level == "outage"), "")
    if refusing:
        kinds, reads = {each.kind for each in found}, "Reads."
        if "bands down" in kinds:
            reads = "Reads of some boards."
        elif kinds & {"partitions down", "partitions not serving"}:
            reads = (
                "The top of each board, which may be inexact, and ranks in partitions that serve."
            )
        has_others = refusing < len(state.partitions)
        works = f"{reads} {'Submits to the other partitions' if has_others else 'No submit'}."
    return [
        {
            "problems": [each.text for each in found if ADVICE[each.kind] == advice],
            **advice._replace(works=works or advice.works)._asdict(),
        }
        for advice in distinct
    ]


def count_refusing(state: ClusterState, reports: Reports) -> int:
    """The partitions that take no submits."""
    return sum(_is_refusing(state, each, reports) for each in state.partitions.values())


def _is_refusing(state: ClusterState, partition: Partition, reports: Reports) -> bool:
    trouble = _partition_trouble(
        state, partition, reports, state.cluster.replicas if state.cluster else 0
    )
    full = [holder.node for holder in state.short_nodes if holder.disk_full]
    is_down = trouble is not None and ADVICE[trouble.kind].level == "outage"
    return is_down or bool(why_no_submits(state, full, partition))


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
    troubled = {text: name for name, each in answering.items() for text in each.of_kind("archive")}
    yield from (f"{name}: {trouble}" for trouble, name in troubled.items())


def _partition_trouble(
    state: ClusterState, partition: Partition, reports: Reports, wanted: int
) -> Finding | None:
    intact = intact_replicas(partition, reports)
    gone, stranded = partition.in_sync and not intact, is_stranded(partition, reports)
    if (gone or stranded) and silent(state, partition.in_sync, reports):
        text = "partitions whose in-sync replicas do not answer the node that was asked: {}"
        return Finding("partitions not serving", text)
    if gone:
        remedy = (
            "bring one back, or"
            if unheard(partition, reports)
            else "their logs were lost, or crashed under --fsync everysec:"
        )
        down = "partitions down, with no in-sync replica left: {}"
        return Finding("partitions down", f"{down}; {remedy} see `rankband cluster force`")
    if stranded:
        return Finding(
            "partitions down",
            "partitions down, whose only in-sync log may have lost its end: {}; "
            "bring another back, or see `rankband cluster force`",
        )
    if not primary_report(reports, partition).serving:
        return Finding("partitions not serving", "partitions not serving: {}")
    if len(intact) >= wanted:
        return None
    can_commit = state.cluster and len(intact) >= state.cluster.least_in_sync
    text = f"partitions with {len(intact)} of {wanted} replicas in sync: {{}}"
    return Finding("partitions short" if can_commit else "partitions refusing", text)


def _band_trouble(band: Band, reports: Reports, wanted: int) -> Finding | None:
    serving = sum(reports.get(node, NO_REPORT).band(band.id).serving for node in band.nodes)
    text = f"bands with {serving} of {wanted} replicas serving: {{}}"
    return Finding("bands short" if serving else "bands down", text) if serving < wanted else None
