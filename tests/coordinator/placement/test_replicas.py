"""Changing the number of replicas, on real nodes in simulated time."""

import asyncio
import contextlib
import random

import pytest

import rankband
from rankband import Submit
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate
from tests.support.workload import GameServer


@contextlib.asynccontextmanager
async def one_of(nodes, partitions=2, replicas=None, **settings):
    """A cluster that is created while only its first node is up."""
    cluster = SimulatedCluster(nodes, partitions, None, tiny(head_keys=64, **settings))
    cluster.machines[0].start()
    client = cluster.client(["n1"])
    await client.cluster().init(partitions=partitions, replicas=replicas)
    arena = await client.create("arena", keep="sum", scopes=["region"])
    await arena.submit_many([Submit(f"old{n}", n) for n in range(30)])
    try:
        yield cluster, client
    finally:
        await cluster.__aexit__()


async def reaches(cluster, count):
    assert await cluster.etcd.changed.until(lambda: cluster.state().cluster.replicas == count, 60)


def copies(cluster):
    state = cluster.state()
    sizes = [len(nodes) for p in state.partitions.values() for nodes in (p.replicas, p.in_sync)]
    return {state.cluster.replicas, *sizes, *(len(band.nodes) for band in state.bands)}


def test_a_cluster_that_was_created_on_one_node_grows_and_survives_its_loss():
    async def scenario():
        async with one_of(4) as (cluster, client):
            await client.cluster().settings(paused=True)
            for count, machine in enumerate(cluster.machines[1:3], 2):
                machine.start()
                await asyncio.sleep(1)
                (*_, problem) = (await client.cluster().status())["problems"]
                assert f"growing from {count - 1} to {count} replicas" in problem
                await reaches(cluster, count)
            cluster.machines[3].start()
            await asyncio.sleep(20)
            assert copies(cluster) == {3}
            cluster.machines[0].wipe()
            arena = cluster.client().leaderboard("arena")
            await arena.submit("old7", 100)
            standing = await arena.board().rank("old7")
            assert (standing.score, standing.total, standing.exact) == (107, 30, True)

    simulate(scenario)


def test_a_number_that_was_chosen_does_not_grow():
    async def scenario():
        async with one_of(3, replicas=1) as (cluster, client):
            cluster.start()
            await asyncio.sleep(40)
            assert copies(cluster) == {1}
            assert (await client.cluster().status())["healthy"]

    simulate(scenario)


def test_the_number_goes_up_and_down_with_no_failed_call_and_no_lost_submit():
    async def scenario():
        async with one_of(4, partitions=3, replicas=1, kept_log_bytes=2_000) as (cluster, client):
            operator, arena = client.cluster(), client.leaderboard("arena")
            await arena.board().split(into=2)
            cluster.start()
            await asyncio.gather(*(machine.node.joined() for machine in cluster.machines))
            await cluster.healthy()
            server = GameServer("s", client, random.Random(0), players=10)
            await server.enrol()
            acknowledged = 0

            async def keep_counting():
                nonlocal acknowledged
                while True:
                    await arena.submit("counter", 1, timeout=0.5)
                    acknowledged += 1
                    standing = await arena.board().rank("counter", timeout=0.5)
                    assert (standing.score, standing.exact) == (acknowledged, True)
                    await asyncio.sleep(0.05)

            async with asyncio.TaskGroup() as tasks:
                playing = [tasks.create_task(w) for w in (server.play(0.2), keep_counting())]
                for count in (2, 3, 2, 1, 4, 1):
                    await operator.set_replicas(count, timeout=60)
                    assert copies(cluster) == {count}
                    await asyncio.sleep(0.5)
                    assert (await operator.status())["problems"] == []
                for task in playing:
                    task.cancel()
            assert (server.failed, server.inexact) == (0, 0)
            assert sum(len(m.node.partitions.local) for m in cluster.machines) == 3
            assert (await operator.verify())["differences"] == []

    simulate(scenario)


