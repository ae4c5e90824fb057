"""Merging one player into another."""

import asyncio
import itertools
from datetime import timedelta

from rankband import Conflict, InvalidArgument, Leagues, Submit
from rankband_protos.internal import methods
from tests.ops.backups.simulated import new_cluster, place, restore, save, when_called
from tests.support.cases import case, refused
from tests.support.timed_scene import events, fill, rows, scene

EU, US = {"region": "eu"}, {"region": "us"}


@case
async def test_the_best_of_both_keeps_its_time(c):
    laps = await c.client.create("laps", order="low")
    at = (await laps.submit("old", 50)).changes[0].new.at
    await laps.submit("new", 70)
    await c.shatter(laps.board())
    assert await laps.merge_players("old", into="new")
    assert [await c.rows(laps.board(), field) for field in ("score", "at")] == [
        "new 50",
        f"new {at}",
    ]


@case
async def test_sums_under_one_match_id_both_count_and_a_repeat_changes_nothing(c):
    xp = await c.client.create("xp", keep="sum", scopes=["region"])
    await xp.submit("old", 5, scope=EU, match_id="m")
    await xp.submit("new", 10, scope=US, match_id="m")
    assert [await xp.merge_players("old", into="new") for _ in range(2)] == [True, False]
    assert (await xp.submit("old", 5, scope=EU, match_id="m")).status == "duplicate"
    boards = [await c.rows(xp.board(scope=scope)) for scope in (None, EU, US)]
    assert boards == ["new 15", "new 5", "new 10"]


@case
async def test_merged_submits_can_be_retracted_and_rolled_back(c):
    xp = await c.client.create("xp", keep="best 3", history="2d", rules={"hm": "hold score > 90"})
    await xp.submit("old", 1)
    await c.s.advance(days=5)
    since = c.s.now
    await xp.submit_many([Submit("old", n, match_id=f"m{n}") for n in (2, 4, 99)])
    await xp.submit("new", 50)
    await xp.remove("new")
    await xp.submit("new", 8, match_id="m99")
    await xp.merge_players("old", into="new")
    assert await c.rows(xp.board()) == "new 14"
    await refused(Conflict, "gone to another player", xp.retract("old", "m4"))
    await xp.retract("new", "m4")
    assert await c.rows(xp.board()) == "new 11"
    await xp.rollback(since=since, until=c.s.now, max_score=2)
    (held,) = await xp.held()
    await xp.approve(held.player, held.match_id)
    assert await c.rows(xp.board()) == "new 108"


@case
async def test_final_periods_keep_both_and_followed_keys_are_those_of_into(c):
    xp = await c.client.create(
        "xp", keep="sum", windows=["all", "daily"], scopes=["region"], follow=["region"]
    )
    await xp.submit_many([Submit("old", 5, scope=EU), Submit("new", 10, scope=US)])
    await c.s.advance(days=1)
    await xp.merge_players("old", into="new")
    assert [await c.rows(xp.board(scope=scope)) for scope in (EU, US)] == ["", "new 15"]
    assert [e.player for e in await xp.board("daily", periods_ago=1).top()] == ["new", "old"]
    await xp.submit("old", 1)
    await xp.merge_players("new", into="newest")
    assert [await c.rows(xp.board(scope=scope)) for scope in (EU, US)] == ["old 1", "newest 15"]


@case
async def test_a_refused_merge_leaves_both_as_they_were(c):
    xp = await c.client.create("xp", keep="sum")
    await xp.submit_many([Submit("a", 2**62), Submit("b", 2**62), Submit("eve", 1)])
    await xp.ban("eve")
    await refused(Conflict, "banned", xp.merge_players("eve", into="a"))
    await refused(Conflict, "banned", xp.merge_players("a", into="eve"))
    await refused(Conflict, "overflow", xp.merge_players("a", into="b"))
    await refused(InvalidArgument, "themselves", xp.merge_players("a", into="a"))
    assert await c.rows(xp.board()) == f"a {2**62}, b {2**62}"
    assert await xp.remove("a")


