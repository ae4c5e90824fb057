"""What operators can ask for, and what is refused, on real nodes in simulated time."""

import asyncio
import random

import pytest

import rankband
from rankband import Submit
from rankband_coordinator.placement.band_requests import Reshape
from rankband_node.ledger.rows import Table
from rankband_node.storage.sorted_set import Level
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate
from tests.support.workload import GameServer


class Scene:
    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()
        self.operator = self.client.cluster()
        self.arena = self.client.leaderboard("arena")
        self.board = self.arena.board()

    async def fill(self, count, name="arena"):
        arena = await self.client.create(name)
        await arena.submit_many([Submit(f"p{number}", number) for number in range(count)])

    async def log(self):
        return "\n".join(line for _, line in await self.operator.log())

    async def sizes(self):
        return [band.entries for band in await self.board.bands()]


def scene(nodes=3, partitions=2, replicas=1, **options):
    """`options` has settings for single nodes, by their names."""

    def make_test(scenario):
        async def run():
            cluster = SimulatedCluster(nodes, partitions, replicas)
            for machine in cluster.machines:
                roomy = {
                    "head_keys": 64,
                    "chunk_keys": 1024,
                    "run_file_bytes": 10**6,
                    "feed_bytes": 10**5,
                }
                cluster.settings = tiny(
                    **roomy, kept_log_bytes=10**6, **options.get(machine.name, {})
                )
                machine.start()
            async with cluster:
                await scenario(Scene(cluster))

        return lambda: simulate(run)

    return make_test


@scene()
async def test_a_large_band_is_split_and_merged_again_when_it_has_shrunk(s):
    await s.operator.settings(most_entries=100)
    await s.fill(290)
    await asyncio.sleep(30)
    assert len(await s.sizes()) >= 3
    assert "split band 1 in 3: it has 290 entries" in await s.log()
    await s.client.delete("arena")
    await s.fill(1)
    await asyncio.sleep(100)
    assert len(s.cluster.state().bands) == 1


@scene(nodes=1)
async def test_a_boundary_set_by_hand_stays_until_it_is_released(s):
    await s.fill(10)
    await s.board.split(at_score=4)
    await asyncio.sleep(60)
    assert [(band.entries, band.held) for band in await s.board.bands()] == [(5, False), (5, True)]
    await s.operator.release("arena")
    await asyncio.sleep(30)
    assert await s.sizes() == [10]


@scene()
async def test_only_neighbours_merge(s):
    await s.fill(40)
    first, second, _, last = [band.id for band in await s.board.split(into=4)]
    with pytest.raises(rankband.InvalidArgument, match="neighbours"):
        await s.board.merge([first, last])
    bands = await s.board.merge([second, first])
    assert [(band.entries, band.best_score, band.worst_score) for band in bands] == [
        (20, 39, 20),
        (10, 19, 10),
        (10, 9, 0),
    ]
    assert (bands[1].distribution, sum(bands[0].distribution)) == ([1] * 10, 20)


@scene()
async def test_a_hot_band_gains_replicas_and_loses_them_when_it_cools(s):
    await s.operator.settings(most_reads=100)
    await s.fill(50)
    for _ in range(150):
        await s.board.top(50)
        await asyncio.sleep(0.2)
    (band,) = await s.board.bands()
    assert (len(band.nodes), band.reads > 150) == (3, True)
    await asyncio.sleep(80)
    assert len((await s.board.bands())[0].nodes) == 1


@scene()
async def test_while_paused_only_an_operator_s_round_changes_anything(s):
    await s.operator.settings(paused=True, most_entries=100)
    await s.fill(150)
    await asyncio.sleep(60)
    planned = await s.operator.rebalance(dry_run=True)
    step = "split band 1 in 2: it has 150 entries; it moves 150 entries (0.0 MiB) of 'arena'"
    assert (planned, await s.sizes()) == ([step], [150])
    assert await s.operator.rebalance() == planned
    assert len(await s.sizes()) == 2


