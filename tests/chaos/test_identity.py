import pytest

import rankband
from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.processes import NodeProcess


def cluster_id(cluster):
    with rankband.connect(cluster.addresses) as client:
        return client.cluster().status()["cluster"]


def test_node_of_another_cluster_refuses_to_start(tmp_path):
    with LocalCluster(1, tmp_path / "first", partitions=1) as first:
        data, own = first.nodes[0].data, cluster_id(first)
    with (
        LocalCluster(1, tmp_path / "second", partitions=1) as second,
        NodeProcess(data, etcd=[second.etcd.address]) as stray,
    ):
        with pytest.raises(rankband.Error) as refusal:
            stray.wait_ready()
        named = f"{data} belongs to cluster {own}, but etcd holds cluster {cluster_id(second)}"
        assert named in str(refusal.value)
        assert stray.process.returncode == 1
        with rankband.connect(second.addresses) as client:
            assert len(client.cluster().status()["nodes"]) == 1
    assert "Traceback" not in stray.log.read_text()
