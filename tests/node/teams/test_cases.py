"""Teams, and how they follow what happens to their members."""

import asyncio

from rankband import Conflict, InvalidArgument, NotFound, Submit, Teams
from rankband_protos.internal import methods
from tests.support.cases import case, refused
from tests.support.timed_scene import events, rows, scene


def member(player, score, clan, **options):
    return Submit(player, score, scope={"clan": clan}, match_id=f"{player}{score}", **options)


async def create(client, combine="sum", **options):
    xp = await client.create("xp", **{"keep": "sum", "scopes": ["clan"]} | options)
    return xp, await client.create("clans", teams=Teams("xp", "clan", combine))


async def counted(c, clans, field="score"):
    await clans.catch_up()
    return await c.rows(clans.board(), field)


@case
async def test_points_leave_with_a_member_and_with_a_ban(c):
    xp, clans = await create(c.client, follow=["clan"])
    await xp.submit_many([member("a", 10, "w"), member("b", 20, "w"), member("c", 25, "v")])
    assert await counted(c, clans) == "w 30, v 25"
    await xp.move("b", scope={"clan": "v"})
    assert await counted(c, clans) == "v 45, w 10"
    await xp.ban("c")
    assert await counted(c, clans) == "v 20, w 10"
    a, b = await xp.board().ranks(["a", "b"])
    assert await counted(c, clans, "at") == f"v {b.at}, w {a.at}"
    await xp.merge_players("a", into="b")
    assert await counted(c, clans) == "v 30"


@case
async def test_the_next_best_member_takes_a_place(c):
    xp, clans = await create(c.client, "best 2")
    await xp.submit_many([member(f"p{score}", score, "w") for score in (5, 7, 9)])
    assert await counted(c, clans) == "w 16"
    await xp.retract("p9", "p99")
    assert await counted(c, clans) == "w 12"


@case
async def test_teams_can_come_after_their_members_and_after_final_periods(c):
    xp = await c.client.create("xp", order="low", decimals=1, windows=["daily"], scopes=["clan"])
    for day in range(3):
        await c.s.advance(days=1)
        await xp.submit_many([member(f"p{n}", day + n, "wv"[n % 2]) for n in range(12)])
    clans = await c.client.create(
        "clans", teams=Teams("xp", "clan", "best"), tiers={"a": "score 2.5"}
    )
    assert await counted(c, clans, "tier") == "w a, v None"
    assert await counted(c, clans) == "w 2.0, v 3.0"
    assert await rows(clans.board(periods_ago=2)) == [("w", 0), ("v", 1)]
    await c.s.settled()
    assert len(await events(clans)) == len(await events(xp)) == 3


@scene(partitions=3)
async def test_archived_teams_follow_amendments_and_erasures(s):
    xp, clans = await create(s.client, windows=["daily"])
    since = s.now
    await xp.submit_many([member(p, n, "w") for p, n in (("a", 1), ("b", 2), ("c", 4), ("w", 8))])
    await s.advance(days=1)
    board = clans.board(periods_ago=1)
    assert (await board.period()).archived
    changes = [
        (lambda: xp.disqualify("a", period="2030-01-01"), 14),
        (lambda: xp.rollback(since=since, until=s.now, players=["b"], amend=True), 12),
        (lambda: s.client.erase("w"), 4),  # The team of that name stays.
        (lambda: xp.reinstate("a", period="2030-01-01"), 5),
        (lambda: s.client.erase("c", wait=True), 1),
        (lambda: clans.disqualify("w", period="2030-01-01"), None),
    ]
    for change, score in changes:
        await change()
        await clans.catch_up()
        assert await rows(board) == [("w", score)] * bool(score)


@scene(archive=False)
async def test_a_period_of_teams_waits_for_its_source_and_is_amended_in_memory(s):
    xp, clans = await create(
        s.client, windows=["season"], rules={"hm": "hold score > 50"}, grace="0s"
    )
    await xp.submit_many([member("a", 1, "w"), member("b", 99, "w")])
    await xp.end_season(1)
    await asyncio.sleep(5)
    assert await events(clans) == []
    await xp.approve("b", "b99")
    final = await anext(clans.finals())
    assert [e.score for e in await clans.board(period=1).top(min_cut=final.cut)] == [100]
    await xp.disqualify("b", period=1)
    await clans.catch_up()
    assert await rows(clans.board(period=1)) == [("w", 1)]


@scene()
async def test_teams_take_their_windows_and_refuse_what_is_for_players(s):
    xp, clans = await create(s.client)
    await s.client.create("clans", teams=Teams("xp", "clan"))
    await xp.update(windows=["last 2d"])
    await xp.submit_many([member("a", 2**62, "w"), member("b", 2**62, "w"), member("c", 7, "w")])
    await clans.catch_up()
    assert await rows(clans.board("last 2d")) == [("w", 2**63 - 1)]
    await xp.remove("a")
    await clans.catch_up()
    assert await rows(clans.board()) == [("w", 2**62 + 7)]
    for call in (clans.submit("w", 1), clans.ban("w"), clans.merge_players("w", into="v")):
        await refused(InvalidArgument, "of teams, and takes no", call)
    await refused(InvalidArgument, "not a leaderboard of teams", xp.catch_up())
    await refused(Conflict, "from their source", clans.update(windows=["daily"]))
    await refused(Conflict, "need leaderboard 'xp' to have", xp.update(remove_scopes=["clan"]))
    await refused(Conflict, "delete that first", s.client.delete("xp"))
    await refused(NotFound, "no such", s.client.create("t", teams=Teams("nope", "clan")))
    await refused(
        InvalidArgument, "scope 'guild'", s.client.create("t", teams=Teams("xp", "guild"))
    )
    await refused(
        InvalidArgument, "with order", s.client.create("t", order="low", teams=Teams("xp", "clan"))
    )


@scene(nodes=1, partitions=1)
async def test_a_delayed_push_cannot_undo_a_later_one(s):
    xp, clans = await create(s.client)
    node, pushes = s.cluster.machines[0].node, []
    handle = node.dispatcher.handle

    def noting(cluster, method, request, caller):
        pushes.extend([(cluster, method, request, caller)] * (method is methods.PUSH_MEMBERS))
        return handle(cluster, method, request, caller)

    node.dispatcher.handle = noting
    for score in (1, 2, 4):
        await xp.submit_many([member("a", score, "w")])
        await clans.catch_up()
    assert len(pushes) >= 3
    for push in pushes[::-1]:
        await handle(*push)
    await clans.catch_up()
    assert await rows(clans.board()) == [("w", 7)]


@scene()
async def test_where_lower_is_better_a_team_needs_as_many_members_as_count(s):
    xp, clans = await create(s.client, "best 2", order="low", windows=["daily"])
    await xp.submit_many([member("a", 3, "w"), member("b", 4, "v"), member("c", 5, "v")])
    await clans.catch_up()
    assert await rows(clans.board()) == [("v", 9)]
    await s.advance(days=1)
    await xp.disqualify("b", period="2030-01-01")
    await clans.catch_up()
    assert await rows(clans.board(periods_ago=1)) == []
