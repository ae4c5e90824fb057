import contextlib
import json
import os
import signal
import socket

import pytest

import rankband
from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.processes import EtcdProcess, NodeProcess, free_ports
from tests.ops.cli.running import Command, assert_nothing_left_in, processes_using, wait_until

UP = ("cluster", "up", "--listen", "127.0.0.1:0", "--partitions", "4")


def ready_address(process):
    line = process.stdout.readline()
    assert line.startswith("ready "), process.stderr.read()
    return line.split()[1]


def test_killed_node_degrades_the_cluster_and_ctrl_c_leaves_nothing(tmp_path):
    with Command(TMPDIR=tmp_path).started(*UP) as up:
        command = Command(RANKBAND_ADDRESS=ready_address(up))
        assert len(processes_using(tmp_path)) == 4
        table = command.text("cluster", "status").splitlines()
        assert [line.split()[2] for line in table[1:4]] == ["up"] * 3
        assert table[-1] == "healthy"

        _, address, _, pid, *_ = [up.stdout.readline() for _ in range(3)][-1].split()
        os.kill(int(pid), signal.SIGKILL)
        assert up.stderr.readline() == f"rankband: node {address} ended with status -9\n"
        wait_until(lambda: "is down" in command.run("cluster", "status").stdout)  # Its lease ends.
        assert f"\nproblem: node {address} is down\n" in command.run("cluster", "status").stdout
        status = command.run("cluster", "status", "--json")
        assert status.returncode == 1
        (line,) = status.stderr.splitlines()
        report = json.loads(status.stdout)
        first, *others = report["problems"]
        assert line == f"rankband: the cluster is degraded: {first}, and {len(others)} more"
        nodes = report["nodes"]
        assert [node["address"] for node in nodes if not node["up"]] == [address]

        up.send_signal(signal.SIGINT)
        assert (up.wait(), up.stderr.read()) == (0, "")
    assert_nothing_left_in(tmp_path)


def test_cluster_comes_back_with_its_nodes_and_data(tmp_path):
    command = Command()
    with command.started(*UP, "--data", tmp_path, "--nodes", "2") as up:
        with rankband.connect(ready_address(up)) as client:
            client.create("arena").submit_many(rankband.Submit(f"p{n}", n) for n in range(50))
        assert "in use by another" in command.failure(*UP, "--data", tmp_path)
    assert up.returncode == 0
    assert processes_using(tmp_path) == []

    assert "has 2 nodes" in command.failure(*UP, "--data", tmp_path, "--nodes", "1")
    with (
        command.started(*UP, "--data", tmp_path) as up,
        rankband.connect(ready_address(up)) as client,
    ):
        assert client.leaderboard("arena").board().rank("p0").rank == 50
        assert len(client.cluster().status()["nodes"]) == 2


def test_taken_port_is_named_and_leaves_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = Command(TMPDIR=tmp_path).failure("cluster", "up", "--listen", address)
    assert f"cannot listen on {address}: Address already in use" in line
    assert_nothing_left_in(tmp_path)


def test_archive_reaches_the_nodes(tmp_path):
    line = Command(TMPDIR=tmp_path).failure(*UP, "--nodes", "1", "--archive", "s3://")
    assert "an archive is a folder or s3://BUCKET/PREFIX" in line


def test_refused_replicas_leave_nothing(tmp_path):
    line = Command(TMPDIR=tmp_path).failure(*UP, "--nodes", "1", "--replicas", "3")
    assert "3 replicas need as many nodes" in line
    assert_nothing_left_in(tmp_path)


def test_etcd_that_cannot_start_is_named(tmp_path):
    (tmp_path / "etcd").write_text("not a directory")
    assert "etcd did not start" in Command().failure(*UP, "--data", tmp_path)


@pytest.mark.parametrize("log", ["etcd.log", "node-2.log"])
def test_sigterm_while_a_child_starts_leaves_nothing(tmp_path, log):
    with Command(TMPDIR=tmp_path).started(*UP) as up:
        wait_until(lambda: any(tmp_path.glob(f"*/{log}")))
        up.terminate()
        assert (up.wait(), up.stderr.read()) == (0, "")
    assert_nothing_left_in(tmp_path)


def test_init_makes_a_cluster_of_nodes_started_by_hand(tmp_path):
    with contextlib.ExitStack() as stack:
        etcd = stack.enter_context(EtcdProcess(tmp_path / "etcd", *free_ports(2)))
        nodes = [stack.enter_context(NodeProcess(tmp_path / n, etcd=[etcd.address])) for n in "ab"]
        command = Command(RANKBAND_ADDRESS=nodes[0].wait_ready().address)
        before = command.run("cluster", "status")
        assert before.returncode == 1
        assert "run `rankband cluster init`" in before.stdout

        status = command.json("cluster", "init", "--partitions", "6", "--wait-for", "2")
        assert status["healthy"]
        assert [len(node["partitions"]) for node in status["nodes"]] == [6, 6]
        assert "6 partitions" in command.failure("cluster", "init", "--partitions", "8")


def test_a_cluster_of_one_grows_by_itself_and_its_replicas_can_be_set():
    with LocalCluster(1, partitions=2) as cluster, rankband.connect(cluster.addresses) as client:
        command = Command(RANKBAND_ADDRESS=cluster.addresses[0])
        client.create("arena").submit("ana", 1)
        assert "grows to 3 as nodes join" in command.text("cluster", "status")
        cluster.add_node()
        wait_until(lambda: client.cluster().status()["replicas"] == 2)
        assert "2 nodes for 3 replicas" in command.failure("cluster", "replicas", "3")
        assert command.json("cluster", "replicas", "1") == {"replicas": 1}
        status = client.cluster().status()
        assert [len(node["partitions"]) for node in status["nodes"]] == [1, 1]
        assert client.leaderboard("arena").board().rank("ana").exact


def test_killed_node_restarts_at_its_address():
    with LocalCluster(2, partitions=4) as cluster, rankband.connect(cluster.addresses) as client:
        players = [f"p{n}" for n in range(50)]
        client.create("arena").submit_many(rankband.Submit(player, 1) for player in players)
        addresses = cluster.addresses
        cluster.nodes[1].kill()
        cluster.restart(1)
        assert cluster.addresses == addresses
        assert all(client.leaderboard("arena").board().ranks(players))
