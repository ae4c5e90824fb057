"""A whole node on a disk that fills up, fails or is damaged."""

import asyncio

import pytest

import rankband
from rankband import Submit
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate


async def filled(cluster, count=40):
    arena = await cluster.client().create("arena", keep="sum")
    for number in range(count):
        await arena.submit(f"p{number}", number, match_id="m")
    await asyncio.sleep(2)
    return arena


def damage(machine, folder, pattern):
    path = next(p for p in machine.disk.files() if folder in p.parts and p.match(pattern))
    data = machine.disk.read(path)
    machine.disk.overwrite(path, data[:-40] + bytes([data[-40] ^ 1]) + data[-39:])
    return path


def test_a_full_disk_refuses_writes_and_serves_reads_even_after_a_restart():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena, (machine,) = await filled(cluster), cluster.machines
            machine.disk.full = True
            for _ in range(2):
                with pytest.raises(rankband.Unavailable, match=r"\.wal: No space left on device"):
                    await arena.submit("late", 100)
                assert (await arena.submit("p1", 1, match_id="m")).status == "duplicate"
                assert (await arena.board().rank("p39")).rank == 1
                assert "No space" in (await cluster.client().cluster().status())["problems"][0]
                machine.kill()
                machine.start()
            machine.disk.full = False
            await arena.submit("late", 100)
            assert (await arena.board().rank("late")).score == 100
            await cluster.healthy()

    simulate(scenario)


def test_a_failed_fsync_ends_the_node_and_acknowledges_nothing():
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena = await filled(cluster)
            cluster.machines[0].disk.sync_fails = True
            (receipt,) = await arena.submit_many([Submit("late", 1)])
            assert receipt.status == "unknown"
            assert "fsync of" in str(await cluster.failure())

    simulate(scenario)


@pytest.mark.parametrize("pattern", ["*.run", "snapshot", "*.wal"])
def test_a_damaged_ledger_with_no_peer_stops_the_node_and_names_the_file(pattern):
    async def scenario():
        async with SimulatedCluster() as cluster:
            await filled(cluster)
            (machine,) = cluster.machines
            await machine.stop()
            path = damage(machine, "partitions", pattern)
            machine.start()
            assert f"{path} is damaged" in str(await cluster.failure())

    simulate(scenario)


@pytest.mark.parametrize("pattern", ["*.run", "snapshot"])
def test_a_damaged_band_is_built_again(pattern, caplog):
    async def scenario():
        async with SimulatedCluster() as cluster:
            arena, (machine,) = await filled(cluster), cluster.machines
            await machine.stop()
            path = damage(machine, "bands", pattern)
            machine.start()
            page = await arena.board().top(100)
            assert ([entry.score for entry in page], page.exact) == (list(range(39, -1, -1)), True)
            assert f"{path} is damaged" in caplog.text

    simulate(scenario)


def test_everysec_loses_at_most_the_last_second_and_clients_go_on():
    async def scenario():
        async with SimulatedCluster(
            settings=tiny(fsync="everysec", segment_bytes=10**6)
        ) as cluster:
            arena, (machine,) = await filled(cluster, 3), cluster.machines
            await arena.submit("last", 100)
            await machine.node.bands.save()  # The band is now ahead of what the log will keep.
            machine.kill()
            machine.disk = machine.disk.after_power_loss()
            machine.start()
            page = await arena.board().top()
            assert ([entry.player for entry in page], page.exact) == (["p2", "p1", "p0"], True)
            assert await arena.board().rank("last") is None

    simulate(scenario)


def test_the_log_and_the_files_of_a_deleted_leaderboard_are_released():
    async def scenario():
        async with SimulatedCluster() as cluster:
            client, disk = cluster.client(), cluster.machines[0].disk
            doomed = await client.create("doomed")
            await doomed.submit_many([Submit(f"forget-me-{n}", n, data=b"x") for n in range(30)])
            await client.delete("doomed")
            arena = await filled(cluster, 100)
            assert not [path for path in disk.files() if b"forget-me" in disk.read(path)]
            assert sum(len(disk.read(p)) for p in disk.files() if p.suffix == ".wal") < 10_000
            assert await arena.board().count() == 100

    simulate(scenario)


def test_a_full_disk_is_no_longer_reported_once_it_has_room_though_no_snapshot_is_due():
    async def scenario():
        settings = tiny(snapshot_log_bytes=10**6, run_file_bytes=10**6)
        async with SimulatedCluster(settings=settings) as cluster:
            await filled(cluster)
            (machine,), operator = cluster.machines, cluster.client().cluster()
            machine.disk.full = True
            assert not await machine.node.partitions.replica(0).snapshot()
            await machine.node.bands.replicas[1].save(even_if_idle=True)
            await asyncio.sleep(5)
            assert (await operator.status())["problems"] == [
                f"node n1: cannot write to /data/{folder}: No space left on device"
                for folder in ("partitions/0", "bands/1")
            ]
            machine.disk.full = False
            await cluster.healthy()

    simulate(scenario)