@case
async def test_the_points_go_to_the_league_of_into(c):
    xp = await c.client.create("xp", keep="sum", windows=["weekly"], leagues=Leagues(2))
    for player, score in (("old", 5), ("x", 1), ("new", 10), ("guest", 3), ("y", 2)):
        await xp.submit(player, score)
    await xp.merge_players("old", into="new")
    await xp.merge_players("guest", into="fresh")
    leagues = [await xp.league(player) for player in ("x", "new", "fresh")]
    assert [await c.rows(league.board) for league in leagues] == ["x 1", *["new 15, fresh 3"] * 2]
    assert await xp.league("guest") is None
    await xp.submit("guest", 1)
    assert await c.rows((await xp.league("guest")).board) == "y 2, guest 1"


@scene(nodes=4, partitions=4)
async def test_no_read_ranks_neither_id_although_the_heirs_changes_reach_the_bands_late(s):
    xp, map = await s.client.create("xp", keep="sum"), s.cluster.state().map
    await fill(xp, 8)
    ids = (f"id{number}" for number in itertools.count())
    machines = {machine.node.id: machine for machine in s.cluster.machines}
    readers = [s.cluster.client().leaderboard("xp").board() for _ in range(3)]
    for bands in (1, 2, 4):
        if bands > 1:
            await xp.board().split(into=bands)
        for pair in itertools.permutations(range(4), 2):
            guest, heir = (next(i for i in ids if map.partition_of(i.encode()) == n) for n in pair)
            await xp.submit(guest, 5)
            await asyncio.sleep(0.1)
            peers = machines[map.partitions[pair[1]].primary].node.peers
            peers.tell = lambda *_: None  # Its pushes are lost.
            merging = asyncio.create_task(xp.merge_players(guest, into=heir))
            end = s.now + timedelta(seconds=0.1)
            while s.now < end or not merging.done():
                for page in await asyncio.gather(*(board.top(99) for board in readers)):
                    assert page.exact
                    assert {guest, heir} & {entry.player for entry in page}
            del peers.tell
            assert await merging


@scene(partitions=3)
async def test_a_submit_of_the_old_id_during_a_merge_does_not_share_the_seat(s):
    xp = await s.client.create("xp", keep="sum", windows=["weekly"], leagues=Leagues(1))
    await xp.submit("guest", 3)
    late = []
    when_called(
        s, methods.MERGE_INTO, lambda: late.append(asyncio.create_task(xp.submit("guest", 1)))
    )
    await xp.merge_players("guest", into="ana")
    await late[0]
    leagues = [await xp.league(player) for player in ("ana", "guest")]
    assert [await rows(league.board) for league in leagues] == [[("ana", 3)], [("guest", 1)]]


@scene()
async def test_a_refused_merge_gives_no_division(s):
    leagues = Leagues(1, ["low", "high"], promote=1)
    xp = await s.client.create("xp", keep="sum", windows=["daily"], leagues=leagues)
    await xp.submit("guest", 1)
    await s.advance(days=1)
    await xp.submit("guest", 1)
    await xp.ban("ana")
    await refused(Conflict, "banned", xp.merge_players("guest", into="ana"))
    await xp.unban("ana")
    await xp.submit("ana", 1)
    assert [(await xp.league(player)).id for player in ("ana", "guest")] == ["low-1", "high-1"]


@scene()
async def test_a_merge_while_a_period_closes_approves_no_held_submit(s):
    for number, delay in enumerate([0, 0.05, 0.1, 0.15, 0.2, 0.3]):
        options = {"windows": ["season", "all"], "grace": "0s", "rules": {"odd": "hold score > 50"}}
        xp = await s.client.create(f"xp{number}", keep="sum", **options)
        await xp.submit_many([Submit("guest", 1), Submit("guest", 999, match_id="cheat")])
        await xp.end_season(1, at=s.now + timedelta(seconds=2))
        await asyncio.sleep(2 + delay)
        await xp.merge_players("guest", into="ana")
        await s.settled()
        assert (await rows(xp.board(period=1)), await events(xp)) == ([("ana", 1)], [])