@scene()
async def test_a_cancelled_step_is_undone_and_its_caller_is_told(s):
    await s.fill(10)
    splitting = asyncio.create_task(s.board.split(into=2))
    await asyncio.sleep(1)
    (step,) = (await s.operator.status())["steps"]
    assert step["progress"] == 1
    await s.operator.cancel(step["id"])
    with pytest.raises(rankband.Conflict, match="was cancelled"):
        await splitting
    await asyncio.sleep(5)
    assert await s.sizes() == [10]
    assert sum(len(machine.node.bands.replicas) for machine in s.cluster.machines) == 1


@scene(nodes=3, replicas=3)
async def test_what_would_break_the_replica_count_is_refused(s):
    await s.fill(10)
    with pytest.raises(rankband.Conflict, match="would have 2 nodes for 3 replicas"):
        await s.operator.drain("n1")
    with pytest.raises(rankband.Conflict, match="drain it first"):
        await s.operator.remove_node("n1")
    with pytest.raises(rankband.Conflict, match="one fewer"):
        await s.operator.move_band(1, "n1", source="n2")
    with pytest.raises(rankband.NotFound, match="no node 'n9'"):
        await s.operator.drain("n9")
    s.cluster.machines[0].kill()
    await asyncio.sleep(3)
    with pytest.raises(rankband.Conflict, match="needs 3 replicas"):
        await s.board.split(into=2)
    with pytest.raises(rankband.Conflict, match="would have 2 nodes"):
        await s.operator.remove_node("n1")


@scene(nodes=2, replicas=2)
async def test_a_node_with_a_lease_that_does_not_answer_is_not_called_full(s):
    await s.fill(10)
    split = Reshape(b"\1", b"\1", (b"\1",), "a split")
    with pytest.raises(rankband.Conflict, match="has 0 nodes up that may hold it"):
        split.propose(s.cluster.state(), reports={})


@scene(nodes=2, n1={"memory_bytes": 5_000})
async def test_what_would_overfill_a_node_is_refused(s):
    await s.fill(200)
    with pytest.raises(rankband.Conflict, match="would overfill node n1"):
        await s.operator.move_band(1, "n1")
    with pytest.raises(rankband.Conflict, match="would overfill"):
        await s.operator.drain("n2")


@scene(nodes=4, replicas=2)
async def test_removing_a_node_that_is_down_rebuilds_its_copies_at_once(s):
    await s.fill(10)
    s.cluster.machines[0].kill()
    await asyncio.sleep(3)
    await s.operator.remove_node("n1", timeout=30)
    assert len((await s.operator.init())["nodes"]) == 3
    assert s.cluster.state().drains == ()


@scene(nodes=4, replicas=2, n1={"labels": ("cup",)}, n3={"labels": ("cup", "eu")})
async def test_a_pinned_leaderboard_has_nodes_of_its_own(s):
    for name in ("before", "arena", "after"):
        await s.fill(10, name)
    with pytest.raises(rankband.Conflict, match="the label 'eu' would have 1 node for"):
        await s.operator.pin("arena", "eu")
    await s.operator.pin("arena", "cup", exclusive=True)
    await s.board.split(into=2)
    await asyncio.sleep(60)
    for name, nodes in (("before", "n2 n4"), ("arena", "n1 n3"), ("after", "n2 n4")):
        bands = await s.client.leaderboard(name).board().bands()
        assert {" ".join(sorted(band.nodes)) for band in bands} == {nodes}
    with pytest.raises(rankband.Conflict, match="a pin keeps"):
        await s.operator.move_band(bands[0].id, "n1")
    await s.operator.unpin("arena")
    await s.operator.release("arena")
    await asyncio.sleep(100)
    assert len(s.cluster.state().bands) == 1


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_cluster_grows_and_shrinks_with_no_failed_call_and_no_inexact_answer(replicas):
    async def scenario():
        cluster = SimulatedCluster(5, 10, replicas, tiny(head_keys=64, kept_log_bytes=3_000))
        for machine in cluster.machines[:3]:
            machine.start()
        client = cluster.client(["n1"])
        operator = client.cluster()
        await operator.init(partitions=10, replicas=replicas, wait_for=3)
        await operator.settings(period_seconds=1)
        await client.create("arena", keep="sum", scopes=["region"])
        server = GameServer("s", client, random.Random(0), players=20)
        await server.enrol()
        playing = asyncio.create_task(server.play(pause_seconds=0.05))
        async with cluster:
            await asyncio.sleep(10)
            status = await operator.status()
            assert [len(node["partitions"]) for node in status["nodes"]] == [2 * replicas] * 5
            assert sorted(p["primary"] for p in status["partitions"]) == sorted(
                [n["id"] for n in status["nodes"]] * 2
            )
            for machine in cluster.machines[:2]:
                await operator.drain(machine.name)
                await operator.remove_node(machine.name)
                assert [path.name for path in machine.disk.files()] == ["clock", "identity"]
                assert not machine.up
            assert (playing.done(), server.failed, server.inexact) == (False, 0, 0)
            playing.cancel()
            assert (await operator.verify())["differences"] == []

    simulate(scenario)


