"""A real etcd that is full, locked, shared or slow to let leases lapse."""

import grpc
import pytest
from aetcd import rpc

import rankband
from tests.ops.cli.running import wait_until


def problems(client):
    return "; ".join(client.cluster().status()["problems"])


def test_the_status_names_a_full_etcd_and_a_user_who_may_only_read(start_etcd):
    etcd = start_etcd()
    etcd.lock("READWRITE")
    node = etcd.node("a").wait_ready()
    with rankband.connect(node.address) as client:
        client.cluster().init(partitions=1)
        arena = client.create("arena", keep="sum")
        for strike, cause, heal in (
            (lambda: etcd.alarm("ACTIVATE"), "NOSPACE", lambda: etcd.alarm("DEACTIVATE")),
            (lambda: etcd.permit("READ"), "may read and write", lambda: etcd.permit("READWRITE")),
        ):
            strike()
            wait_until(lambda cause=cause: cause in problems(client), seconds=20)
            with pytest.raises(rankband.Unavailable, match=cause):
                client.create("other", timeout=1)
            arena.submit("ana", 1)
            assert arena.board().rank("ana").exact
            heal()
            wait_until(lambda: not problems(client), seconds=20)
    assert "watch" not in node.log.read_text()


def test_a_node_whose_user_may_only_read_does_not_start(start_etcd):
    etcd = start_etcd()
    etcd.lock("READ")
    node = etcd.node("a")
    assert node.process.wait(30) != 0
    assert "permission denied; its user must have a role that may" in node.last_words()


def test_a_killed_node_returns_at_another_address_however_long_its_lease_was(start_etcd):
    # It campaigns at once, and its shortest lease is 1.5 election timeouts.
    etcd = start_etcd({"election-timeout": 6_000, "heartbeat-interval": 100})
    first = etcd.node("a").wait_ready()
    wait_until(lambda: "etcd grants leases of 9 s" in first.log.read_text(), seconds=20)
    first.kill()
    etcd.node("a").wait_ready()


def test_an_erasure_ends_and_leaves_other_applications_revisions_alone(start_etcd):
    etcd = start_etcd()
    old = etcd.keys.Put(rpc.PutRequest(key=b"/other/key", value=b"old")).header.revision
    etcd.keys.Put(rpc.PutRequest(key=b"/other/key", value=b"new"))
    etcd.lock("READWRITE")
    with rankband.connect(etcd.node("a").wait_ready().address) as client:
        client.cluster().init(partitions=1)
        client.create("arena").submit("forget-me", 1)
        client.erase("forget-me", wait=True)
        assert client.cluster().status()["erasures"] == []
    then = rpc.RangeRequest(key=b"/other/key", revision=old)
    assert etcd.keys.Range(then, metadata=etcd.as_root()).kvs[0].value == b"old"
    now = etcd.keys.Range(rpc.RangeRequest(key=b"\0", range_end=b"\0"), metadata=etcd.as_root())
    assert b"forget-me" not in now.SerializeToString()


def test_an_etcd_that_compacts_by_itself_forgets_an_erased_player(start_etcd):
    etcd = start_etcd({"auto-compaction-mode": "periodic", "auto-compaction-retention": "1s"})

    def at(revision):
        return etcd.keys.Range(rpc.RangeRequest(key=b"\0", range_end=b"\0", revision=revision))

    def names_the_player(revision):
        try:
            return b"forget-me" in at(revision).SerializeToString()
        except grpc.RpcError:  # It has been compacted.
            return False

    with rankband.connect(etcd.node("a").wait_ready().address) as client:
        client.cluster().init(partitions=1)
        client.create("arena").submit("forget-me", 1)
        client.erase("forget-me", wait=True)
    revisions = range(1, at(0).header.revision + 1)
    wait_until(lambda: not any(map(names_the_player, revisions)), seconds=20)
