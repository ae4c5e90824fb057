import asyncio

import pyarrow.parquet as pq
import pytest

import rankband
from rankband import Submit
from tests.support.timed_scene import rows, scene

EU = {"region": "eu"}
BOTH, ANA = [("eve", 999), ("ana", 5)], [("ana", 5)]


async def cup_with_a_cheater(s, **options):
    cup = await s.client.create("cup", windows=["season", "all"], scopes=["region"], **options)
    await cup.submit("eve", 999, match_id="m", scope=EU, data=b"replay" * 100)
    await cup.submit("ana", 5, scope=EU)
    return cup


async def check_a_final_season(s):
    cup = await cup_with_a_cheater(s)
    await cup.end_season(1)
    await s.advance(days=40)
    await asyncio.sleep(5)  # History is forgotten, and the season sealed.
    season = cup.board("season", period="1")
    before = await season.top(with_data=True)

    assert await cup.disqualify("eve", window="season", period="1", reason="aim bot")
    assert not await cup.disqualify("eve", window="season", period=1)
    assert (await rows(season), await rows(cup.board("season", period=1, scope=EU))) == (ANA, ANA)
    assert ((await season.rank("ana")).rank, await season.rank("eve")) == (1, None)
    assert await rows(cup.board("all")) == BOTH
    (note,) = await cup.history("eve")
    assert (note.kind, note.periods, note.reason) == ("disqualify", {"season": "1"}, "aim bot")
    yield
    assert await cup.reinstate("eve", window="season", period="1")
    assert not await cup.reinstate("eve", window="season", period="1")
    assert list(await season.top(with_data=True)) == list(before)
    assert await rows(cup.board("season", period=1, scope=EU)) == BOTH


@scene()
async def test_a_cheater_leaves_an_old_archive_and_comes_back(s):
    async for _ in check_a_final_season(s):
        (ranks,) = s.archive.rglob("ranks*.parquet")
        assert pq.read_table(ranks)["player"].to_pylist() == ["ana", "ana"]


@scene(archive=False)
async def test_a_cheater_leaves_a_final_period_in_memory_and_comes_back(s):
    async for _ in check_a_final_season(s):
        assert not (await s.operator.verify())["differences"]


@scene()
async def test_in_an_open_period_later_submits_are_withheld_and_count_once_reinstated(s):
    cup = await cup_with_a_cheater(s, keep="sum")
    await cup.disqualify("eve")
    receipt = await cup.submit("eve", 1, scope=EU)
    assert {change.window for change in receipt.changes} == {"all"}
    await cup.submit("eve", 20, match_id="wrong")
    await cup.retract("eve", "wrong")
    assert (await rows(cup.board()), await rows(cup.board("all"))) == (ANA, [("eve", 1000), *ANA])
    await cup.end_season(1)
    await s.advance(days=40)
    await cup.submit("eve", 7)
    assert (await rows(cup.board()), await rows(cup.board(period=1))) == ([("eve", 7)], ANA)
    await cup.reinstate("eve", period=1)
    assert await rows(cup.board(period=1, scope=EU)) == [("eve", 1000), *ANA]


@scene()
async def test_neither_an_unban_nor_an_amendment_brings_a_disqualified_player_back(s):
    since, cup = s.now, await cup_with_a_cheater(s, keep="sum")
    await cup.submit("eve", 1, scope=EU)
    await cup.disqualify("eve")
    await cup.ban("eve")
    await cup.unban("eve")
    assert await rows(cup.board()) == ANA
    await cup.end_season(1)
    await s.advance(hours=1)
    await cup.rollback(since=since, until=s.now, match_id="m", amend=True)
    assert await rows(cup.board(period=1)) == ANA
    await cup.reinstate("eve", period=1)
    assert await rows(cup.board(period=1)) == [*ANA, ("eve", 1)]


@scene()
async def test_reinstating_gives_back_the_entry_as_it_was_amended(s):
    since, cup = s.now, await cup_with_a_cheater(s)
    await cup.submit_many([Submit("eve", 7, scope={"region": f"r{n}"}) for n in range(9)])
    await cup.end_season(1)
    await s.advance(hours=1)
    await cup.rollback(since=since, until=s.now, min_score=999, amend=True)
    amended = await cup.standings("eve", "season", period=1)
    await cup.disqualify("eve", period=1)
    assert await cup.standings("eve", "season", period=1) == []
    await cup.reinstate("eve", period=1)
    again = await cup.standings("eve", "season", period=1)
    assert [(each.scope, each.score) for each in again] == [(a.scope, 7) for a in amended]


@scene()
async def test_the_archive_is_revised_although_the_caller_and_the_node_went_away(s):
    cup = await cup_with_a_cheater(s)
    await cup.end_season(1)
    await s.advance(days=1)
    for machine in s.cluster.machines:
        s.cluster.wires.cuts.add((machine.name, "etcd"))
    with pytest.raises(rankband.Unavailable):
        await cup.disqualify("eve", period=1, timeout=8)
    for machine in s.cluster.machines:
        machine.lose_power()
    s.cluster.wires.cuts.clear()
    s.cluster.start()

    async def is_gone():
        return await rows(cup.board(period=1)) == ANA

    await s.until(is_gone)


@scene()
async def test_an_erased_player_has_nothing_to_be_reinstated_with(s):
    cup = await cup_with_a_cheater(s)
    await cup.disqualify("eve")
    await s.client.erase("eve", wait=True)
    assert not await cup.reinstate("eve")
    await cup.submit("eve", 1)
    assert await rows(cup.board()) == [*ANA, ("eve", 1)]


@scene()
async def test_a_period_that_is_not_there_is_named(s):
    cup = await cup_with_a_cheater(s, retain="1h")
    with pytest.raises(rankband.InvalidArgument, match="unknown window 'weekly'"):
        await cup.disqualify("eve", "weekly")
    with pytest.raises(rankband.NotFound, match="no period '3'"):
        await cup.disqualify("eve", period=3)
    await cup.end_season(1)
    await s.advance(hours=2)
    with pytest.raises(rankband.NotFound, match="has expired"):
        await cup.disqualify("eve", period=1)


@scene()
async def test_a_day_from_before_the_leaderboard_has_no_archive_to_wait_for(s):
    arena = await s.client.create("arena", windows=["daily"])
    await s.advance(days=3)
    assert await arena.disqualify("eve", period="2029-12-20", timeout=5)
    assert await arena.reinstate("eve", period="2029-12-20", timeout=5)