@scene(nodes=3, partitions=1, replicas=3)
async def test_verify_names_and_repairs_a_band_replica_that_differs(s):
    await s.fill(20)
    await s.board.top()
    await asyncio.sleep(1)
    run_store = s.cluster.machines[1].node.bands.replicas[1].run_store
    key = run_store.sets["keys"].view().walk(b"", b"\xff", 1).tolist()[0]
    run_store.apply("keys", Level.of([key + b"x"], [key]))
    said = "band 1 on node n2 differs in leaderboard 'arena': "
    said += "some of its 20 entries are not as the ledger has them"
    assert (await s.operator.verify())["differences"] == [said]
    assert (await s.operator.verify(repair=True))["differences"] == [said]
    found = await s.operator.verify()
    assert found == {
        "partition_replicas": 3,
        "band_replicas": 3,
        "entries": 20,
        "differences": [],
        "unchecked": [],
    }


@pytest.mark.parametrize("odd", [0, 2], ids=["the primary", "a backup"])
def test_verify_names_and_repairs_the_ledger_replica_that_the_others_outvote(odd):
    async def scenario(s):
        await s.fill(20)
        await asyncio.sleep(1)
        replica = s.cluster.machines[odd].node.partitions.replica(0)
        rows = replica.ledger.view(Table.HISTORY).walk(b"", b"\xff", 1).tolist()
        replica.run_store.apply(Table.HISTORY, Level.of(removed=rows))
        (said,) = (await s.operator.verify(repair=True))["differences"]
        assert said.startswith(
            f"partition 0 on node n{odd + 1} differs in its history: it has 19 rows"
        )
        assert (await s.operator.verify())["differences"] == []

    scene(nodes=3, partitions=1, replicas=3)(scenario)()


@scene(nodes=3, partitions=4, replicas=2)
async def test_verify_finds_nothing_while_writes_and_a_deletion_go_on(s):
    await s.fill(50, "doomed")
    await s.client.create("arena", keep="sum", scopes=["region"])
    server = GameServer("s", s.client, random.Random(0), players=20)
    await server.enrol()
    playing = asyncio.create_task(server.play(pause_seconds=0.001))
    await s.client.delete("doomed")
    for _ in range(20):
        assert (await s.operator.verify())["differences"] == []
    playing.cancel()


