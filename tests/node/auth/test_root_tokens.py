"""The steps of docs/operating/security.md for replacing the root token, on a real cluster."""

import pytest

import rankband
from rankband_coordinator.catalog.tokens import new_secret
from rankband_ops.local.cluster import wait_for_etcd
from rankband_ops.local.processes import EtcdProcess, NodeProcess, free_ports


def test_replacing_the_root_token_never_locks_the_operator_out(files, tmp_path, monkeypatch):
    file, old, new = tmp_path / "root.token", files.root, new_secret()
    file.write_text(f"{old}\n")
    monkeypatch.setenv("RANKBAND_TOKEN_FILE", str(file))
    flags = [*files.tls_flags, f"--root-token-file={file}", "--peer-listen=127.0.0.1:0"]
    nodes = []

    def start(data, listen="127.0.0.1:0"):
        return NodeProcess(data, listen, [etcd.address], flags)

    def every_node_takes(*tokens):
        for token in tokens:
            for node in nodes:
                with rankband.connect(node.address, tls=files.ca, token=token) as client:
                    assert client.cluster().tokens() == []

    def restart_one_by_one(*tokens):
        for number, node in enumerate(nodes):
            assert node.stop() == 0
            nodes[number] = start(node.data, node.address).wait_ready()
            every_node_takes(*tokens)

    with EtcdProcess(tmp_path / "etcd", *free_ports(2)) as etcd:
        wait_for_etcd(etcd)
        try:
            nodes += [start(tmp_path / name) for name in "ab"]
            addresses = [node.wait_ready().address for node in nodes]
            with files.connect(addresses) as client:
                client.cluster().init(partitions=2, replicas=1, wait_for=2)

            file.write_text(f"{old}\n{new}\n")
            restart_one_by_one(old, None)  # None stands for the file, given to a client.
            file.write_text(f"{new}\n")
            restart_one_by_one(new, None)

            for address in addresses:
                with files.connect(address, old) as client, pytest.raises(rankband.Unauthenticated):
                    client.leaderboards()
        finally:
            for node in nodes:
                node.kill()
