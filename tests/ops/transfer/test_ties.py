"""Tied rows keep the file's order."""

from datetime import timedelta

import pytest

import rankband
from tests.ops.transfer import simulated
from tests.ops.transfer.simulated import SIZES, entries, table
from tests.support.timed_scene import scene

TIED = [(f"p{number}", 5) for number in range(1, 5_001)]
MANY = TIED[:800]


def order(board):
    return [(entry.player, entry.score) for page in board.scan() for entry in page]


@pytest.mark.parametrize("keep", ["best", "latest", "sum"])
def test_on_one_node(client, name, save, load, keep):
    arena = client.create(name, keep=keep)
    arena.submit("zed", 5)
    load(save(table(TIED)))
    arena.submit("ana", 5)
    assert order(arena.board()) == [("zed", 5), *TIED, ("ana", 5)]


def test_the_clock_is_the_clusters_even_if_it_stands_still(server, name, save, load):
    arena = server.client.create(name, keep="latest", windows=["daily"])
    for score in range(20):
        arena.submit("p2", score)
    load(save(table([("p2", 5), ("p1", 5)])), address=server.address)
    assert order(arena.board()) == [("p2", 5), ("p1", 5)]
    load(save(table([("p2", 4)])), address=server.address)
    assert order(arena.board()) == [("p1", 5), ("p2", 4)]

    def timed(at):
        return load(save(f"player,score,at\nana,1,{at}\n"), at="at", address=server.address)

    assert timed(server.now)[0]["applied"] == 1
    with pytest.raises(rankband.InvalidArgument, match="is in the future"):
        timed(server.now + timedelta(hours=1))


def test_rows_keep_times_of_their_own_and_equal_ones_go_by_id(client, name, save, load):
    board = client.create(name, keep="latest").board()
    rows = [("ana", 9), *TIED[:2_500], ("ana", 5)]
    lines = "".join(f"{player},{score},2025-03-24T18:30Z\n" for player, score in rows)
    load(save("player,score,at\n" + lines), at="at")
    assert order(board) == sorted(rows[1:])
    assert {f"{e.at:%T.%f}" for page in board.scan() for e in page} == {"18:30:00.000000"}


@scene(nodes=3, partitions=8, replicas=2, **SIZES)
async def test_on_a_cluster_whose_clocks_differ_and_after_an_interruption(s):
    for number, machine in enumerate(s.cluster.machines):
        machine.skew_seconds += 0.4 * number
    board = (await s.client.create("arena")).board()
    await simulated.load(s, table(MANY), on_batch=lambda: True)
    await s.advance(hours=1)
    summary, _ = await simulated.load(s, table(MANY))
    assert 0 < summary.duplicates < len(MANY)
    await s.client.leaderboard("arena").submit("ana", 5)
    await s.operator.verify()
    assert await entries(board) == [*MANY, ("ana", 5)]
    assert not s.cluster.state().imports_of(1).items


def rolling_over(windows):
    @scene(nodes=1, partitions=2, **SIZES)
    async def run(s):
        arena = await s.client.create("arena", keep="sum", windows=windows)
        days = iter([1])
        summary, _ = await simulated.load(
            s, table(MANY), windows=windows, on_batch=lambda: s.jump(days=next(days, 0))
        )
        assert (summary.applied, summary.missed) == (len(MANY), 0)
        await s.settled()
        await s.operator.verify()
        for window in set(windows) - {"all"}:
            before = await entries(arena.board(window, at=s.now - timedelta(days=1)))
            after = await entries(arena.board(window))
            assert 0 < len(before) < len(MANY)
            counted = set(before)
            assert before + after == sorted(MANY, key=lambda row: row not in counted)
        if "all" in windows:
            assert await entries(arena.board("all")) == MANY

    run()


@pytest.mark.parametrize("windows", [["all", "daily"], ["hourly", "daily"]])
def test_rows_go_on_into_the_next_period(windows):
    rolling_over(windows)
