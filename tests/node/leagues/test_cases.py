"""Seats, zones, and promotion."""

import asyncio
from unittest import mock

from rankband import Conflict, InvalidArgument, Leagues, Submit
from rankband_coordinator.catalog import period_lifecycle
from tests.support.cases import case, refused
from tests.support.timed_scene import DAY, fill, scene

LEAGUES = Leagues(30, ["bronze", "silver", "gold"], promote=6, relegate=6)


async def create(client, leagues=LEAGUES, **options):
    return await client.create("xp", keep="sum", windows=["weekly"], leagues=leagues, **options)


async def sizes(xp):
    return {each.scope["league"]: each.total for each in await xp.boards() if each.scope}


async def divisions(xp, players):
    await xp.submit_many([Submit(player, 1) for player in players])
    return " ".join([(await xp.league(player)).division for player in players])


@case
async def test_players_who_come_at_once_fill_one_league_after_another(c):
    xp = await create(c.client, rules={"no": "reject score > 900"})
    assert await xp.league("p0") is None
    await xp.submit_many([Submit("cheat", 999)])
    clients = [c.s.cluster.client().leaderboard("xp") for _ in range(8)]
    await asyncio.gather(*(clients[n % 8].submit(f"p{n % 61}", 1) for n in range(122)))
    assert await sizes(xp) == {"bronze-1": 30, "bronze-2": 30, "bronze-3": 1}
    await refused(InvalidArgument, "cannot choose", xp.submit("p0", 1, scope={"league": "gold-1"}))


@case
async def test_zones_shrink_in_a_league_that_is_not_full(c):
    xp = await create(c.client)
    await xp.submit_many([Submit(f"p{number}", 5) for number in range(10)])
    board, zones = (await xp.league("p0")).board, ["up"] * 2 + ["stay"] * 8
    await c.shatter(board)
    for ties in ("ordinal", "shared", "dense"):
        players = [entry.player for entry in await board.top(ties=ties)]
        standings = [await xp.standings(player, ties=ties) for player in players]
        assert [entry.zone for entry in await board.top(ties=ties)] == zones
        assert [standing.zone for standing in await board.ranks(players, ties=ties)] == zones
        assert [(everyone.zone, own.zone) for everyone, own in standings] == [
            (None, z) for z in zones
        ]


@scene(partitions=3)
async def test_nobody_leaves_the_ends_and_a_missed_period_changes_nothing(s):
    xp = await create(
        s.client, Leagues(2, ["low", "mid", "top"], promote=1, relegate=1), retain="1d"
    )
    for expected in ("low low", "mid low", "top mid"):
        assert await divisions(xp, "ab") == expected
        await xp.submit("a", 9)
        await s.advance(days=7)
    await s.advance(days=21)
    assert await divisions(xp, "bac") == "top top low"
    await xp.submit("b", 9)
    s.jump(days=7)
    assert await divisions(xp, "ab") == "mid top"


@scene(nodes=3, partitions=6)
async def test_leagues_are_settled_and_seats_taken_after_their_band_was_split(s):
    xp = await create(s.client, Leagues(2, ["low", "top"], promote=1, relegate=1))
    await fill(xp, 20)
    await xp.board().split(into=2)
    s.jump(days=7)
    found = await divisions(xp, [f"p{number}" for number in range(20)])
    assert sorted(found.split()) == ["low"] * 10 + ["top"] * 10
    await s.settled()


@scene(partitions=3)
async def test_two_of_ten_go_up_and_two_go_down_whatever_is_amended_later(s):
    xp = await create(s.client)
    await fill(xp, 50)  # Six of the first league go up, and four of the second.
    promoted = [
        e.player
        for league in await xp.boards()
        if league.scope
        for e in await xp.board(scope=league.scope).top(30)
        if e.zone == "up"
    ]
    await s.advance(days=7)
    await xp.submit_many([Submit(player, 100 - place) for place, player in enumerate(promoted)])
    league = await xp.league(promoted[0])
    assert (league.id, league.division) == ("silver-1", "silver")
    assert [e.zone for e in await league.board.top()] == ["up"] * 2 + ["stay"] * 6 + ["down"] * 2
    s.jump(days=7)
    await xp.disqualify(promoted[0], period=league.period)
    assert await divisions(xp, promoted) == " ".join(["gold"] * 2 + ["silver"] * 6 + ["bronze"] * 2)
    assert (await xp.league(promoted[1], periods_ago=1)).id == "silver-1"
    assert (await xp.league(promoted[1], period="2029-12-31")).division == "bronze"


@scene()
async def test_a_time_in_the_next_period_counts_in_this_one(s):
    xp = await create(s.client)
    await s.advance(days=5, hours=11, minutes=59)
    receipt = await xp.submit("a", 1, at=s.now + DAY / 720)
    assert {change.period for change in receipt.changes} == {"2029-12-31"}


@scene()
async def test_a_new_id_takes_over_the_division_in_a_merge_and_the_window_stays(s):
    xp = await create(s.client, Leagues(1, ["low", "top"], promote=1))
    await divisions(xp, ["guest1", "guest2", "guest3"])
    await s.advance(days=7)
    await divisions(xp, ["guest1", "known"])
    for guest, into in (("guest1", "a"), ("guest2", "b"), ("guest3", "known")):
        await xp.merge_players(guest, into=into)
    assert await xp.league("b") is None
    assert await divisions(xp, ["a", "b", "known"]) == "top top low"
    await refused(Conflict, "never change", xp.update(windows=["daily"], remove_windows=["weekly"]))


HOLD = {"odd": "hold score > 500"}


@scene()
async def test_an_approval_while_leagues_are_settled_promotes_no_more_than_it_should(s):
    leagues = Leagues(2, ["low", "high"], promote=1)
    xp = await s.client.create("xp", keep="sum", windows=["season"], leagues=leagues, rules=HOLD)
    await xp.submit("za", 1)
    await xp.submit("zb", 999, match_id="m")
    await fill(xp, 400)
    await xp.end_season(1)
    await xp.submit("za", 1)
    await xp.approve("zb", "m")
    assert await divisions(xp, ["za", "zb"]) == "high low"


@scene()
async def test_repeats_of_last_week_s_held_submit_use_up_no_seat(s):
    xp = await create(s.client, Leagues(2), rules=HOLD)
    await xp.submit("ana", 999, match_id="m")
    await s.advance(days=7)
    for player, score in [("bo", 1), *[("ana", 999)] * 3, ("cy", 1)]:
        await xp.submit(player, score, match_id="m")
    assert await sizes(xp) == {"league-1": 2}


@scene(nodes=1, partitions=1, archive=False)
async def test_players_are_seated_however_many_periods_wait_for_a_moderator(s):
    leagues = Leagues(3, ["low", "high"], promote=1)
    xp = await s.client.create("xp", windows=["hourly"], leagues=leagues, rules=HOLD)
    with mock.patch.object(period_lifecycle, "_MOST_WAITING", 2):
        for _ in range(5):
            await xp.submit_many([Submit("cheat", 999), Submit("ana", 1)])
            assert await xp.league("ana")
            s.jump(hours=1)


@scene()
async def test_a_merge_after_the_event_has_ended_needs_no_seat(s):
    xp = await create(s.client, ends=s.now + DAY)
    await xp.submit("guest", 1)
    await s.advance(days=2)
    await xp.merge_players("guest", into="ana")
    assert [entry.player for entry in await xp.board().top()] == ["guest"]
