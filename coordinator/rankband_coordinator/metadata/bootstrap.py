"""Creating a cluster."""

import secrets

from rankband import limits
from rankband.errors import Busy, Conflict, counted
from rankband.model.checks import check_whole
from rankband.model.cut import CLUSTER_ID_BYTES
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Cluster
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction

DEFAULT_PARTITIONS = 16
DEFAULT_REPLICAS = 3
NOT_CREATED = "the cluster has not been created; run `rankband cluster init`"


def create(
    state: ClusterState, partitions: int | None, replicas: int | None, wait_for: int
) -> Transaction | None:
    """Writes the cluster's record. The coordinator then places its partitions and first band."""
    check_whole(
        "partitions", DEFAULT_PARTITIONS if partitions is None else partitions, 1, limits.PARTITIONS
    )
    check_whole("the number of nodes to wait for", wait_for, 1, 10_000)
    check_whole("replicas", DEFAULT_REPLICAS if replicas is None else replicas, 1, limits.REPLICAS)
    if cluster := state.cluster:
        chosen = cluster.wanted or cluster.replicas
        if partitions not in (None, cluster.partitions) or replicas not in (None, chosen):
            raise Conflict(
                f"the cluster already exists, with {counted(cluster.partitions, 'partition')} "
                f"and {counted(chosen, 'replica')}"
            )
        return None
    nodes, needed = len(state.staying), max(wait_for, replicas or 1)
    if nodes < needed:
        raise Busy(f"only {nodes} of the {needed} nodes that are needed have joined")
    cluster = Cluster(
        id=secrets.token_hex(CLUSTER_ID_BYTES),
        partitions=partitions or DEFAULT_PARTITIONS,
        replicas=replicas or min(DEFAULT_REPLICAS, nodes),
        grows=not replicas and nodes < DEFAULT_REPLICAS,
    )
    return Transaction(state.revisions(records.CLUSTER), {records.CLUSTER: records.encode(cluster)})
