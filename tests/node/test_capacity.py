"""A node that runs out of memory or disk refuses writes, and can be got out of it."""

import asyncio
import contextlib
import itertools
import subprocess
import time
from dataclasses import replace

import pytest

import rankband
from rankband import Submit
from rankband_ops.local.processes import NodeProcess
from tests.support.timed_scene import fill, scene


async def fill_until_refused(arena):
    for number in range(2_000):
        (receipt,) = await arena.submit_many([Submit(f"p{number}", 1)])
        if receipt.error:
            return receipt
        await asyncio.sleep(0.05)
    raise AssertionError("no submit was refused")


@scene(nodes=1, partitions=1, memory_bytes=6_000)
async def test_near_its_memory_a_node_takes_no_new_entries_until_some_are_deleted(s):
    old, arena = await s.client.create("old"), await s.client.create("arena")
    await fill(old, 70)
    refused = await fill_until_refused(arena)
    assert (refused.status, type(refused.error)) == ("rejected", rankband.Unavailable)
    assert "node n1 is near its --memory" in str(refused.error)
    assert await arena.board().rank(refused.player) is None
    assert (await arena.submit("p0", 2)).improved
    status = await s.operator.status()
    assert "near its --memory" in status["problems"][0]
    assert status["nodes"][0]["used_bytes"] < 6_600
    await s.client.delete("old")
    await asyncio.sleep(15)
    assert (await arena.submit(refused.player, 1)).status == "applied"
    assert (await s.operator.status())["healthy"]


@scene(nodes=3, partitions=1, replicas=3)
async def test_a_primary_refuses_new_entries_for_another_node_that_is_full(s):
    primary = s.cluster.state().partitions[0].primary
    machine = next(each for each in s.cluster.machines if each.node.id != primary)
    await machine.stop()
    s.cluster.settings = replace(s.cluster.settings, memory_bytes=4_000)
    machine.start()
    await s.cluster.healthy()
    refused = await fill_until_refused(await s.client.create("arena"))
    assert f"node {machine.name} is near its --memory" in str(refused.error)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a small file system")
    (tmp_path / "data").symlink_to(disk)  # The node's log stays outside.
    yield tmp_path / "data"
    subprocess.run(["umount", "--lazy", disk], check=True)


def take_all_room(disk):
    with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_lone_node_starts_and_deletes_on_a_disk_that_is_full(small_disk):
    with NodeProcess(small_disk).wait_ready() as node, rankband.connect(node.address) as client:
        client.create("kept").submit("ana", 1)
        big, numbers = client.create("big"), itertools.count()
        for _ in range(8):
            big.submit_many([Submit(f"p{next(numbers)}", 1, data=bytes(999)) for _ in range(500)])
        wait_until(lambda: (small_disk / "reserve").exists())
        take_all_room(small_disk)
        wait_until(lambda: "disk is nearly full" in str(client.cluster().status()["problems"]))
        with pytest.raises(rankband.Unavailable, match="nearly full"):
            client.leaderboard("kept").submit("bo", 1)
        take_all_room(small_disk)
        node.kill()
    with NodeProcess(small_disk).wait_ready() as node, rankband.connect(node.address) as client:
        kept = client.leaderboard("kept")
        assert kept.board().rank("ana").rank == 1
        assert client.leaderboard("big").ban("p7")
        client.delete("big")
        wait_until(lambda: client.cluster().status()["healthy"])
        assert kept.submit("bo", 2).status == "applied"
    assert "Traceback" not in node.log.read_text()
