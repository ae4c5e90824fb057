"""Small reads, which a client hands whole to one node."""

import asyncio
import collections

import pytest

import rankband
from rankband import Submit
from rankband.model.cut import Cut
from rankband.reads.handover import primary_of
from rankband_node.api.internal.local_reading import LocalReading
from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate

PLAYERS = 60


class Scene:
    async def set_up(self, cluster):
        self.cluster, self.calls = cluster, collections.Counter()
        self.arena = await cluster.client().create("arena")
        await cluster.client().cluster().settings(paused=True)
        await self.arena.submit_many([Submit(f"p{n}", n, data=b"d") for n in range(PLAYERS)])
        await self.arena.board().split(into=6)
        cluster.wires.watch = lambda _, method, __: self.calls.update([method.name])

    async def board(self):
        """Of another client, which has fetched the map and the definition."""
        board = self.cluster.client().leaderboard("arena").board()
        await board.count()
        return board

    def reads(self):
        names = "ranks", "page", "lookup", "count"
        return {name: count for name in names if (count := self.calls.pop(name, 0))}


def scene(nodes):
    def make_test(scenario):
        async def run():
            async with SimulatedCluster(nodes, 6, min(nodes, 3), tiny(feed_bytes=10**5)) as cluster:
                await (made := Scene()).set_up(cluster)
                await scenario(made)

        return lambda: simulate(run)

    return make_test


def clock():
    return asyncio.get_running_loop().time()


@scene(nodes=3)
async def test_each_small_read_is_one_message(s):
    board = await s.board()
    s.reads()
    assert (await board.rank("p50", with_data=True, ties="shared")).rank == 10
    assert s.reads() == {"ranks": 1}
    assert await board.rank("nobody") is None
    assert s.reads() == {"ranks": 1}
    for read, expected in [
        (board.top(3), [1, 2, 3]),
        (board.page(start=29, size=3, ties="shared"), [29, 30, 31]),
        (board.around("p30", 1), [29, 30, 31]),
    ]:
        assert [entry.rank for entry in await read] == expected
        assert s.reads() == {"page": 1}
    assert (await board.count(min_score=50), await board.rank_of_score(49)) == (10, 12)
    assert s.reads() == {"page": 2}


@scene(nodes=3)
async def test_a_large_batch_fans_out_from_the_client(s):
    board = await s.board()
    s.reads()
    standings = await board.ranks([f"p{n}" for n in range(100)])
    assert [each and each.rank for each in standings] == [*range(PLAYERS, 0, -1), *[None] * 40]
    assert s.reads() == {"lookup": 6, "count": 1}


@scene(nodes=1)
async def test_a_lone_node_is_handed_a_large_read_only_without_data(s):
    board, players = await s.board(), [f"p{n}" for n in range(2_000)]
    for with_data in (False, True):
        s.reads()
        assert len(await board.top(2_000, with_data=with_data)) == PLAYERS
        assert len(await board.friends(players, with_data=with_data)) == PLAYERS
        handed_over = s.reads().keys() & {"page", "ranks"}
        assert handed_over == (set() if with_data else {"page", "ranks"})


@scene(nodes=9)
async def test_a_fan_out_asks_few_nodes_and_waiting_ranks_share_it(s):
    boards = [await s.board() for _ in range(40)]
    s.reads()
    assert (await boards[0].rank("p7")).rank == PLAYERS - 7
    assert 1 <= (alone := s.reads()["count"]) <= 3
    standings = await asyncio.gather(*(board.rank("p7") for board in boards))
    assert {standing.rank for standing in standings} == {PLAYERS - 7}
    calls = s.reads()
    assert calls["ranks"] == 40
    assert calls["count"] < 20 * alone


@scene(nodes=9)
async def test_a_rank_after_a_submit_waits_for_no_push_and_no_pull(s):
    await asyncio.sleep(2)
    for score in range(100, 130):
        await s.arena.submit("p7", score)
        began = clock()
        standing = await s.arena.board().rank("p7")
        assert (standing.rank, standing.score, standing.exact) == (1, score, True)
        assert clock() - began < 0.015
    s.calls.clear()
    await asyncio.gather(asyncio.sleep(1), s.arena.submit("p7", 200))
    idle = s.calls.pop("pull")
    busy_for = clock() + 1
    while clock() < busy_for:
        await s.arena.submit("p7", score := score + 100)
        await s.arena.board().rank("p7")
    assert s.calls["pull"] <= idle + 5


