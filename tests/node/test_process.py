"""A real node process on real files."""

import resource
import sqlite3
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import rankband
from rankband import Submit
from rankband_ops.local.processes import NodeProcess


def refusal(data, listen="127.0.0.1:0", **options):
    """The last thing that a node says before it ends without serving."""
    with NodeProcess(data, listen, **options) as node:
        assert node.process.wait(60) != 0
    assert "Traceback" not in node.log.read_text()
    return node.last_words()


@pytest.fixture
def data(tmp_path):
    """The directory of a node that was killed after 20 submits."""
    node = NodeProcess(tmp_path / "data").wait_ready()
    with node, rankband.connect(node.address) as client:
        arena = client.create("arena")
        for number in range(20):
            arena.submit(f"p{number}", number)
        node.kill()
    return node.data


def test_kill_9_during_writes_loses_and_doubles_nothing(tmp_path):
    node = NodeProcess(tmp_path / "data").wait_ready()
    progress, stop = threading.Semaphore(0), threading.Event()
    with rankband.connect(node.address) as client, ThreadPoolExecutor(3) as pool:
        arena = client.create("arena", keep="sum", scopes=["region"])

        def play():
            submits = [Submit(f"p{number}", 1, scope={"region": "eu"}) for number in range(200)]
            rounds = 0
            while not stop.is_set():
                statuses = {receipt.status for receipt in arena.submit_many(submits, timeout=120)}
                progress.release()
                assert statuses == {"applied"}
                rounds += 1
            return rounds

        players = [pool.submit(play) for _ in range(3)]
        try:
            for _ in range(4):
                while progress.acquire(blocking=False):
                    pass
                assert all(progress.acquire(timeout=120) for _ in range(20))
                node.kill()
                node = NodeProcess(node.data, node.address).wait_ready()
            stop.set()
            rounds = sum(player.result() for player in players)
            for scope in (None, {"region": "eu"}):
                assert [entry.score for entry in arena.board(scope=scope).top(300)] == [
                    rounds
                ] * 200
        finally:
            stop.set()
            assert node.stop() == 0


def test_a_torn_tail_is_cut_off_and_reported(data):
    (log,) = data.glob("partitions/0/*.wal")
    log.write_bytes(log.read_bytes()[:-5])
    with NodeProcess(data).wait_ready() as node, rankband.connect(node.address) as client:
        assert client.leaderboard("arena").board().top(1)[0].player == "p18"
    assert "torn tail of" in node.log.read_text()


def test_damage_in_mid_log_stops_the_node_and_names_the_file(data):
    (log,) = data.glob("partitions/0/*.wal")
    content = log.read_bytes()
    log.write_bytes(content.replace(b"p10", b"p99"))
    assert f"{log} is damaged at offset" in refusal(data)


def test_a_missing_log_is_not_taken_for_an_empty_one(data):
    (log,) = data.glob("partitions/0/*.wal")
    log.unlink()
    assert "log of partition 0 is missing" in refusal(data)


def test_a_missing_map_is_not_taken_for_a_new_node(data):
    (data / "map.sqlite").unlink()
    assert "map.sqlite holds no cluster" in refusal(data)


def test_newer_formats_are_refused_by_name(data):
    with sqlite3.connect(data / "map.sqlite") as db:
        db.execute("PRAGMA user_version = 2")
    assert "map.sqlite has format 2" in refusal(data)
    title, body = b"rankband identity 2 ", b"{}"
    (data / "identity").write_bytes(b"%b%08x\n%b" % (title, zlib.crc32(title + body), body))
    assert "identity has format 2" in refusal(data)


def test_a_disk_that_takes_no_more_refuses_writes_and_serves_reads(data):
    (log,) = data.glob("partitions/0/*.wal")
    with NodeProcess(data).wait_ready() as node, rankband.connect(node.address) as client:
        arena, unlimited = client.leaderboard("arena"), resource.RLIM_INFINITY
        resource.prlimit(
            node.process.pid, resource.RLIMIT_FSIZE, (log.stat().st_size + 9, unlimited)
        )
        with pytest.raises(rankband.Unavailable, match=f"cannot write to {log}"):
            arena.submit("late", 100)
        assert arena.board().rank("p19").rank == 1
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        arena.submit("later", 100)
        node.kill()
    with NodeProcess(data).wait_ready() as node, rankband.connect(node.address) as client:
        assert [e.player for e in client.leaderboard("arena").board().top(2)] == ["later", "p19"]


def test_a_taken_port_is_named(node, tmp_path):
    assert f"cannot listen on {node.address}: Address already in use" in refusal(
        tmp_path / "d", node.address
    )


def test_a_second_process_on_one_directory_is_refused(data):
    with NodeProcess(data).wait_ready():
        assert "in use by another rankband process" in refusal(data)


def test_a_directory_stays_with_its_kind_of_node(data):
    assert "runs without --etcd" in refusal(data, etcd=["127.0.0.1:1"])


def test_a_file_is_no_data_directory(tmp_path):
    (tmp_path / "file").touch()
    assert f"cannot use {tmp_path / 'file'}" in refusal(tmp_path / "file")
