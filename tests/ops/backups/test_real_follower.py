"""`backup --follow` and `restore --until`, with real processes, real etcd and a real S3 server."""

import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

import rankband
from rankband import Submit
from rankband_ops.backups.continuous.coverage import stretches_in
from rankband_ops.backups.continuous.folder import ContinuousFolder
from rankband_ops.local.cluster import LocalCluster, temporary_node
from tests.node.archives.test_real_parts import s3  # noqa: F401
from tests.ops.audit.streams import every_board
from tests.ops.backups.test_real_parts import on
from tests.ops.cli.running import Command, InlineCommand, wait_until

PLACE = "s3://followed/game"


def test_a_bad_deploy_is_undone_after_a_failover_and_the_follower_s_crash(s3):  # noqa: F811
    s3[1].create_dir("followed")
    with (
        LocalCluster(3, partitions=4) as cluster,
        rankband.connect(cluster.addresses) as client,
    ):
        command = Command(RANKBAND_ADDRESS=",".join(cluster.addresses))
        arena, cup = client.create("arena", keep="sum"), client.create("cup", windows=["season"])

        def play():
            for leaderboard in (arena, cup):
                batch = [Submit(f"p{n}", n + 1) for n in range(50)]
                assert not any(receipt.error for receipt in leaderboard.submit_many(batch))

        play()
        with command.started("backup", PLACE, "--follow", "--json") as follower:
            next(line for line in follower.stdout if "base" in json.loads(line))
            play()
            follower.kill()
        play()
        with command.started("backup", PLACE, "--follow") as follower:
            cluster.nodes[0].kill()
            play()
            expected, moment = on(cluster.addresses[1], every_board), datetime.now(UTC)
            time.sleep(0.2)  # The nodes' times may differ by 0.1 s.
            arena.remove("p49")
            client.delete("cup")
            since_us = time.time_ns() // 1000
            wait_until(lambda: stretches_in(ContinuousFolder(PLACE))[-1].end_us > since_us)
            follower.terminate()
            said, complaints = follower.communicate()
    assert (follower.returncode, "gap" in complaints) == (0, False)
    assert said.endswith("s behind\n")

    (stretch,) = Command().json("restore", PLACE, "--check")
    assert (
        datetime.fromisoformat(stretch["from"]) < moment < datetime.fromisoformat(stretch["until"])
    )
    with temporary_node() as node:
        target = Command(RANKBAND_ADDRESS=node.address)
        assert "it ends at" in target.failure("restore", PLACE, "--until=2999-01-01T00:00:00Z")
        target.text("restore", PLACE, f"--until={moment.isoformat()}")
        assert on(node.address, every_board) == expected


def test_the_commands_of_the_manual_run(tmp_path):
    page = (Path(__file__).parents[3] / "docs/operating/recovery.md").read_text()
    lines = re.findall(r"^\$ rankband (.*)\n(\w+)", page, re.MULTILINE)
    (follow, first), *restores = lines
    with temporary_node() as old, temporary_node() as new:
        command = Command(RANKBAND_ADDRESS=old.address)
        real = {"s3://games/continuous": str(tmp_path / "backup"), "10.0.2.1:7400": new.address}
        with command.started(*(real.get(word, word) for word in follow.split())) as follower:
            assert follower.stdout.readline().startswith(first)
            real["2026-03-11T17:29:59Z"] = follower.stdout.readline().split()[3].rstrip(",")
        for line, shown in restores:
            assert command.text(*(real.get(word, word) for word in line.split())).startswith(shown)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["backup", "--keep=7d"], "only with --follow"),
        (["backup", "--follow", "--data=x"], "cannot be followed"),
        (["backup", "--follow", "--keep=week"], "--keep must look like"),
        (["backup", "--follow", "--base-every=0s"], "longer than 0s"),
        (["restore", "--until=2026-03-08 18:30"], "with its zone"),
        (["restore", "--until=2026-03-08T18:30Z"], "there is no backup"),
    ],
)
def test_wrong_flags_are_named(tmp_path, arguments, cause):
    assert cause in InlineCommand().failure(*arguments, tmp_path / "place")
