"""A node that has lost etcd and its peers, but not its clients, on real nodes in simulated time."""

import asyncio

import pytest

import rankband
from rankband import Submit
from rankband.model.map import Map
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate
from tests.simulation.network import ETCD
from tests.support import timed_scene as live
from tests.support.failover_scene import scene


def isolate(cluster, *names):
    others = {ETCD, *(machine.name for machine in cluster.machines)} - set(names)
    cuts = {(name, other) for name in names for other in others}
    cluster.wires.cuts |= cuts | {pair[::-1] for pair in cuts}


def confined_client(cluster, name):
    """A client that can reach only this node."""
    client = cluster.client([name])
    caller = client._router.network._process.name
    cluster.wires.cuts |= {(caller, m.name) for m in cluster.machines if m.name != name}
    return client


def primary_of(cluster, player):
    map_: Map = cluster.state().map
    (number,) = map_.by_partition([player.encode()])
    return map_.nodes[map_.partitions[number].primary].address


@pytest.mark.parametrize("partitions", [1, 3])
def test_a_client_that_only_reads_leaves_a_primary_that_is_cut_off(partitions):
    async def scenario():
        async with SimulatedCluster(3, partitions, 3) as cluster:
            writer = await cluster.client().create("arena")
            await writer.submit_many([Submit("ana", 1), Submit("bo", 2)])
            old = primary_of(cluster, "ana")
            board = cluster.client([old]).leaderboard("arena").board()
            assert (await board.rank("ana")).rank == 2
            isolate(cluster, old)
            await writer.submit("ana", 3, timeout=30)
            await asyncio.sleep(5)  # Past the undo period.
            for _ in range(10):
                standing = await board.rank("ana")
                assert (standing.rank, standing.score, standing.exact) == (1, 3, True)
                page = await board.top()
                assert (page[0].player, page.exact) == ("ana", True)

    simulate(scenario)


@scene()
async def test_a_node_that_is_cut_off_answers_nothing_as_current(s):
    old = s.primary
    client = confined_client(s.cluster, old.name)
    board = client.leaderboard("arena").board()
    assert (await board.top()).exact
    isolate(s.cluster, old.name)
    await s.cluster.etcd.changed.until(lambda: s.primary is not old)
    assert not (await board.top()).exact
    with pytest.raises(rankband.Unavailable, match="cut off from etcd"):
        await board.rank("ana", timeout=1)
    await s.cluster.client([s.primary.name]).create("later")
    await asyncio.sleep(3)
    assert "cut off from etcd" in "; ".join(old.node.report().faults)
    assert await s.cluster.client([old.name]).leaderboard("later").board().count() == 0

    s.cluster.wires.cuts.clear()
    await s.cluster.healthy()
    await s.check()
    assert (await confined_client(s.cluster, old.name).leaderboard("arena").board().top()).exact


@scene()
async def test_a_primary_that_wakes_up_cut_off_gives_no_old_answer(s):
    old, board = s.primary, s.cluster.client().leaderboard("arena").board()
    await board.rank("ana")
    old.process.paused = True
    await s.submit()
    isolate(s.cluster, old.name)
    old.process.resume()
    assert (await board.rank("ana")).score == s.acknowledged


@scene()
async def test_a_backup_tells_a_primary_without_etcd_of_its_successor(s):
    old, board = s.primary, s.cluster.client().leaderboard("arena").board()
    await board.rank("ana")
    s.cut_off(old, [ETCD, s.backups[0].name])
    await s.cluster.etcd.changed.until(lambda: s.primary is not old)
    await s.cluster.client([s.primary.name]).leaderboard("arena").submit("ana", 1)
    await asyncio.sleep(2)
    assert (await board.rank("ana")).score == s.acknowledged + 1


