"""What an operator can tell the planner. Each function returns None if it is already so."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rankband import limits
from rankband.errors import Busy, Conflict, NotFound, counted, quoted
from rankband.model.checks import check_whole, encode_text
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Drain, Pin, PlacementPolicy
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Item, Transaction, Update
from rankband_coordinator.placement.balance.layout import Layout
from rankband_coordinator.placement.balance.piece import Piece
from rankband_coordinator.placement.decision import Decision
from rankband_coordinator.placement.failover import intact_replicas
from rankband_coordinator.placement.hosts import host_groups, suits
from rankband_coordinator.placement.steps import is_moving, step_of
from rankband_coordinator.report import Reports


def find_node(state: ClusterState, name: str) -> str:
    """By id or by address. Of two with one address, the one that is up."""
    found = [node.id for node in state.nodes.values() if name in (node.id, node.address)]
    if not found:
        raise NotFound(f"there is no node {quoted(name)}; see `rankband nodes list`")
    return max(found, key=lambda node: node in state.live)


def holds_anything(state: ClusterState, node: str) -> bool:
    in_ledger = any(p.is_on(node) or p.primary == node for p in state.partitions.values())
    return in_ledger or any(node in band.nodes for band in state.all_bands)


def tune(state: ClusterState, changes: Mapping[str, Any]) -> Decision | None:
    said = ", ".join(f"{name}={value}" for name, value in changes.items())
    pausing = {"paused=True": "paused the planner", "paused=False": "resumed the planner"}
    policy = replace(state.policy, tuning=state.tuning.changed(changes))
    return _steer(state, policy, pausing.get(said, f"set {said}"))


def drain(state: ClusterState, reports: Reports, node: str) -> Decision | None:
    if node in state.drains:
        return None
    policy = replace(state.policy, drains=(*state.policy.drains, Drain(node)))
    _check_fits(state, _put(policy), reports, f"without {state.name_of(node)}")
    return _steer(state, policy, f"drains {state.name_of(node)}")


def undrain(state: ClusterState, node: str) -> Decision | None:
    return _steer(state, without_drain(state, node), f"undrained {state.name_of(node)}")


def without_drain(state: ClusterState, node: str) -> PlacementPolicy:
    return replace(state.policy, drains=tuple(d for d in state.policy.drains if d.node != node))


def remove(state: ClusterState, reports: Reports, node: str) -> Decision | None:
    """A node that is up must have been drained. One that is down counts as lost from now on."""
    name, others = state.name_of(node), without_drain(state, node)
    policy = replace(others, drains=(*others.drains, Drain(node, removed=True)))
    if holds_anything(state, node):
        if node in state.live:
            raise Conflict(f"{name} still holds data; drain it first")
        for partition in state.partitions.values():
            if node in partition.in_sync and not intact_replicas(partition, reports):
                raise Conflict(
                    f"partition {partition.number} has no in-sync replica up, and needs {name}"
                )
        _check_fits(state, _put(policy), reports, f"without {name}")
    return _steer(state, policy, f"removes {name}")


def pin(
    state: ClusterState, reports: Reports, name: str, label: str | None, exclusive: bool
) -> Decision | None:
    """With no label, unpins."""
    leaderboard = leaderboards.find(state, name).id
    pins = tuple(pin for pin in state.pins if pin.leaderboard != leaderboard)
    if label is None:
        return _steer(state, replace(state.policy, pins=pins), f"unpinned {quoted(name)}")
    encode_text(label, "a label")
    pins = tuple(
        sorted((*pins, Pin(leaderboard, label, exclusive)), key=lambda pin: pin.leaderboard)
    )
    policy = replace(state.policy, pins=pins)
    _check_fits(state, _put(policy), reports, "with this pin")
    return _steer(state, policy, f"pins {quoted(name)} to the label {quoted(label)}")


def set_replicas(state: ClusterState, reports: Reports, count: int) -> Decision | None:
    """A lower number is in force at once, so that writes no longer wait for what is dropped."""
    check_whole("replicas", count, 1, limits.REPLICAS)
    cluster = state.cluster
    if not cluster or not all(node.address for node in state.nodes.values()):
        raise Conflict(
            "a node without --etcd has only one copy; restore a backup of it into a cluster"
        )
    if not cluster.grows and count == (cluster.wanted or cluster.replicas):
        return None
    changed = replace(cluster, replicas=min(cluster.replicas, count), wanted=count, grows=False)
    put = {records.CLUSTER: records.encode(changed)}
    if count > cluster.replicas:
        _check_fits(state, put, reports, "counting the nodes that are up")
    return Decision(
        f"an operator set the number of replicas to {count}",
        Transaction(state.revisions(records.CLUSTER, records.POLICY), put),
    )


def release(state: ClusterState, start: bytes, end: bytes, name: str) -> Decision | None:
    """Lets the planner remove the boundaries in a range that were set by hand."""
    manual = [band for band in state.bands if band.manual and start <= band.start < end][:64]
    if any(step_of(state, band) for band in manual):
        raise Busy("a step is changing one of these bands")
    put = {
        f"{records.BANDS}{band.id}": records.encode(replace(band, manual=False)) for band in manual
    }
    reason = f"an operator released {len(manual)} boundaries of {quoted(name)}"
    return (
        Decision(reason, Transaction(state.revisions(records.BAND_IDS, *put), put)) if put else None
    )


def _steer(state: ClusterState, policy: PlacementPolicy, what: str) -> Decision | None:
    if policy == state.policy:
        return None
    expect = state.revisions(records.CLUSTER, records.POLICY)
    return Decision(f"an operator {what}", Transaction(expect, _put(policy)))


def _put(policy: PlacementPolicy) -> dict[str, bytes]:
    return {records.POLICY: records.encode(policy)}


def _check_fits(state: ClusterState, put: Mapping[str, bytes], reports: Reports, how: str) -> None:
    """Refuses what would leave too few nodes for the replicas, or too little memory."""
    items = {key: Item(value, state.revision) for key, value in put.items()}
    after = state.updated(Update(state.revision, items))
    layout = Layout(after, reports)
    hosts = [node for node in after.hosts if node in reports]
    before = host_groups(state, [node for node in state.hosts if node in reports])
    same_demands = (after.pins, after.cluster) == (state.pins, state.cluster)
    for group, nodes in host_groups(after, hosts).items():
        # A label that already lacks nodes is no reason to refuse what has nothing to do with it.
        unrelated = group.startswith("the label") and nodes == before.get(group)
        if len(nodes) < layout.replicas and not (unrelated and same_demands):
            raise Conflict(
                f"{how}, {group} would have {counted(len(nodes), 'node')} "
                f"for {counted(layout.replicas, 'replica')}"
            )
    sizes = [(layout.partition_bytes(p), len(p.replicas)) for p in after.partitions.values()]
    sizes += [(int(Piece.of(band, reports).nbytes), len(band.nodes)) for band in after.bands]
    needed = sum(nbytes * max(copies, layout.replicas) for nbytes, copies in sizes)
    room = after.tuning.fullest * sum(reports[node].memory_bytes for node in hosts)
    if needed > room:
        raise Conflict(
            f"{how}, {needed:,} bytes would overfill the nodes, which have room for {room:,.0f}"
        )
    for partition in after.partitions.values():
        leaving = [node for node in partition.replicas if node in after.drains]
        nbytes = layout.partition_bytes(partition)
        spare = [n for n in hosts if n not in partition.replicas and layout.has_room(n, nbytes)]
        lacking = max(0, layout.replicas - len(partition.replicas))
        if len(spare) < len(leaving) + lacking and not is_moving(after, partition):
            raise Conflict(
                f"{how}, partition {partition.number} would overfill every node that may take it"
            )
    for piece in layout.pieces.values():
        kept = piece.on([node for node in piece.band.nodes if suits(after, node, piece.band)])
        stays = all(suits(after, n, piece.band) == suits(state, n, piece.band) for n in after.nodes)
        gains = (kept != piece and not stays) or after.cluster != state.cluster
        if gains and not layout.place([piece], [kept], keep=True):
            raise Conflict(
                f"{how}, band {piece.band.id} would overfill every node that may take it"
            )
