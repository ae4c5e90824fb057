"""Partitions with no in-sync replica left, and those that only seem so."""

import asyncio

import pytest

import rankband
from tests.support.failover_scene import scene


@scene()
async def test_with_no_in_sync_replica_left_only_force_resumes_the_partition(s):
    behind, *rest = *s.backups, s.primary
    with pytest.raises(rankband.Conflict, match="needs no force"):
        await s.client.cluster().force(0, accept_loss=True)
    await asyncio.sleep(0.5)
    behind.kill()
    await s.arena.submit("ana", 100)
    for machine in rest:
        machine.wipe()
    s.cluster.start()
    await asyncio.sleep(30)
    assert "no in-sync replica left: 0" in await s.problems()
    assert "acknowledged after it is lost" in await s.client.cluster().force(0)
    with pytest.raises(rankband.Unavailable, match="partition 0 has no primary that is up"):
        await s.arena.board().rank("ana")
    await s.client.cluster().force(0, accept_loss=True)
    await s.cluster.healthy()
    await s.check()


@scene(nodes=2, replicas=1)
async def test_a_partition_with_no_copy_at_all_can_be_forced_to_start_empty(s):
    lost = s.primary
    lost.wipe()
    lost.start()
    await asyncio.sleep(5)
    assert "starts again empty" in await s.client.cluster().force(0, accept_loss=True)
    await s.cluster.healthy()
    s.acknowledged = 0
    await s.check()


@scene(fsync="everysec")
async def test_under_everysec_a_replica_that_crashed_is_not_elected_until_it_has_caught_up(s):
    crashed = s.primary
    crashed.kill()
    crashed.disk = crashed.disk.after_power_loss()
    crashed.start()
    await s.check()
    await s.cluster.healthy()


@scene(fsync="everysec")
async def test_under_everysec_only_force_resumes_after_all_crashed(s):
    for machine in s.cluster.machines:
        await machine.stop()
    s.cluster.start()
    await s.check()
    await s.cluster.healthy()
    await asyncio.sleep(2)
    for machine in s.cluster.machines:
        machine.lose_power()
    s.cluster.start()
    await asyncio.sleep(20)
    assert "left: 0; their logs were lost, or crashed under --fsync everysec" in await s.problems()
    await s.client.cluster().force(0, accept_loss=True)
    await s.check()


@scene()
async def test_a_node_that_is_cut_off_from_a_healthy_partition_neither_advises_nor_takes_force(s):
    alone = s.backups[0]
    s.cut_off(alone, [machine.name for machine in s.cluster.machines if machine is not alone])
    await s.submit(5)
    operator = s.cluster.client([alone.name]).cluster()
    problems = "; ".join((await operator.status())["problems"])
    assert "do not answer the node that was asked: 0" in problems
    assert "force" not in problems
    with pytest.raises(rankband.Conflict, match="is alive in etcd and may hold all of partition 0"):
        await operator.force(0, accept_loss=True)
    s.cluster.wires.cuts.clear()
    await s.cluster.healthy()
    await s.check()