@scene(nodes=5, rebuild_after_seconds=5)
async def test_a_primary_and_a_backup_that_are_cut_off_together_are_left_too(s):
    board = s.cluster.client([s.primary.name]).leaderboard("arena").board()
    await board.rank("ana")
    isolate(s.cluster, s.primary.name, s.backups[0].name)
    await s.arena.submit("ana", 1, timeout=60)
    assert (await board.rank("ana", timeout=30)).score == s.acknowledged + 1


@scene()
async def test_a_client_with_a_newer_definition_does_not_wait_on_the_old_primary(s):
    old = s.primary
    arena = s.cluster.client([s.backups[0].name]).leaderboard("arena")
    await arena.board().rank("ana")
    isolate(s.cluster, old.name)
    await s.cluster.etcd.changed.until(lambda: s.primary is not old)
    await s.cluster.client([s.primary.name]).leaderboard("arena").update(history="9d")
    await arena.definition()
    assert len(await arena.history("ana", timeout=30)) == s.acknowledged


def test_a_client_that_only_reads_tops_finds_a_band_that_was_rebuilt_elsewhere():
    async def scenario():
        async with SimulatedCluster(3, 1, 1, tiny(rebuild_after_seconds=3)) as cluster:
            arena = await cluster.client().create("arena")
            await arena.submit("ana", 1)
            state = cluster.state()
            holder = state.nodes[state.bands[0].nodes[0]].address
            board = cluster.client([holder]).leaderboard("arena").board()
            await board.top()
            isolate(cluster, holder)
            await arena.submit("bo", 2)
            await asyncio.sleep(15)
            for _ in range(4):
                page = await board.top()
                assert not page.exact or page[0].player == "bo"
                await asyncio.sleep(1)
            assert page.exact

    simulate(scenario)


@live.scene(nodes=3, replicas=3)
async def test_a_node_that_is_cut_off_leaves_archives_to_the_others(s):
    arena = await s.client.create("arena", windows=["season"], grace="0s")
    await live.fill(arena, 3)
    await arena.end_season(1)
    await asyncio.sleep(5)
    await s.settled()
    board = confined_client(s.cluster, "n1").leaderboard("arena").board("season", period="1")
    assert await board.count() == 3
    isolate(s.cluster, "n1")
    await asyncio.sleep(5)
    with pytest.raises(rankband.Unavailable):
        await board.count()
    assert await arena.board("season", period="1").count() == 3


@scene(rebuild_after_seconds=60)
async def test_while_etcd_is_away_no_read_is_refused_or_inexact_even_if_a_backup_dies(s):
    s.cluster.etcd.frozen = True
    for tenth in range(200):
        if tenth == 100:
            s.backups[0].kill()
        assert (await s.arena.board().rank("ana", timeout=0.2)).exact
        await asyncio.sleep(0.1)


def test_the_last_node_keeps_its_reads_however_long_etcd_s_leases_are():
    async def scenario():
        cluster = SimulatedCluster(3, 1, 3)
        cluster.etcd.shortest_lease = 9
        async with cluster:
            arena = await cluster.client().create("arena")
            await arena.submit("ana", 1)
            for machine in cluster.machines:
                if machine.name != primary_of(cluster, "ana"):
                    machine.kill()
            await arena.submit_many([Submit("bo", 1)], timeout=1)
            await asyncio.sleep(30)
            assert (await arena.board().rank("ana")).exact

    simulate(scenario)


@pytest.mark.parametrize("seconds", [1.0, 1.1, 1.2, 1.3, 1.4])
def test_a_node_says_so_for_as_long_as_it_does_not_answer_as_current(seconds):
    async def scenario():
        async with SimulatedCluster(3, 1, 3) as cluster:
            await asyncio.sleep(seconds)  # To cut it off at any point between two renewals.
            isolate(cluster, "n3")
            node, doubted = cluster.machines[2].node, 0
            for _ in range(400):
                await asyncio.sleep(0.01)
                if node.partitions.isolation.suspects(cluster.state().partitions[0]):
                    doubted += 1
                    assert any("cut off from etcd" in each for each in node.report().faults)
            assert doubted

    simulate(scenario)
