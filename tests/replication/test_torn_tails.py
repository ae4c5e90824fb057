"""Damage to a log's last record looks like a torn write, though the record may have committed."""

import asyncio
from functools import partial

from tests.replication.scene import scene as any_scene

scene = partial(any_scene, segment_bytes=10**6, snapshot_log_bytes=10**6)


def damage_last_record(machine):
    (path,) = (path for path in machine.disk.files() if path.suffix == ".wal")
    machine.disk.overwrite(path, machine.disk.read(path)[:-1] + b"?")


def tear_a_write(machine):
    (path,) = (path for path in machine.disk.files() if path.suffix == ".wal")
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
    assert "ended in a torn or damaged record, so it waits until node n" in await s.problems()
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
async def test_a_torn_log_goes_on_once_its_only_peer_has_been_replaced(s):
    black_out(s)
    tear_a_write(s.primary)
    s.backups[0].wipe()
    s.cluster.start()
    await s.check()


@scene(nodes=3, replicas=2)
async def test_a_torn_log_goes_on_once_its_only_peer_has_been_removed(s):
    (lost,) = s.backups
    black_out(s)
    tear_a_write(s.primary)
    for machine in s.cluster.machines:
        if machine is not lost:
            machine.start()
    await asyncio.sleep(5)
    await s.client.cluster().remove_node(lost.name, timeout=60)
    await s.check()
