"""One scenario for each way to lose a node, on real nodes in simulated time."""

import asyncio
import random

import pytest

import rankband
from rankband import Submit
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.store import StoreUnavailable, Transaction
from rankband_protos.internal import methods
from rankband_protos.internal.peer_pb2 import AppendReply
from tests.simulation.cluster import Machine, SimulatedCluster, tiny
from tests.simulation.loop import simulate
from tests.simulation.network import ETCD
from tests.support.failover_scene import clock, scene
from tests.support.workload import GameServer


@scene()
async def test_writes_resume_within_four_simulated_seconds_of_a_primary_s_death(s):
    for _ in range(3):
        first, start = s.primary, clock()
        first.lose_power()
        assert (await s.arena.board().top())[0].player == "ana"
        await s.check()
        assert clock() - start < 4
        first.start()
        await s.cluster.healthy()


@scene()
async def test_a_paused_primary_cannot_commit_when_it_wakes(s):
    paused, stale = s.primary, s.cluster.client().leaderboard("arena")
    await stale.board().top()
    paused.process.paused = True
    await s.submit()
    s.cut_off(paused, [ETCD])
    paused.process.resume()
    await stale.submit("ana", 1)
    s.acknowledged += 1
    await s.check()


@scene()
async def test_a_backup_refuses_an_earlier_epoch_even_after_its_restart(s):
    old, sent = s.primary, []
    s.cluster.wires.watch = lambda _, method, request: (
        method is methods.APPEND and sent.append(request)
    )
    await s.submit()
    late = next(request for request in sent if request.records)
    old.kill()
    await s.submit()
    (backup,) = (machine for machine in s.backups if machine is not old)
    s.cut_off(backup, [s.primary.name])
    backup.lose_power()
    backup.start()
    await backup.node.partitions.news.until(lambda: backup.node.partitions.reports()[:1])
    await backup.node.partitions.news.until(lambda: backup.node.partitions.all_open)
    assert (await backup.node.partitions.append(late)).result == AppendReply.RESULT_FENCED


@scene()
async def test_a_backup_is_awaited_while_the_write_that_adds_it_may_still_land(s):
    primary, returning = s.primary, s.backups[0]
    returning.kill()
    await s.submit()
    store, late = primary.node.metadata.store, []
    commit = store.commit

    async def time_out(transaction):
        if f"{records.PARTITIONS}0" not in transaction.put:
            return await commit(transaction)
        late.append(transaction)
        s.cut_off(returning, [primary.name])
        raise StoreUnavailable("cannot use etcd: Deadline Exceeded")

    store.commit = time_out
    returning.start()
    await asyncio.sleep(5)
    (receipt,) = await s.arena.submit_many([Submit("bo", 1)], timeout=1)
    assert s.cluster.etcd.commit(late[0])
    assert (receipt.status, returning.node.id in s.partition.in_sync) == ("unknown", True)
    store.commit = commit
    s.cluster.wires.cuts.clear()
    await s.check()


@scene(nodes=5)
async def test_a_coordinator_that_is_cut_off_from_the_replicas_gives_up_its_seat(s):
    while (coordinator := s.machine(s.cluster.state().coordinator.node)) in (s.primary, *s.backups):
        await coordinator.stop()
        await asyncio.sleep(3)
        coordinator.start()
        await s.cluster.healthy()
    s.cut_off(coordinator, [m.name for m in s.cluster.machines if m is not coordinator])
    s.primary.kill()
    await s.arena.submit("ana", 1, timeout=15)
    assert s.cluster.state().coordinator.node != coordinator.node.id


@scene()
async def test_a_record_that_reached_no_backup_is_cut_from_the_old_primary(s):
    old = s.primary
    s.cut_off(old, [ETCD, *(backup.name for backup in s.backups)])
    (receipt,) = await s.arena.submit_many([Submit("ghost", 1)], timeout=0.5)
    assert receipt.status == "unknown"
    old.kill()
    await s.submit()
    s.cluster.wires.cuts.clear()
    old.start()
    await s.cluster.healthy()
    await asyncio.sleep(2)
    assert s.primary is old
    assert await s.arena.board().rank("ghost") is None
    await s.check()


@scene()
async def test_a_primary_that_is_cut_off_from_its_peers_alone_gives_way(s):
    s.cut_off(s.primary, [backup.name for backup in s.backups])
    await s.submit(2)


@scene()
async def test_a_primary_with_a_full_disk_gives_way(s):
    full = s.primary
    full.disk.full = True
    await s.check()
    assert full.node.id not in s.partition.in_sync


@scene()
async def test_a_backup_whose_disk_was_full_is_healthy_as_the_primary(s):
    full, other = s.backups
    other.kill()
    await s.submit()
    full.disk.full = True
    await s.arena.submit_many([Submit("bo", 1)], timeout=0.5)
    assert "No space left" in await s.problems()
    s.primary.kill()
    full.disk.full = False
    await asyncio.sleep(5)
    assert s.primary is full
    assert "No space left" not in await s.problems()


@scene()
async def test_a_band_that_cannot_be_made_on_a_full_disk_waits_for_room(s):
    await s.arena.submit("bo", 1)
    s.backups[0].disk.full = True
    splitting = asyncio.create_task(s.arena.board().split(into=2))
    await asyncio.sleep(10)
    assert "No space left" in await s.problems()
    for machine in s.cluster.machines:
        machine.disk.full = False
    assert len(await splitting) == 2


@scene()
async def test_a_primary_that_cannot_read_its_log_at_the_start_steps_aside(s):
    s.primary.disk.unreadable = True
    for machine in s.cluster.machines:
        machine.kill()
    s.cluster.start()
    await s.check()