def test_once_there_are_two_replicas_no_write_is_acknowledged_by_one():
    async def scenario():
        async with one_of(2, partitions=1) as (cluster, client):
            cluster.start()
            await reaches(cluster, 2)
            cluster.machines[1].kill()
            arena = client.leaderboard("arena")
            with pytest.raises(rankband.Unavailable, match="cannot commit"):
                await arena.submit("ana", 1)
            await client.cluster().set_replicas(1, timeout=30)
            await arena.submit("bo", 1)
            assert copies(cluster) == {1}

    simulate(scenario)


def test_writes_go_on_if_the_node_that_it_grows_onto_is_lost():
    async def scenario():
        async with one_of(2, rebuild_after_seconds=20) as (cluster, client):
            cluster.machines[1].start()
            assert await cluster.etcd.changed.until(lambda: cluster.state().steps, 10)
            await asyncio.sleep(1)
            cluster.machines[1].kill()
            for _ in range(30):
                await client.leaderboard("arena").submit("ana", 1, timeout=2)
                await asyncio.sleep(1)
            status = await client.cluster().status()
            assert (status["problems"], len(status["nodes"]), copies(cluster)) == ([], 1, {1})

    simulate(scenario)


def test_the_only_log_still_leads_after_a_crash_while_its_first_peer_is_built():
    async def scenario():
        async with one_of(2, partitions=1, fsync="everysec") as (cluster, client):
            first, second = cluster.machines
            cluster.wires.cuts.add((first.name, second.name))
            second.start()
            assert await cluster.etcd.changed.until(lambda: cluster.state().steps, 10)
            first.kill()
            first.start()
            cluster.wires.cuts.clear()
            await reaches(cluster, 2)
            assert await client.leaderboard("arena").board().count() == 30

    simulate(scenario)


def test_a_primary_that_began_alone_gives_way_to_its_new_peers_when_its_disk_is_full():
    async def scenario():
        async with one_of(3, partitions=1) as (cluster, client):
            cluster.start()
            await reaches(cluster, 3)
            cluster.machines[0].disk.full = True
            assert (await client.leaderboard("arena").submit("ana", 1)).status == "applied"

    simulate(scenario)


def test_a_number_that_cannot_be_kept_is_refused_and_changes_nothing():
    async def scenario():
        async with one_of(2, replicas=1) as (cluster, client):
            cluster.settings = tiny(memory_bytes=100)
            cluster.start()
            await asyncio.gather(*(machine.node.joined() for machine in cluster.machines))
            await cluster.healthy()
            before = cluster.state().cluster
            for count, error, cause in (
                (3, rankband.Conflict, "would have 2 nodes for 3 replicas"),
                (2, rankband.Conflict, "would overfill"),
                (0, rankband.InvalidArgument, "replicas"),
                (8, rankband.InvalidArgument, "replicas"),
                ("2", rankband.InvalidArgument, "replicas"),
            ):
                with pytest.raises(error, match=cause):
                    await client.cluster().set_replicas(count)
            assert cluster.state().cluster == before

    simulate(scenario)


def test_a_caller_is_told_if_another_changes_the_number_meanwhile():
    async def scenario():
        async with one_of(3, replicas=1) as (cluster, client):
            cluster.start()
            await asyncio.gather(*(machine.node.joined() for machine in cluster.machines))
            await cluster.healthy()
            raising = asyncio.create_task(client.cluster().set_replicas(3))
            await asyncio.sleep(1)
            await client.cluster().set_replicas(2)
            with pytest.raises(rankband.Conflict, match="set to 2 meanwhile"):
                await raising
            assert copies(cluster) == {2}

    simulate(scenario)


def test_a_node_without_etcd_refuses(node):
    async def ask():
        async with rankband.aio.connect(node.address) as client:
            await client.cluster().set_replicas(2)

    with pytest.raises(rankband.Conflict, match="without --etcd has only one copy"):
        asyncio.run(ask())
