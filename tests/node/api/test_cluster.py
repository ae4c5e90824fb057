import contextlib

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

import rankband
from rankband_ops.local.processes import EtcdProcess, NodeProcess, free_ports
from tests.node.api.stub import SERVICE, Stub, connect, refusal

NAMES = ("", SERVICE.full_name)


@pytest.fixture
def etcd(tmp_path):
    with EtcdProcess(tmp_path / "etcd", *free_ports(2)) as process:
        yield process


@pytest.fixture
def nodes(tmp_path, etcd):
    """Two nodes that are not a cluster yet."""
    with contextlib.ExitStack() as stack:
        started = [
            stack.enter_context(NodeProcess(tmp_path / name, etcd=[etcd.address])) for name in "ab"
        ]
        yield [node.wait_ready() for node in started]
    assert not any("Traceback" in node.log.read_text() for node in started)


def found_cluster(nodes):
    with rankband.connect(nodes[0].address) as client:
        client.cluster().init(partitions=4, replicas=1, wait_for=len(nodes))


def test_a_node_is_healthy_only_once_its_cluster_serves(nodes):
    with connect(nodes[0].address) as channel:
        watch = HealthStub(channel).Watch
        watches = [watch(HealthCheckRequest(service=name), timeout=120) for name in NAMES]
        assert {next(each).status for each in watches} == {HealthCheckResponse.NOT_SERVING}
        failure = refusal(Stub(channel).Top, board={"leaderboard": "arena"}, timeout=5)
        assert failure.startswith("UNAVAILABLE")
        assert "cluster init" in failure
        found_cluster(nodes)
        assert {next(each).status for each in watches} == {HealthCheckResponse.SERVING}


def test_the_cut_of_a_batch_carries_every_partition_to_another_node(nodes):
    found_cluster(nodes)
    with connect(nodes[0].address) as first, connect(nodes[1].address) as second:
        writer, reader = Stub(first), Stub(second)
        board = writer.create("arena")
        for batch in range(1, 21):
            submissions = [{"player": f"p{batch}-{n}", "score": str(n)} for n in range(50)]
            cut = writer.SubmitMany(leaderboard="arena", submissions=submissions).cut
            assert reader.Count(board=board, options={"min_cut": cut}).count == 50 * batch

        reader.DeleteLeaderboard(leaderboard="arena")
        reader.create("arena", keep="KEEP_SUM")
        assert "match_id is required" in refusal(writer.submit, "arena", "ana", "1")