@scene()
async def test_a_copy_of_a_running_node_s_directory_is_refused(s):
    before, twin = s.partition, Machine(s.cluster, "twin")
    twin.disk = s.primary.disk.after_power_loss()
    twin.start()
    assert f"already running at {s.primary.name}" in str(await s.cluster.failure())
    await s.check()
    assert s.partition == before


@scene()
async def test_a_node_whose_live_key_was_lost_puts_it_back(s):
    s.cluster.etcd.commit(Transaction(delete=(records.LIVE + s.primary.node.id,)))
    await asyncio.sleep(1)
    assert len(s.cluster.state().live) == 3


@scene(kept_log_bytes=500)
async def test_a_wiped_node_is_replaced_by_copying_the_ledger(s):
    await s.submit(40)
    wiped, calls = s.backups[0], set()
    s.cluster.wires.watch = lambda _, method, __: calls.add(method)
    wiped.wipe()
    wiped.start()
    await s.cluster.healthy()
    assert methods.INSTALL in calls
    for other in (m for m in s.cluster.machines if m is not wiped):
        other.wipe()
        other.start()
        await s.cluster.healthy()
    await s.check()


@scene()
async def test_a_damaged_replica_is_set_aside_and_rebuilt_from_a_peer(s):
    damaged = s.primary
    damaged.kill()
    path = next(path for path in damaged.disk.files() if path.suffix == ".wal")
    damaged.disk.overwrite(path, b"x" + damaged.disk.read(path)[1:])
    damaged.start()
    await s.cluster.healthy()
    await s.check()
    assert any("0.damaged" in path.parts for path in damaged.disk.files())


@scene()
async def test_with_one_node_left_writes_are_refused_and_the_cause_is_named(s):
    for backup in s.backups:
        backup.kill()
    with pytest.raises(rankband.Unavailable, match="partition 0 cannot commit: it waits for node"):
        await s.arena.submit("bo", 1)
    assert (await s.arena.board().rank("ana")).score == 5
    s.cluster.start()
    await s.check()


@scene()
async def test_while_etcd_is_away_everything_is_served_and_nothing_moves_afterwards(s):
    before = s.partition
    s.cluster.etcd.frozen = True
    await asyncio.sleep(10)
    await s.check()
    assert (await s.cluster.client().leaderboard("arena").board().top()).exact
    s.cluster.etcd.frozen = False
    s.cluster.etcd.changed.notify()
    await s.cluster.healthy()
    assert s.partition == before


@scene(nodes=4, rebuild_after_seconds=20)
async def test_a_lost_node_s_copies_are_rebuilt_elsewhere_after_the_waiting_period(s):
    state = s.cluster.state()
    lost = s.machine(next(n for n in s.partition.replicas if n in state.bands[0].nodes))
    lost.kill()
    await asyncio.sleep(15)
    assert lost.node.id in s.partition.replicas
    assert "2 of 3 replicas in sync" in await s.problems()
    status = await s.client.cluster().init()
    assert lost.node.id not in [node["id"] for node in status["nodes"]]
    await s.check()
    lost.start()
    await s.cluster.healthy()
    await asyncio.sleep(1)
    assert [path.name for path in lost.disk.files()] == ["clock", "identity"]


@scene()
async def test_reads_spread_over_a_band_s_replicas_and_go_round_a_slow_one(s):
    asked = []
    s.cluster.wires.watch = lambda address, method, _: (
        method is methods.PAGE and asked.append(address)
    )
    for _ in range(30):
        await s.arena.board().top()
    assert set(asked) == {"n1", "n2", "n3"}
    s.backups[0].process.paused = True
    start = clock()
    for _ in range(30):
        assert (await s.arena.board().top()).exact
    assert clock() - start < 0.5


def test_a_rolling_restart_fails_no_call_and_stalls_none_for_long():
    async def scenario():
        async with SimulatedCluster(3, 6, 3) as cluster:
            client = cluster.client(["n1"])
            await client.create("arena", keep="sum", scopes=["region"])
            server, longest = GameServer("s", client, random.Random(0), players=30), 0

            async def keep_playing():
                nonlocal longest
                while True:
                    start = clock()
                    await server.enrol()
                    await server.read()
                    longest = max(longest, clock() - start)
                    await asyncio.sleep(0.02)

            playing = asyncio.create_task(keep_playing())
            for machine in cluster.machines:
                await asyncio.sleep(0.1)
                await machine.stop()
                await asyncio.sleep(0.5)
                machine.start()
                await machine.node.recovered()
            assert not playing.done()
            assert (server.inexact, longest < 0.5) == (0, True)
            await cluster.healthy()
            await asyncio.sleep(1)
            primaries = sorted(p.primary for p in cluster.state().partitions.values())
            assert primaries == sorted([machine.node.id for machine in cluster.machines] * 2)

    simulate(scenario)


def test_copies_go_to_different_zones():
    async def scenario():
        cluster = SimulatedCluster(6, 12, 3)
        for machine, zone in zip(cluster.machines, "aabbcc", strict=True):
            cluster.settings = tiny(zone=zone)
            machine.start()
        async with cluster:
            arena = await cluster.client().create("arena")
            await arena.submit_many([Submit(f"p{number}", number) for number in range(4)])
            await arena.board().split(into=4)
            state = cluster.state()
            for groups in (
                [p.replicas for p in state.partitions.values()],
                [b.nodes for b in state.bands],
            ):
                assert all(
                    sorted(state.nodes[n].zone for n in group) == list("abc") for group in groups
                )
                held = [sum(node in group for group in groups) for node in state.nodes]
                assert max(held) - min(held) <= 2

    simulate(scenario)
