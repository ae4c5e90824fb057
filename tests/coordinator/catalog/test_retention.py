"""Changing `retain` or `history` loses nothing by a slip, and never gives a wrong result."""

import asyncio
from datetime import timedelta
from unittest import mock

import pytest

import rankband
from rankband import Submit
from rankband_node.ledger import write_admission
from tests.support.timed_scene import DAY, fill, rows, scene

SECRET = "sixteen characters or more"


async def pass_time(s, **duration):
    await asyncio.sleep(2)
    await s.advance(**duration)
    await asyncio.sleep(5)  # History is passed over, and archives are removed.


async def archived_season(s):
    cup = await s.client.create("cup", windows=["season"])
    await fill(cup, 3)
    await cup.end_season(1)
    await pass_time(s, days=2)
    assert s.folders() == ["season/1"]
    return cup, cup.board(period=1)


@scene()
async def test_a_shortened_retain_hides_at_once_and_can_be_set_back(s):
    cup, season = await archived_season(s)
    whole = await rows(season)
    await cup.update(retain="1m")
    for _ in range(2):
        with pytest.raises(rankband.NotFound, match="expired"):
            await season.top()
        assert [period.id for period in await cup.periods()] == ["2"]
        await pass_time(s, hours=11)
    await cup.update(retain=None)
    assert await rows(season) == whole
    await pass_time(s, days=2)
    assert await rows(season) == whole


@scene()
async def test_a_shortened_retain_destroys_a_day_after_the_last_shortening(s):
    cup, season = await archived_season(s)
    await cup.update(retain="30d")
    await pass_time(s, hours=23)
    await cup.update(retain="1m")
    await pass_time(s, hours=23)
    await cup.update(retain="2m")
    assert s.folders() == ["season/1"]
    await pass_time(s, hours=2)
    assert s.folders() == []
    await cup.update(retain=None)
    with pytest.raises(rankband.NotFound, match="expired"):
        await season.top()


@scene()
async def test_a_shortened_history_hides_at_once_and_can_be_set_back(s):
    since, arena = s.now, await s.client.create("arena", keep="sum", windows=["daily", "all"])
    await arena.submit("eve", 1000, match_id="m")
    await pass_time(s, days=2)
    await arena.update(history="1m")
    assert await arena.history("eve") == []
    with pytest.raises(rankband.NotFound):
        await arena.retract("eve", "m")
    await pass_time(s, hours=23)
    await arena.update(history="7d")
    assert (await arena.submit("eve", 1000, match_id="m")).status == "duplicate"
    assert (await arena.rollback(since=since, until=s.now, amend=True)).submits == 1
    assert (await rows(arena.board("all")), await rows(arena.board(at=since))) == ([], [])


@scene()
async def test_a_rollback_is_refused_where_a_lengthened_history_has_nothing(s):
    arena = await s.client.create("arena", keep="sum")
    await arena.submit("eve", 1000)
    await pass_time(s, days=9)
    await arena.submit("eve", 1)
    await arena.update(history="30d")
    with pytest.raises(rankband.InvalidArgument, match=r"as far as 2030-01-03 12:05.*not kept"):
        await arena.rollback(since=s.now - 10 * DAY, until=s.now)
    assert (await arena.rollback(since=s.now - 6 * DAY, until=s.now + DAY)).submits == 1
    assert await rows(arena.board()) == [("eve", 1000)]


@scene()
async def test_a_history_that_is_lengthened_in_time_is_whole(s):
    arena = await s.client.create("arena", keep="sum")
    await arena.submit("eve", 1000)
    await pass_time(s, days=6)
    await arena.update(history="30d")
    await pass_time(s, days=6)
    assert (await arena.rollback(since=s.now - 20 * DAY, until=s.now)).submits == 1


@scene()
async def test_a_forgotten_signed_submit_does_not_count_again_under_a_longer_history(s):
    arena = await s.client.create("arena", keep="sum", signed=True)
    await arena.add_signing_key("k", SECRET)

    def signed(match_id):
        return [rankband.sign("arena", Submit("eve", 5, match_id=match_id, at=s.now), "k", SECRET)]

    old = signed("old")
    await arena.submit_many(old)
    await pass_time(s, days=9)
    await arena.update(history="30d")
    (again,), (new,) = await arena.submit_many(old), await arena.submit_many(signed("new"))
    assert (again.status, again.rule, new.status) == ("rejected", "signature", "applied")
    assert await rows(arena.board()) == [("eve", 10)]


@pytest.mark.parametrize(("keep", "score"), [("latest", 20), ("sum", 30)])
def test_a_submit_without_a_time_is_later_than_one_from_a_clock_that_runs_ahead(keep, score):
    @scene()
    async def run(s):
        arena = await s.client.create("arena", keep=keep)
        await arena.submit("a", 10, at=s.now + timedelta(minutes=2), data=b"first")
        await arena.submit("a", 20, data=b"second")
        for _ in range(2):  # The same when it is worked out from history, and from its bases.
            await arena.ban("a")
            await arena.unban("a")
            (entry,) = await arena.board().top(with_data=True)
            assert (entry.score, entry.data, entry.at <= s.now) == (score, b"second", True)
            await pass_time(s, days=8)

    run()


@scene()
async def test_an_old_held_submit_does_not_replace_a_later_one_when_it_is_approved(s):
    arena = await s.client.create("arena", keep="latest", rules={"odd": "hold score > 99"})
    await arena.submit("ana", 100, match_id="held")
    s.jump(minutes=1)
    await arena.submit("ana", 7)
    await pass_time(s, days=9)
    await arena.approve("ana", "held")
    assert await rows(arena.board()) == [("ana", 7)]


@scene()
async def test_a_retry_counts_once_while_a_shortened_history_can_be_set_back(s):
    arena = await s.client.create("arena", keep="sum")
    await arena.submit("ana", 5, match_id="m")
    await arena.update(history="1m")
    await pass_time(s, hours=23)
    assert (await arena.submit("ana", 5, match_id="m")).status == "duplicate"
    await pass_time(s, hours=2)
    assert (await arena.submit("ana", 5, match_id="m")).status == "applied"


@scene(nodes=1, partitions=1)
async def test_no_period_is_sealed_under_a_rollback_that_amends_it(s):
    since, cup = s.now, await s.client.create("cup", windows=["season"])
    await fill(cup, 60)
    await cup.end_season(1)
    await s.advance(days=6, hours=23, minutes=59)
    with mock.patch.object(write_admission, "_SLICE_REST_SECONDS", 0.05):
        rolling = asyncio.ensure_future(cup.rollback(since=since, until=s.now, amend=True))
        await s.until(cup.rollbacks)
        s.jump(minutes=10)
        await rolling
    assert await rows(cup.board(period=1)) == []


@scene()
async def test_a_submit_from_a_grace_that_was_since_shortened_can_be_amended(s):
    at, arena = s.now, await s.client.create("arena", windows=["daily"], grace="2d", history="1d")
    await s.advance(days=2)
    since = s.now
    await arena.submit("eve", 9, at=at)
    await arena.update(grace="5m")
    await pass_time(s, hours=1)
    await arena.rollback(since=since, until=s.now, amend=True)
    assert await rows(arena.board(at=at)) == []