@scene()
async def test_a_rollback_counts_a_merged_submit_once_and_finds_it_under_a_taken_match_id(s):
    xp, since = await s.client.create("xp", keep="sum"), s.now
    await xp.submit_many([Submit("guest", 5, match_id="m"), Submit("ana", 10, match_id="m")])
    await xp.submit("ana", 1)
    await xp.merge_players("guest", into="ana")
    done = await xp.rollback(since=since, until=s.now, match_id="m")
    assert (done.submits, done.refused, await rows(xp.board())) == (2, 0, [("ana", 1)])


@scene()
async def test_a_rollback_that_names_the_old_id_says_that_it_was_refused(s):
    xp, since = await s.client.create("xp", keep="sum"), s.now
    await xp.submit_many([Submit("early", 10), Submit("late", 20)])
    before = await xp.rollback(since=since, until=s.now, players=["early"])
    for old in ("early", "late"):
        await xp.merge_players(old, into="ana")
    undone = await xp.undo_rollback(before.id)
    after = await xp.rollback(since=since, until=s.now, players=["late"])
    assert [(each.submits, each.refused) for each in (undone, after)] == [(0, 1), (0, 1)]
    assert await rows(xp.board()) == [("ana", 20)]


@scene()
async def test_a_submit_that_was_merged_there_and_back_can_be_retracted(s):
    xp = await s.client.create("xp", keep="sum")
    await xp.submit_many([Submit("ana", 1, match_id="m"), Submit("ana", 20)])
    await xp.merge_players("ana", into="bo")
    await xp.merge_players("bo", into="ana")
    assert await xp.retract("ana", "m")
    assert await rows(xp.board()) == [("ana", 20)]


@scene(partitions=3)
async def test_a_backup_begins_although_merges_never_stop(s):
    xp = await s.client.create("xp", keep="sum")

    async def merge_for_ever(name):
        for number in itertools.count():
            await xp.submit(f"{name}{number}", 1)
            await xp.merge_players(f"{name}{number}", into=name)

    merging = [asyncio.create_task(merge_for_ever(name)) for name in "abcdef"]
    await asyncio.sleep(0.3)
    began = s.now
    await save(s)
    assert s.now - began < timedelta(seconds=5)
    assert all(task.cancel() for task in merging)


@scene(partitions=3)
async def test_a_backup_among_merges_has_each_point_once(s):
    xp = await s.client.create("xp", keep="sum")
    await fill(xp, 30)

    async def merge_all():
        for number in range(1, 30):
            await xp.merge_players(f"p{number}", into=f"p{number + 1}")
            await asyncio.sleep(0.02)

    merging = asyncio.create_task(merge_all())
    await asyncio.sleep(0.3)
    await save(s)
    assert not merging.done()
    await merging
    async with new_cluster(s) as target:
        await restore(target, place(s))
        restored = await rows(target.client.leaderboard("xp").board())
    assert sum(score for _, score in restored) == sum(range(30))


@scene()
async def test_a_merge_leaves_no_points_outside_the_leagues_of_a_period_that_waits(s):
    options = {"windows": ["daily"], "leagues": Leagues(2), "rules": {"odd": "hold score > 50"}}
    xp = await s.client.create("xp", keep="sum", **options)
    for player, score in (("guest", 1), ("other", 2), ("ana", 4), ("cheat", 99)):
        await xp.submit(player, score)
    await s.advance(days=1)
    await xp.submit("ana", 8)
    await xp.merge_players("guest", into="ana")
    await xp.merge_players("other", into="fresh")
    boards = [xp.board(scope={"league": f"league-{n}"}, periods_ago=1) for n in (1, 2)]
    assert [await rows(board) for board in boards] == [[("fresh", 2)], [("ana", 5)]]
