"""Creating a cluster."""

import secrets

from rankband import limits
from rankband.cut import CLUSTER_ID_BYTES
from rankband.definition import check_whole
from rankband.errors import Busy, Conflict, InvalidArgument
from rankband_coordinator import records
from rankband_coordinator.records import Cluster
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction

DEFAULT_PARTITIONS = 16
NOT_FOUNDED = "the cluster has not been created; run `rankband cluster init`"


def found(
    state: ClusterState, partitions: int | None, replicas: int | None, wait_for: int
) -> Transaction | None:
    """Writes the cluster's record. The coordinator then places its partitions and first band."""
    check_whole(
        "partitions", DEFAULT_PARTITIONS if partitions is None else partitions, 1, limits.PARTITIONS
    )
    check_whole("the number of nodes to wait for", wait_for, 1, 10_000)
    if replicas not in (None, 1):
        raise InvalidArgument("replication is not supported yet, so replicas must be 1")
    if cluster := state.cluster:
        if partitions not in (None, cluster.partitions):
            raise Conflict(f"the cluster already exists, with {cluster.partitions} partitions")
        return None
    if len(state.live) < wait_for:
        raise Busy(f"only {len(state.live)} of {wait_for} nodes have joined")
    cluster = Cluster(secrets.token_hex(CLUSTER_ID_BYTES), partitions or DEFAULT_PARTITIONS, 1)
    return Transaction(state.revisions(records.CLUSTER), {records.CLUSTER: records.encode(cluster)})
