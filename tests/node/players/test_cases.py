"""Profiles, scopes that follow the player, inactivity, and removed scopes and windows."""

import asyncio

from rankband import Conflict, InvalidArgument, Leagues, Profile, Rejected, Submit
from tests.ops.audit.streams import stream
from tests.ops.backups.simulated import new_cluster, place, restore, save
from tests.support.cases import case, refused
from tests.support.timed_scene import events, fill, rows, scene

RO, DE = {"country": "ro"}, {"country": "de"}


async def moved_once(c, keep, **options):
    xp = await c.client.create("xp", keep=keep, scopes=["country"], follow=["country"], **options)
    await xp.submit("a", 100, scope=RO, match_id="first")
    await xp.submit("b", 50, scope=RO)
    await xp.submit("a", 110, scope=DE)
    return xp


async def countries(c, xp, **period):
    return [await c.rows(xp.board(scope=scope, **period)) for scope in (RO, DE)]


@case
async def test_a_submit_with_another_value_moves_the_player(c):
    assert await countries(c, await moved_once(c, "latest")) == ["b 50", "a 110"]


@case
async def test_a_sum_moves_whole_and_can_be_retracted_there(c):
    xp = await moved_once(c, "sum")
    assert await countries(c, xp) == ["b 50", "a 210"]
    await xp.retract("a", "first")
    assert await countries(c, xp) == ["b 50", "a 110"]


@case
async def test_a_repeat_or_a_refused_submit_moves_nobody(c):
    rules = {"no": "reject score > 900", "hm": "hold score > 500"}
    xp = await moved_once(c, "sum", rules=rules)
    again = [Submit("a", 100, scope=scope, match_id="first") for scope in (RO, DE, None)]
    receipts = await xp.submit_many([*again, *(Submit("a", n, scope=RO) for n in (999, 600))])
    assert [r.status for r in receipts] == [*["duplicate"] * 3, "rejected", "held"]
    assert await countries(c, xp) == ["b 50", "a 210"]
    await xp.approve("a", receipts[-1].match_id)
    assert await countries(c, xp) == ["b 50", "a 810"]


@case
async def test_points_from_before_a_player_had_a_value_come_along(c):
    xp = await c.client.create(
        "xp", keep="sum", scopes=["country+mode"], follow=["country"], history="1d"
    )
    at = (await xp.submit("a", 5, scope={"mode": "duel"})).changes[0].new.at
    await c.s.advance(days=3)
    duel = xp.board(scope=RO | {"mode": "duel"})
    assert [await xp.move("a", scope=RO) for _ in range(2)] == [True, False]
    assert await c.rows(duel, "at") == f"a {at}"
    await xp.move("a", scope={"country": None})
    assert [each.scope for each in await xp.standings("a")] == [{}]
    await xp.submit("a", 1, scope={"mode": "duel"})
    await xp.ban("a")
    await refused(Rejected, "banned", xp.move("a", scope=RO))
    await xp.unban("a")
    await xp.move("a", scope=RO)
    assert await c.rows(duel) == "a 6"
    await refused(InvalidArgument, "'mode' is not in follow", xp.move("a", scope={"mode": "x"}))


@case
async def test_a_final_period_keeps_the_old_value_also_when_it_is_amended(c):
    xp = await c.client.create(
        "xp", keep="sum", windows=["daily"], scopes=["country"], follow=["country"]
    )
    since = c.s.now
    await xp.submit_many([Submit("a", 7, scope=DE), Submit("a", 5, scope=RO, match_id="bad")])
    await c.s.advance(days=1)
    await xp.submit("a", 1, scope=DE)
    await xp.rollback(since=since, until=c.s.now, match_id="bad", amend=True)
    old = [await xp.board(scope=scope, periods_ago=1).top() for scope in (RO, DE)]
    assert [[entry.score for entry in page] for page in old] == [[7], []]
    assert await countries(c, xp) == ["", "a 1"]


@case
async def test_entries_come_together_once_a_key_is_followed(c):
    xp = await c.client.create("xp", keep="sum", scopes=["country"])
    for player in "ab":
        await xp.submit(player, 10, scope=RO, match_id="1")
        await xp.submit(player, 5, scope=DE)
    await xp.update(follow=["country"])
    await xp.submit("a", 1)
    assert await countries(c, xp) == ["b 10", "a 16, b 5"]
    await xp.move("b", scope=RO)
    await xp.retract("a", "1")
    assert await countries(c, xp) == ["b 15", "a 6"]


