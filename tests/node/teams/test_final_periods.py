"""A team's final period is right, whatever its source goes through meanwhile."""

import asyncio
from datetime import timedelta

from rankband import Teams
from tests.ops.audit.streams import stream
from tests.ops.backups.simulated import new_cluster, place, restore, save
from tests.support.timed_scene import events, rows, scene

WOLVES = {"clan": "wolves"}
HOLD = {"odd": "hold score > 50"}


async def create(client, name="xp", **options):
    xp = await client.create(name, keep="sum", scopes=["clan"], **{"windows": ["daily"]} | options)
    return xp, await client.create(f"clans of {name}", teams=Teams(name, "clan"))


@scene(partitions=4)
async def test_a_source_that_retains_nothing_waits_for_its_teams(s):
    for number in range(8):
        options = {"windows": ["season"], "grace": "0s", "retain": "0s"}
        xp, clans = await create(s.client, f"xp{number}", **options)
        await xp.submit("ana", 1, scope=WOLVES)
        await asyncio.sleep(1 + number * 0.037)
        await xp.submit("ana", 10, scope=WOLVES)
        await xp.end_season(1)
        await s.settled()
        assert await rows(clans.board(period=1)) == [("wolves", 11)]
        assert [period.id for period in await xp.periods()] == ["2"]


@scene()
async def test_an_approval_after_the_source_s_retain_reaches_the_teams(s):
    xp, clans = await create(s.client, retain="1d", rules=HOLD)
    await xp.submit("ana", 99, scope=WOLVES, match_id="m")
    await s.advance(days=4)
    assert "its source has held submits" in (await s.operator.status())["blocked"][1]
    await xp.approve("ana", "m")
    await s.settled()
    assert await rows(clans.board(periods_ago=4)) == [("wolves", 99)]


@scene()
async def test_restore_and_replay_keep_the_periods_that_only_the_teams_retain(s):
    xp, _ = await create(s.client, retain="1d")
    for score in (1, 2, 3, 4):
        await s.advance(days=1)
        await xp.submit("ana", score, scope=WOLVES)
    await save(s)
    s.jump(days=5)

    async def scores(target):
        await target.settled()
        clans = target.client.leaderboard("clans of xp")
        return [await rows(clans.board(period=f"2030-01-0{day}")) for day in (2, 3, 4, 5)]

    async with new_cluster(s) as restored, new_cluster(s) as replayed:
        await restore(restored, place(s))
        assert await scores(restored) == [[("wolves", score)] for score in (1, 2, 3, 4)]
        await replayed.client.replay(await stream(restored.client))
        assert await scores(replayed) == await scores(restored)


@scene()
async def test_a_reinstated_team_lacks_the_members_that_it_has_lost(s):
    xp, clans = await create(s.client)
    await xp.submit("ana", 10, scope=WOLVES)
    await s.advance(days=1)
    await clans.disqualify("wolves", period="2030-01-01")
    await xp.disqualify("ana", period="2030-01-01")
    await clans.catch_up()
    await clans.reinstate("wolves", period="2030-01-01")
    await clans.catch_up()
    assert await rows(clans.board(periods_ago=1)) == []


@scene()
async def test_a_new_window_opens_alike_for_a_source_and_its_teams(s):
    xp = await s.client.create("xp", keep="sum", scopes=["clan"], windows=["daily"])
    await s.advance(days=1, hours=6)
    clans = await s.client.create("clans", teams=Teams("xp", "clan"))
    await clans.catch_up()
    await s.settled()
    await xp.update(windows=["hourly"], grace="3h")
    await xp.submit("ana", 5, scope=WOLVES, at=(at := s.now - timedelta(minutes=90)))
    await s.advance(hours=5)
    assert await clans.board("hourly", at=at).count() == await xp.board("hourly", at=at).count()


@scene()
async def test_a_removed_window_s_waiting_period_never_becomes_an_event(s):
    xp, clans = await create(s.client, windows=["all", "daily"], rules=HOLD)
    await xp.submit("ana", 99, scope=WOLVES)
    await s.advance(days=1)
    await xp.update(remove_windows=["daily"])
    await s.settled()
    assert [await events(xp), await events(clans), (await s.operator.status())["blocked"]] == [
        []
    ] * 3


@scene(nodes=1, partitions=1)
async def test_the_feeds_of_many_leaderboards_come_to_rest(s):
    for source in range(13):
        await s.client.create(f"xp{source}", scopes=["clan"])
        for number in range(16):
            await s.client.create(f"{source}-{number}", teams=Teams(f"xp{source}", "clan"))
    ledger = s.cluster.machines[0].node.partitions.primary(0).ledger
    await asyncio.sleep(6)
    position = ledger.position
    await asyncio.sleep(5)
    assert ledger.position == position
