"""Submits and reads as periods roll over, close and expire."""

import asyncio
from datetime import timedelta

import pytest

from rankband import Conflict, InvalidArgument, NotFound, Rejected, Submit
from rankband_node.ledger.rows import Table
from tests.support.timed_scene import DAY, events, fill, rows, scene

EU = {"region": "eu"}


@scene()
async def test_one_submit_counts_in_every_window_and_scope_or_in_none(s):
    arena = await s.client.create("a", keep="sum", windows=["all", "daily"], scopes=["region"])
    receipt = await arena.submit("ana", 2**62, scope=EU)
    assert [(c.window, c.period, c.scope) for c in receipt.changes] == [
        ("all", "all", {}),
        ("all", "all", EU),
        ("daily", "2030-01-01", {}),
        ("daily", "2030-01-01", EU),
    ]
    s.jump(days=1)
    with pytest.raises(InvalidArgument, match="overflow"):
        await arena.submit("ana", 2**62, scope=EU)
    assert await rows(arena.board("daily", scope=EU)) == []


@scene(nodes=3)
async def test_a_window_rolls_over_while_etcd_is_away(s):
    arena = await s.client.create("a", windows=["daily"])
    today, yesterday, idle = arena.board(), arena.board(periods_ago=1), s.cluster.client()
    await arena.submit("ana", 5)
    await asyncio.sleep(0.1)  # Another client's write takes a moment to show.
    assert await rows(idle.leaderboard("a").board()) == [("ana", 5)]
    s.cluster.etcd.frozen = True
    s.jump(days=1)
    assert await idle.leaderboard("a").board().rank("ana") is None
    await arena.submit("bo", 1)
    assert (await rows(today), await rows(yesterday)) == ([("bo", 1)], [("ana", 5)])


@scene()
async def test_a_late_submit_counts_until_grace_ends_and_then_in_the_other_windows(s):
    arena = await s.client.create("a", windows=["daily", "weekly"], grace="90s")
    played = s.now
    await s.advance(hours=12, seconds=60)
    assert (await arena.submit("ana", 1, at=played)).missed == ()
    assert not (await arena.board(at=played).period()).final
    s.jump(seconds=31)  # No job has run yet.
    for status in ("applied", "duplicate"):
        receipt = await arena.submit("bo", 2, at=played, match_id="m")
        assert (receipt.status, receipt.missed) == (status, ("daily",))
    await s.settled()
    assert (await arena.board(period="2030-01-01").period()).final
    await arena.update(grace="30d")
    assert (await arena.submit("cy", 3, at=played)).missed == ("daily",)
    assert await rows(arena.board(at=played)) == [("ana", 1)]
    assert await arena.board("weekly").count() == 3
    for at in (played - 30 * DAY, played.replace(year=1)):
        with pytest.raises(Rejected, match="too late"):
            await arena.submit("di", 1, at=at)


@scene()
async def test_a_submit_can_be_kept_to_some_windows(s):
    arena = await s.client.create("a", windows=["all", "weekly"])
    assert (await arena.submit("ana", 900, windows=["all"])).missed == ()
    assert [await arena.board(window).count() for window in ("all", "weekly")] == [1, 0]
    with pytest.raises(InvalidArgument, match="unknown window 'daily'"):
        await arena.submit("ana", 1, windows=["daily"])


@scene()
async def test_a_window_that_is_added_counts_from_then_on(s):
    arena = await s.client.create("a", history="1s")
    await arena.submit("ana", 1)
    await s.advance(days=3)
    await arena.update(windows=["daily"], timezone="Asia/Seoul")
    await arena.submit("bo", 2)
    assert (await rows(arena.board("daily")), await arena.board().count()) == ([("bo", 2)], 2)
    assert [period.id for period in await arena.periods("daily")] == ["2030-01-04"]
    with pytest.raises(Conflict, match=r"timezone .* can never change"):
        await arena.update(timezone="UTC")
    await s.client.create("a", history="1s")


@scene()
async def test_a_fixed_event_takes_submits_only_while_it_lasts(s):
    starts = s.now + DAY
    cup = await s.client.create("cup", starts=starts, ends=starts + DAY, windows=["all", "daily"])
    with pytest.raises(Rejected, match="does not start until 2030-01-02"):
        await cup.submit("ana", 1)
    await s.advance(hours=25)
    await cup.submit("ana", 2)
    await s.advance(days=9)
    with pytest.raises(Rejected, match="ended at 2030-01-03"):
        await cup.submit("ana", 3)
    period = await cup.board().period()
    assert (period.start, period.end, period.archived) == (starts, starts + DAY, True)
    assert await rows(cup.board()) == [("ana", 2)]
    assert await events(cup) == ["1/daily/2030-01-02", "1/all/all", "1/daily/2030-01-03"]