@scene()
async def test_boards_take_no_keys_in_etcd(s):
    arena = await s.client.create("arena", scopes=["league"])
    keys = set(s.cluster.etcd.items)
    await arena.submit_many([Submit(f"p{n}", n, scope={"league": str(n // 3)}) for n in range(450)])
    await asyncio.sleep(40)
    assert set(s.cluster.etcd.items) == keys


@scene(nodes=1)
async def test_a_bad_setting_changes_nothing(s):
    for bad in ({"tolerance": 0.5}, {"most_steps": 1.5}, {"paused": 1}, {"speed": 3}):
        with pytest.raises(rankband.InvalidArgument, match=next(iter(bad))):
            await s.operator.settings(most_entries=5, **bad)
    assert (await s.operator.settings())["most_entries"] == 32_000_000


@scene(nodes=4, partitions=4, replicas=3, **{f"n{n}": {"zone": z} for n, z in enumerate("abca", 1)})
async def test_zones_are_spread_again_after_a_drain(s):
    await s.operator.drain("n3")
    await s.operator.undrain("n3")
    await asyncio.sleep(120)
    state = s.cluster.state()
    for nodes in (*(p.replicas for p in state.partitions.values()), state.bands[0].nodes):
        assert {state.nodes[node].zone for node in nodes} == set("abc")


@scene(nodes=4, partitions=4, replicas=2, n4={"memory_bytes": 100})
async def test_a_node_that_is_too_full_is_reported_relieved_and_spared_by_repair(s):
    await s.fill(200)
    await asyncio.sleep(1)
    assert "node n4: it is near its --memory" in str((await s.operator.status())["problems"])
    await asyncio.sleep(60)
    s.cluster.machines[0].kill()
    await asyncio.sleep(5)
    await s.operator.remove_node("n1")
    status = await s.operator.status()
    assert [node["used_bytes"] for node in status["nodes"] if node["address"] == "n4"] == [0]


@scene(nodes=3, replicas=3)
async def test_a_boundary_is_not_held_again_while_its_band_lacks_a_node(s):
    await s.fill(10)
    await s.operator.settings(paused=True)
    await s.board.split(at_score=5)
    await s.operator.release("arena")
    s.cluster.machines[2].kill()
    await asyncio.sleep(20)
    with pytest.raises(rankband.Conflict, match="node n3, which is down"):
        await s.board.split(at_score=5)


@scene(nodes=3, n3={"labels": ("cup",)})
async def test_a_pin_that_cannot_be_kept_is_a_problem_and_stops_nothing_else(s):
    await s.fill(10, "cup")
    await s.operator.pin("cup", "cup")
    await s.cluster.machines[2].stop()
    s.cluster.settings = tiny()
    s.cluster.machines[2].start()
    await s.operator.settings(most_entries=100)
    await s.fill(290)
    await asyncio.sleep(60)
    assert len(await s.sizes()) >= 3
    assert "the label 'cup' has 0 nodes" in (await s.operator.status())["problems"][0]
    await s.operator.drain("n1")


@scene(nodes=2, n2={"labels": ("cup",)})
async def test_a_pin_that_is_withdrawn_fails_its_caller(s):
    await s.fill(10)
    pinning = asyncio.create_task(s.operator.pin("arena", "cup"))
    await asyncio.sleep(1)
    await s.operator.unpin("arena")
    with pytest.raises(rankband.Conflict, match="was unpinned meanwhile"):
        await pinning


@scene()
async def test_cancelling_a_step_ends_the_round_that_began_it(s):
    await s.operator.settings(paused=True, most_entries=100)
    await s.fill(290)
    await asyncio.sleep(1)
    rebalancing = asyncio.create_task(s.operator.rebalance())
    await asyncio.sleep(1)
    await s.operator.cancel(s.cluster.state().steps[0].id)
    with pytest.raises(rankband.Conflict, match="was cancelled"):
        await rebalancing


@scene(nodes=2, partitions=1)
async def test_a_step_onto_a_full_disk_is_undone(s):
    await s.fill(10)
    (target,) = [m for m in s.cluster.machines if m.node.id not in s.cluster.state().bands[0].nodes]
    target.disk.full = True
    with pytest.raises(rankband.Unavailable):
        await s.operator.move_band(1, target.name, timeout=70)
    assert f"undid step 2: node {target.name}: cannot" in await s.log()


@scene(nodes=2, partitions=1, replicas=2)
async def test_verify_does_not_repair_a_tie(s):
    await s.fill(20)
    await asyncio.sleep(1)
    replica = s.cluster.machines[0].node.partitions.replica(0)
    rows = replica.ledger.view(Table.HISTORY).walk(b"", b"\xff", 1).tolist()
    replica.run_store.apply(Table.HISTORY, Level.of(removed=rows))
    with pytest.raises(rankband.Conflict, match="no majority"):
        await s.operator.verify(repair=True)
