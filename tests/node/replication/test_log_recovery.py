"""Damage to the end of a log looks like a torn write, or like nothing, yet may take a commit."""

import asyncio
from functools import partial

from tests.simulation.network import ETCD
from tests.support.failover_scene import scene as any_scene

scene = partial(any_scene, segment_bytes=10**6, snapshot_log_bytes=10**6)


def log_of(machine):
    return max(path for path in machine.disk.files() if path.suffix == ".wal")


def damage_last_record(machine):
    data = machine.disk.read(path := log_of(machine))
    machine.disk.overwrite(path, data[:-1] + bytes([data[-1] ^ 1]))


def tear_a_write(machine):
    path = log_of(machine)
    machine.disk.overwrite(path, machine.disk.read(path) + b"\xf7re")


def black_out(s):
    for machine in s.cluster.machines:
        machine.lose_power()


@scene()
async def test_a_primary_that_lost_its_last_record_does_not_take_it_from_the_others(s):
    await asyncio.sleep(1)
    first = s.primary
    first.kill()
    damage_last_record(first)
    first.start()
    await s.check()


@scene()
async def test_a_damaged_last_record_is_taken_from_a_peer_however_late_that_starts(s):
    first = s.primary
    black_out(s)
    damage_last_record(first)
    first.start()
    await asyncio.sleep(600)
    assert "because its log ended in a torn or damaged record" in await s.problems()
    s.cluster.start()
    await s.check()
    await s.cluster.healthy()


@scene()
async def test_the_doubt_outlasts_a_restart(s):
    first = s.primary
    black_out(s)
    damage_last_record(first)
    first.start()
    await asyncio.sleep(1)
    first.lose_power()
    first.start()
    await asyncio.sleep(1)
    s.cluster.start()
    await s.check()


@scene()
async def test_a_damaged_backup_that_is_elected_waits_for_the_other_in_sync_log(s):
    first, (damaged, behind) = s.primary, s.backups
    behind.kill()
    await s.submit()
    black_out(s)
    damage_last_record(damaged)
    damaged.start()
    behind.start()
    await asyncio.sleep(60)
    first.start()
    await s.check()


@scene()
async def test_a_backup_that_has_caught_up_since_its_torn_write_takes_over_alone(s):
    torn, behind = s.backups
    behind.kill()
    await s.submit()
    torn.kill()
    tear_a_write(torn)
    torn.start()
    await s.submit()
    s.primary.kill()
    behind.start()
    await s.check()


@scene()
async def test_logs_that_are_all_torn_settle_it_among_themselves(s):
    black_out(s)
    for machine in s.cluster.machines:
        tear_a_write(machine)
    s.cluster.start()
    await s.check()


@scene(nodes=2, replicas=2)
async def test_a_torn_log_whose_only_peer_was_wiped_waits_to_be_forced(s):
    black_out(s)
    tear_a_write(s.primary)
    s.backups[0].wipe()
    s.cluster.start()
    await asyncio.sleep(60)
    assert "whose only in-sync log may have lost its end: 0" in await s.problems()
    assert "acknowledged after it is lost" in await s.client.cluster().force(0, accept_loss=True)
    await s.check()
    await s.cluster.healthy()


@scene(nodes=2, replicas=2)
async def test_a_log_that_is_not_torn_goes_on_when_its_only_peer_was_wiped(s):
    black_out(s)
    s.backups[0].wipe()
    s.cluster.start()
    await s.check()


@scene()
async def test_a_log_that_ends_early_at_a_record_s_edge_does_not_lead(s):
    first = s.primary
    short = first.disk.read(log_of(first))
    await s.submit(3)
    black_out(s)
    first.disk.overwrite(log_of(first), short)
    first.start()
    await asyncio.sleep(600)
    s.cluster.start()
    await s.check()


@any_scene(snapshot_log_bytes=10**6)
async def test_a_log_without_its_newest_file_does_not_lead(s):
    first = s.primary
    black_out(s)
    first.disk.remove(log_of(first))
    s.cluster.start()
    await s.check()


@scene()
async def test_a_longer_log_on_a_node_that_has_lost_etcd_is_awaited_quietly(s):
    first, (longer, behind) = s.primary, s.backups
    behind.kill()
    await s.submit()
    s.cut_off(longer, [ETCD])
    await asyncio.sleep(3)
    first.kill()
    damage_last_record(first)
    epoch = s.partition.epoch
    s.cluster.start()
    await asyncio.sleep(30)
    assert s.partition.epoch == epoch
    s.cluster.wires.cuts.clear()
    await s.check()


@scene()
async def test_a_restarted_primary_that_reaches_no_peer_lets_one_of_them_lead(s):
    first = s.primary
    s.cut_off(first, [backup.name for backup in s.backups])
    first.kill()
    first.start()
    await s.arena.submit("ana", 1, timeout=20)
    assert s.primary is not first


@scene(nodes=2, replicas=2)
async def test_a_damaged_backup_is_not_healthy_until_it_has_its_record_again(s):
    first, (damaged,) = s.primary, s.backups
    s.cut_off(first, [damaged.name])
    damaged.kill()
    damage_last_record(damaged)
    damaged.start()
    await asyncio.sleep(1)
    assert "partition 0 has not compared its log with a peer's" in damaged.node.report().faults
    s.cluster.wires.cuts.clear()
    await s.cluster.healthy()
    first.wipe()
    first.start()
    await s.check()


@scene(nodes=2, replicas=2)
async def test_a_torn_log_whose_only_peer_is_damaged_too_stays_down_and_says_so(s):
    black_out(s)
    damage_last_record(s.primary)
    (peer,) = s.backups
    peer.disk.overwrite(log_of(peer), b"x")
    s.cluster.start()
    await asyncio.sleep(60)
    assert "whose only in-sync log may have lost its end: 0" in await s.problems()