@pytest.mark.parametrize("nodes", [3, 9])
def test_a_cut_that_is_far_ahead_delays_nobody_else_and_is_not_believed(nodes):
    @scene(nodes)
    async def run(s):
        board, other = await s.board(), await s.board()
        real = Cut.parse((await board.top(1)).cut)
        own = s.cluster.state().map.partition_of(b"p7")
        far = real.with_position((own + 1) % 6, 2**60).token
        stuck = [asyncio.create_task(board.rank("p7", min_cut=far)) for _ in range(50)]
        for each in (board, other) * 10:
            began = clock()
            assert (await each.rank("p7")).exact
            assert clock() - began < 0.05
        assert not any(standing.exact for standing in await asyncio.gather(*stuck))
        nobody = next(
            f"n{n}" for n in range(99) if s.cluster.state().map.partition_of(b"n%d" % n) == own
        )
        assert await board.rank(nobody, min_cut=far) is None
        await asyncio.sleep(3)
        assert (await board.rank("p7")).exact

    run()


@scene(nodes=9)
async def test_a_client_reads_by_itself_when_the_primary_cannot_reach_the_bands(s):
    board, map = await s.board(), s.cluster.state().map
    primary = map.nodes[map.partitions[map.partition_of(b"p7")].primary].address
    await asyncio.sleep(0.1)
    s.cluster.wires.cuts |= {(primary, machine.name) for machine in s.cluster.machines}
    assert (await board.rank("p7")).rank == PLAYERS - 7


def two_primaries(s):
    """A player whose primary is not that of "nobody", and the machines of those two primaries."""
    map = s.cluster.state().map
    hosts = {
        name: primary_of(map, name.encode()) for name in ("nobody", *(f"p{n}" for n in range(20)))
    }
    other = next(name for name, node in hosts.items() if node != hosts["nobody"])
    machines = {machine.node.id: machine for machine in s.cluster.machines}
    return other, machines[hosts["nobody"]], machines[hosts[other]]


@scene(nodes=3)
async def test_a_client_reads_by_itself_when_one_primary_cannot_reach_another(s):
    board, (other, first, second) = await s.board(), two_primaries(s)
    s.cluster.wires.cuts |= {(first.name, second.name)}
    assert [entry.player for entry in await board.friends(["nobody", other])] == [other]


@scene(nodes=3)
async def test_friends_on_a_frozen_node_hold_up_no_other_rank(s):
    boards, (other, _, second) = [await s.board() for _ in range(10)], two_primaries(s)
    second.process.paused = True
    stuck = []
    for board in boards[1:]:
        stuck.append(asyncio.create_task(board.friends(["nobody", other], timeout=30)))
        await asyncio.sleep(0.01)
    began = clock()
    assert await boards[0].rank("nobody") is None
    assert clock() - began < 0.05
    await asyncio.gather(*stuck)


@scene(nodes=3)
async def test_an_empty_answer_is_no_older_than_the_cut_that_was_asked_for(s):
    board, (other, _, _) = await s.board(), two_primaries(s)
    cut = (await s.arena.submit(other, 1_000)).cut
    page = await board.friends(["nobody"], min_cut=cut)
    assert Cut.parse(page.cut).including(Cut.parse(cut)).token == page.cut


@scene(nodes=3)
async def test_a_rank_that_waited_while_its_leaderboard_was_deleted_does_not_say_no_entry(s):
    board, look_up = await s.board(), LocalReading.look_up

    async def late(self, *arguments, **options):
        await asyncio.sleep(5)
        return await look_up(self, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalReading, "look_up", late)
        ranking = asyncio.create_task(board.rank("p7"))
        await asyncio.sleep(0.1)
        await s.cluster.client().delete("arena")
        with pytest.raises(rankband.NotFound):
            await ranking