@scene()
async def test_max_attempts_counts_accepted_submits_in_each_period(s):
    arena = await s.client.create("a", windows=["all", "daily"], max_attempts=2, history="1s")
    for match_id in ("m1", "m1", "m2"):
        await arena.submit("ana", 1, match_id=match_id)
    await asyncio.sleep(5)  # History forgets them.
    with pytest.raises(Rejected, match=r"max_attempts: .* all 2 submits in period 2030-01-01"):
        await arena.submit("ana", 9)
    assert await rows(arena.board()) == [("ana", 1)]
    await arena.remove("ana")
    await arena.submit("ana", 2)
    await arena.submit("ana", 2)
    await s.advance(days=1)
    await arena.submit("ana", 3)


@scene()
async def test_a_late_time_does_not_get_round_max_attempts(s):
    arena = await s.client.create("a", windows=["all", "daily", "weekly"], max_attempts=1)
    played = s.now
    await arena.submit("ana", 1, at=played, match_id="m")
    await s.advance(days=1)
    for windows in (None, ["daily", "weekly"]):
        with pytest.raises(Rejected, match=r"too late: .* max_attempts in window 'daily'"):
            await arena.submit("ana", 9, at=played, windows=windows)
    assert (await arena.submit("ana", 1, at=played, match_id="m")).status == "duplicate"
    receipts = await arena.submit_many([Submit("bo", 9, at=played), Submit("bo", 2)])
    assert [receipt.status for receipt in receipts] == ["rejected", "applied"]
    await arena.submit("cy", 3, at=played, windows=["all"])
    assert await rows(arena.board()) == [("cy", 3), ("bo", 2), ("ana", 1)]


@pytest.mark.parametrize("archive", [False, True])
def test_an_expired_period_is_refused_and_leaves_memory_and_the_archive(archive):
    async def scenario(s):
        arena = await s.client.create("a", windows=["daily", "all"], retain="2d", max_attempts=9)
        await fill(arena, 30, data=b"x")
        await s.advance(days=2)
        assert await arena.board(periods_ago=2).count() == 30
        await s.advance(days=1)
        with pytest.raises(NotFound, match=r"period 2030-01-01 .* has expired"):
            await arena.board(periods_ago=3).top()
        assert [p.id[-2:] for p in await arena.periods()] == ["04", "03", "02"]
        await asyncio.sleep(5)
        assert s.folders() == (["daily/2030-01-02", "daily/2030-01-03"] if archive else [])
        local = [p for m in s.cluster.machines for p in m.node.partitions.local.values()]
        sizes = [sum(p.replica.ledger.view(table).size for p in local) for table in Table]
        assert dict(zip(Table, sizes, strict=True)).items() >= {
            (Table.ENTRIES, 30),
            (Table.EXTRAS, 30),
            (Table.ATTEMPTS, 0),
        }
        assert sum(band["entries"] for band in (await s.operator.status())["bands"]) == 30
        assert (await s.operator.verify())["differences"] == []

    scene(archive=archive)(scenario)()


@scene(archive=False)
async def test_remove_leaves_final_periods_alone(s):
    arena = await s.client.create("a", windows=["daily"], history="1s")
    await arena.submit("ana", 1)
    await s.advance(days=1)
    await arena.submit("ana", 2)
    assert await arena.remove("ana")
    await asyncio.sleep(5)
    assert (await rows(arena.board()), await rows(arena.board(periods_ago=1))) == ([], [("ana", 1)])
    local = [p for m in s.cluster.machines for p in m.node.partitions.local.values()]
    assert sum(p.replica.ledger.view(Table.BASES).size for p in local) == 1


@scene(nodes=3)
async def test_a_busy_window_s_next_period_is_split_before_it_starts(s):
    await s.operator.settings(least_entries=10, period_seconds=1)
    arena = await s.client.create("a", windows=["daily"])
    await fill(arena, 90)
    await arena.board().split(into=3)
    tomorrow = arena.board(at=s.now + DAY)
    await asyncio.sleep(10)
    assert len(await tomorrow.bands()) == 1
    s.jump(hours=11, minutes=50)
    await asyncio.sleep(timedelta(minutes=11).seconds)
    await fill(arena, 90)
    bands = await tomorrow.bands()
    assert all(25 <= band.entries <= 35 for band in bands)
    assert len({band.nodes[0] for band in bands}) == len(bands) == 3
