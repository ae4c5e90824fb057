"""Real processes, real etcd and a real S3 server."""

import asyncio
import os
import shutil
import signal
import socket
import sys
import threading
from collections import Counter
from datetime import timedelta

import pytest
from pyarrow import fs

import rankband
from rankband import Submit, aio, limits
from rankband_ops.local.cluster import LocalCluster, temporary_node
from rankband_ops.local.processes import Child, free_ports
from rankband_ops.testing import Server
from tests.ops.cli.running import wait_until

MINIO = shutil.which("minio", path=f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")


def test_a_season_ends_under_load_while_a_node_is_killed():
    with LocalCluster(3, partitions=4) as cluster, rankband.connect(cluster.addresses) as client:
        arena = client.create("arena", keep="sum", windows=["season"], grace="1s")
        acknowledged, batches, done = Counter(), [], threading.Event()

        def play():
            while not done.is_set():
                number = len(batches)
                submits = [Submit(f"p{n}", number + n, match_id=str(number)) for n in range(1, 50)]
                while any(receipt.error for receipt in arena.submit_many(submits)):
                    pass
                acknowledged.update({submit.player: submit.score for submit in submits})
                batches.append(number)

        player = threading.Thread(target=play, daemon=True)
        player.start()
        try:
            wait_until(lambda: len(batches) > 20)
            status = client.cluster().status()
            chief = next(n["address"] for n in status["nodes"] if n["id"] == status["coordinator"])
            kill = threading.Timer(0.01, cluster.nodes[cluster.addresses.index(chief)].kill)
            kill.start()
            arena.end_season(1, timeout=60)
            kill.join()
            wait_until(lambda: arena.board(period=1).period().archived)
            played = len(batches)
            wait_until(lambda: len(batches) > played + 20)
        finally:
            done.set()
            player.join(60)
        seasons = [
            Counter({e.player: e.score for e in arena.board(period=n).top(99)}) for n in (1, 2)
        ]
        assert all(seasons)
        assert seasons[0] + seasons[1] == acknowledged


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def s3(tmp_path, monkeypatch):
    if not MINIO:
        pytest.skip("minio is not installed; `make test` fetches it where there is micromamba")
    (port,) = free_ports(1)
    endpoint, user, password = f"http://127.0.0.1:{port}", "tester", "only-for-this-test"
    environment = {
        "MINIO_ROOT_USER": user,
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    command = [MINIO, "server", "--quiet", f"--address=127.0.0.1:{port}", str(tmp_path / "s3")]
    with Child([*command, f"--certs-dir={tmp_path / 'certs'}"], tmp_path / "minio.log") as server:
        wait_until(lambda: listens(port))
        yield (
            server,
            fs.S3FileSystem(
                access_key=user,
                secret_key=password,
                region="us-east-1",
                endpoint_override=endpoint,
                allow_bucket_creation=True,
                retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=10),
            ),
        )


def test_archives_go_to_s3_once_the_bucket_exists(s3):
    _, bucket = s3

    def files():
        found = bucket.get_file_info(fs.FileSelector("games", recursive=True))
        return sorted(info.base_name for info in found if info.is_file)

    with (
        temporary_node(["--archive=s3://games/rank band"]) as node,
        rankband.connect(node.address) as client,
    ):
        arena = client.create("arena", windows=["season"], grace="0s")
        arena.submit_many(Submit(f"p{n}", n, data=b"replay") for n in range(20_000))
        arena.end_season(1)
        wait_until(lambda: "s3://games/rank band/" in str(client.cluster().status()["problems"]))
        last = arena.board(periods_ago=1)
        assert (last.period().archived, last.count()) == (False, 20_000)

        bucket.create_dir("games")
        wait_until(lambda: last.period().archived)
        assert files() == ["index-00000.parquet", "manifest.json", "ranks-00000.parquet"]
        standing = last.rank("p100", with_data=True)
        assert (standing.rank, standing.total, standing.data) == (19_900, 20_000, b"replay")
        client.delete("arena")
        wait_until(lambda: not files())


def test_a_frozen_s3_holds_up_neither_live_calls_nor_a_stop(s3):
    server, bucket = s3
    bucket.create_dir("games")

    async def crowd(node):
        async with aio.connect(node.address) as client:
            arena = client.leaderboard("arena")
            last = arena.board(periods_ago=1)
            reads = (last.page(timeout=3) for _ in range(2 * limits.STREAM_CALLS))
            waiting = asyncio.gather(*reads, return_exceptions=True)
            while not waiting.done():
                await arena.submit("ana", 1)
                assert await arena.board().count() == 1
            assert "the archive s3://games/a is slow" in str(waiting.result())

    with temporary_node(["--archive=s3://games/a"]) as node:
        with rankband.connect(node.address) as client:
            arena = client.create("arena", windows=["season"], grace="0s")
            arena.end_season(1)
            wait_until(lambda: arena.board(period=1).period().archived)
        server.process.send_signal(signal.SIGSTOP)
        asyncio.run(crowd(node))
        assert node.stop() == 0


def test_a_test_server_says_when_it_is_not_running():
    for use in (lambda s: s.advance("1d"), lambda s: s.now, lambda s: s.client):
        with pytest.raises(rankband.Error, match="only inside `with"):
            use(Server())


def test_the_fixture_gives_a_server_whose_clock_only_moves_on(rankband_server):
    arena = rankband_server.client.create("arena", windows=["weekly"])
    assert arena.submit("ana", 1).changes[0].new.at - rankband_server.now < timedelta(seconds=1)
    rankband_server.advance("7d")
    assert [(period.id, period.archived) for period in arena.periods()] == [
        ("2030-01-14", False),
        ("2030-01-07", True),
    ]
    assert [event.period.id for event in arena.finals(follow=False)] == ["2030-01-07"]
    with pytest.raises(rankband.InvalidArgument, match="only forwards"):
        rankband_server.advance(timedelta(seconds=-1))
    with pytest.raises(rankband.InvalidArgument, match="cannot move by 999999999999d"):
        rankband_server.advance("999999999999d")
