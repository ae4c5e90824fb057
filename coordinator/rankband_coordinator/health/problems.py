"""What makes a cluster degraded: a pure function of the state and the nodes' reports."""

from collections.abc import Iterator

from rankband.errors import counted, quoted
from rankband.model.map import Band, Partition
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata.bootstrap import NOT_CREATED
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.failover import intact_replicas, silent, unheard
from rankband_coordinator.placement.force import is_stranded
from rankband_coordinator.placement.hosts import host_groups
from rankband_coordinator.report import NO_REPORT, Reports, primary_report


def problems_of(state: ClusterState, reports: Reports) -> Iterator[str]:
    """Causes come before their effects."""
    for node in state.nodes.values():
        name = state.name_of(node.id)
        if node.id in reports:
            yield from (f"{name}: {problem}" for problem in reports[node.id].faults[:2])
        else:
            alive = node.id in state.live
            yield (
                f"{name} is alive in etcd, but does not answer at its port for peers, "
                f"{node.peer_address}; check --peer-advertise and any firewall"
                if alive
                else f"{name} is down"
            )
    for node_id in state.nodes:
        for problem in reports.get(node_id, NO_REPORT).of_kind("clock"):
            yield f"{state.name_of(node_id)}: {problem}"
    if not state.cluster:
        yield NOT_CREATED
    elif not state.map:
        yield "the coordinator has not placed the partitions yet"
    yield from _archive_problems(state, reports)
    if state.restoring:
        yield leaderboards.unfinished_restore(state)
    if not state.coordinator:
        yield "no coordinator is elected"
    else:
        yield from reports.get(state.coordinator.node, NO_REPORT).of_kind("job")
    wanted = state.cluster.replicas if state.cluster else 0
    for group, nodes in host_groups(state, list(state.nodes)).items():
        if state.pins and len(nodes) < wanted:
            has = f"{counted(len(nodes), 'node')} for {counted(wanted, 'replica')}"
            yield f"a pin cannot be kept: {group} has {has}"
    troubled: dict[str, list[str]] = {}
    for partition in state.partitions.values():
        trouble = _partition_trouble(state, partition, reports, wanted)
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
    troubled = {text: name for name, each in answering.items() for text in each.of_kind("archive")}
    yield from (f"{name}: {trouble}" for trouble, name in troubled.items())


def _partition_trouble(
    state: ClusterState, partition: Partition, reports: Reports, wanted: int
) -> str:
    intact = intact_replicas(partition, reports)
    gone, stranded = partition.in_sync and not intact, is_stranded(partition, reports)
    if (gone or stranded) and silent(state, partition.in_sync, reports):
        return "partitions whose in-sync replicas do not answer the node that was asked: {}"
    if gone:
        remedy = (
            "bring one back, or"
            if unheard(partition, reports)
            else "their logs were lost, or crashed under --fsync everysec:"
        )
        down = "partitions down, with no in-sync replica left: {}"
        return f"{down}; {remedy} see `rankband cluster force`"
    if stranded:
        return (
            "partitions down, whose only in-sync log may have lost its end: {}; "
            "bring another back, or see `rankband cluster force`"
        )
    if not primary_report(reports, partition).serving:
        return "partitions not serving: {}"
    return (
        f"partitions with {len(intact)} of {wanted} replicas in sync: {{}}"
        if len(intact) < wanted
        else ""
    )


def _band_trouble(band: Band, reports: Reports, wanted: int) -> str:
    serving = sum(reports.get(node, NO_REPORT).band(band.id).serving for node in band.nodes)
    return f"bands with {serving} of {wanted} replicas serving: {{}}" if serving < wanted else ""