@case
async def test_a_profile_is_the_current_one_on_every_read(c):
    xp = await c.client.create("xp", windows=["daily"])
    await xp.submit_many([Submit("a", 100), Submit("b", 1)])
    await c.client.set_profile("a", name="Old", data=b"\x00\x01")
    before = await xp.board().rank("a")
    await c.s.advance(days=1)
    await c.client.set_profile("a", name="New")
    board, asked = xp.board(periods_ago=1), {"with_profile": True}
    assert (await board.period()).archived
    reads = [
        await board.top(**asked),
        await board.page(**asked),
        await board.around("a", **asked),
        await board.friends(["b", "a"], **asked),
        await board.ranks(["a", "b"], **asked),
        await anext(board.scan(**asked)),
        await anext(board.watch_top(**asked)),
    ]
    for a, b in reads:
        assert (a.profile, a.rank, a.at, b.profile) == (Profile("New"), 1, before.at, None)
    (standing,) = await xp.standings("a", periods_ago=1, **asked)
    assert (standing.profile, (await board.rank("a")).profile) == (Profile("New"), None)


@scene()
async def test_profiles_are_replaced_cleared_checked_and_erased(s):
    client = s.client
    await client.set_profiles({"a": Profile("Ana", b"\x01x\x00"), "b": Profile(data=b"b")})
    await client.set_names({"a": "Anna", "c": "Cy"})
    expected = [Profile("Anna", b"\x01x\x00"), Profile(None, b"b"), Profile("Cy"), None]
    assert await client.profiles(list("abcd")) == expected
    await refused(InvalidArgument, "control", client.set_profiles({"a": None, "b": Profile("\n")}))
    await refused(InvalidArgument, "1024 bytes", client.set_profile("a", data=bytes(1025)))
    await client.set_profile("b")
    await client.erase("c")
    await refused(Rejected, "being erased", client.set_profile("c", name="Back"))
    assert await client.profiles(list("abc")) == [expected[0], None, None]


@case
async def test_an_inactive_player_is_hidden_until_the_next_submit(c):
    xp = await c.client.create("xp", keep="sum", scopes=["mode"], inactive_after="30d")
    await xp.submit_many([Submit("a", 10, scope={"mode": "duel"}), Submit("b", 3)])
    await c.s.advance(days=29, hours=23)
    await xp.submit("b", 1)
    await c.shatter(xp.board())
    await c.s.advance(days=4)
    assert await c.rows(xp.board()) == "b 4"
    assert await xp.standings("a") == []
    await xp.submit("a", 1)
    assert [await c.rows(xp.board(scope=s)) for s in (None, {"mode": "duel"})] == [
        "a 11, b 4",
        "a 10",
    ]


@case
async def test_inactive_after_can_be_set_lengthened_and_cleared(c):
    xp = await c.client.create("xp", history="30d")
    await xp.submit("a", 2)
    await c.s.advance(days=5)
    await xp.submit("b", 1)
    for after, shown in (("3d", "b 1"), ("9d", "a 2, b 1"), ("1d", "b 1"), (None, "a 2, b 1")):
        await xp.update(inactive_after=after)
        await c.s.settled()
        assert await c.rows(xp.board()) == shown


@scene()
async def test_a_removed_scope_or_window_is_gone_and_starts_empty_when_added_again(s):
    xp = await s.client.create("xp", windows=["all", "daily", "weekly"], scopes=["contry", "mode"])
    await fill(xp, 9, scope={"contry": "ro", "mode": "duel"}, match_id="1")
    await s.advance(days=1)
    (final,) = await events(xp)
    for _ in range(2):
        changed = await xp.update(remove_scopes=["contry"], remove_windows=["all", "daily"])
    assert await events(xp, after=final) == []
    assert (changed.scopes, changed.windows) == (("mode",), ("weekly",))
    assert [each.scope for each in await xp.boards()] == [{}, {"mode": "duel"}]
    assert [each.scope for each in await xp.standings("p1")] == [{}, {"mode": "duel"}]
    await refused(InvalidArgument, "unknown scope key", xp.board(scope={"contry": "ro"}).top())
    await refused(InvalidArgument, "unknown window", xp.board("daily").top())
    await refused(InvalidArgument, "not in scopes", xp.update(remove_scopes=["typo"]))
    await refused(InvalidArgument, "1 to 8 windows", xp.update(remove_windows=["weekly"]))

    async def is_swept():
        return not s.folders()

    await s.until(is_swept)
    await xp.update(windows=["all", "daily"], scopes=["contry"])
    await xp.retract("p1", "1")
    receipt = await xp.submit("p2", 1, scope={"contry": "ro"}, windows=["all", "daily"])
    assert len(receipt.changes) == 4
    counts = [await xp.board(w, scope={"contry": "ro"}).count() for w in ("weekly", "all", "daily")]
    assert (counts, await xp.board().count()) == ([0, 1, 1], 8)
    await s.advance(days=1)
    assert await xp.board("daily", periods_ago=1).count() == 1
    assert (await s.operator.verify())["differences"] == []


@scene(nodes=1, partitions=1)
async def test_a_player_who_keeps_moving_cannot_outrun_a_moderator(s):
    xp = await s.client.create("xp", keep="sum", scopes=["country+level"], follow=["country"])
    since = s.now
    await xp.submit_many([Submit("bot", 5, scope={"level": f"{n % 20}"}) for n in range(100)])
    undoing, moves = asyncio.create_task(xp.rollback(since=since, until=s.now, min_score=5)), 0
    while not undoing.done():
        await xp.submit("bot", 1, scope={"country": f"c{(moves := moves + 1)}", "level": "0"})
    assert moves > 5
    found = [(each.scope, each.score) for each in await xp.standings("bot")]
    assert found == [({}, moves), ({"country": f"c{moves}", "level": "0"}, moves)]


HOLD = {"odd": "hold score > 50"}


@case
async def test_the_first_approved_submit_gives_a_new_player_their_country(c):
    xp = await c.client.create("xp", keep="sum", scopes=["country"], follow=["country"], rules=HOLD)
    await xp.submit("a", 60, scope=RO, match_id="1")
    await xp.submit("a", 70, scope=DE, match_id="2")
    for match_id in "12":
        await xp.approve("a", match_id)
    assert await countries(c, xp) == ["a 130", ""]


@scene()
async def test_an_approved_submit_keeps_a_player_active(s):
    xp = await s.client.create("xp", keep="sum", inactive_after="10d", rules=HOLD)
    await xp.submit("a", 1)
    await s.advance(days=9)
    await xp.submit("a", 99, match_id="m")
    await xp.approve("a", "m")
    await s.advance(days=5)
    async with new_cluster(s) as copy:
        await copy.client.replay(await stream(s.client))
        await copy.settled()
        for client in (s.client, copy.client):
            assert await rows(client.leaderboard("xp").board()) == [("a", 100)]


@scene(nodes=1, partitions=1)
async def test_only_the_entries_that_a_move_takes_along_count_toward_its_limit(s):
    xp = await s.client.create("xp", windows=["last 30d"], scopes=["level", "country"])
    await xp.submit_many([Submit("a", 1, scope={"level": str(n)} | RO) for n in range(170)])
    await xp.update(follow=["country"])
    await xp.submit("a", 5, scope=DE)
    assert await rows(xp.board(scope=DE)) == [("a", 5)]


@scene()
async def test_a_key_is_followed_again_only_along_with_its_scope(s):
    xp = await s.client.create("xp", keep="sum", scopes=["country"], follow=["country"])
    await xp.submit("a", 1, scope=RO)
    await xp.update(remove_scopes=["country"])
    await xp.update(scopes=["country"])
    await refused(Conflict, "was followed before", xp.update(follow=["country"]))
    await xp.update(remove_scopes=["country"])
    await xp.update(scopes=["country"], follow=["country"])
    await xp.submit("a", 2)
    assert await rows(xp.board(scope=RO)) == [("a", 2)]


@scene()
async def test_a_rule_about_outliers_outlives_the_first_window(s):
    xp = await s.client.create("xp", windows=["daily", "all"], rules={"far": "reject outlier > 3"})
    await fill(xp, 300)
    await xp.update(remove_windows=["daily"])
    await asyncio.sleep(10)
    await refused(Rejected, "far", xp.submit("a", 10**9))


@scene()
async def test_a_rule_about_outliers_needs_a_board_that_a_submit_cannot_avoid(s):
    options = {"everyone": False, "rules": {"far": "reject outlier > 3"}, "windows": ["weekly"]}
    for own in ({"scopes": ["country"], "follow": ["country"]}, {"leagues": Leagues(500)}):
        await refused(InvalidArgument, "about outliers", s.client.create("xp", **options, **own))


@scene()
async def test_a_window_that_is_added_again_has_no_disqualifications_after_a_replay(s):
    xp = await s.client.create("xp", windows=["all", "daily"])
    await xp.disqualify("a", window="daily")
    await xp.update(remove_windows=["daily"])
    await xp.update(windows=["daily"])
    await xp.submit("a", 1)
    await save(s)
    async with new_cluster(s) as restored, new_cluster(s) as replayed:
        await restore(restored, place(s))
        await replayed.client.replay(await stream(restored.client))
        assert await rows(replayed.client.leaderboard("xp").board("daily")) == [("a", 1)]
