import asyncio
from datetime import timedelta
from unittest import mock

import pytest

import rankband
from rankband import Submit, limits
from tests.support.timed_scene import events, fill, rows, scene


async def exploited(s, players=3, **options):
    """Everyone plays fairly, then forges a score, and then `late` plays fairly."""
    arena = await s.client.create("arena", scopes=["region"], **options)
    await fill(arena, players)
    fair = await rows(arena.board())
    s.jump(minutes=1)
    since = s.now
    regions = [{"region": "eu" if n % 2 else "us"} for n in range(players)]
    await arena.submit_many([Submit(f"p{n}", 1000 + n, scope=r) for n, r in enumerate(regions)])
    s.jump(minutes=1)
    span = {"since": since, "until": s.now}
    await arena.submit("late", -1)
    return arena, span, [*fair, ("late", -1)]


@scene()
async def test_a_dry_run_shows_who_would_move_and_moves_nobody(s):
    arena, span, _ = await exploited(s)
    before = await rows(arena.board())
    dry = await arena.rollback(**span, scope={"region": "eu"}, dry_run=True)
    assert (dry.submits, dry.id) == (1, "")
    assert [(m.player, m.scope, m.rank, m.old_score, m.new_score) for m in dry.moves] == [
        ("p1", {}, 2, 1001, 1),
        ("p1", {"region": "eu"}, 1, 1001, None),
    ]
    assert (await rows(arena.board()), await arena.rollbacks()) == (before, [])


@scene()
async def test_a_rollback_is_narrowed_and_undone(s):
    arena, span, fair = await exploited(s)
    before = await rows(arena.board())
    for narrowing, moved in [
        ({"players": ["p0", "nobody"]}, {"p0"}),
        ({"players": []}, set()),
        ({"scope": {"region": "us"}}, {"p0", "p2"}),
        ({"min_score": 1001, "max_score": 1001}, {"p1"}),
        ({}, {"p0", "p1", "p2"}),
    ]:
        done = await arena.rollback(**span, **narrowing, reason="exploit")
        after = dict(await rows(arena.board()))
        assert (done.state, done.submits) == ("done", len(moved))
        assert after == dict(before) | {p: score for p, score in fair if p in moved}
        assert (await arena.undo_rollback(done.id)).state == "undone"
        assert await rows(arena.board()) == before
    restore, retract, *_ = await arena.history("p0")
    assert (restore.kind, retract.reason, retract.rollback) == ("restore", "exploit", done.id)


@scene()
async def test_a_rollback_names_what_is_wrong_with_it(s):
    arena, span, _ = await exploited(s)
    for wrong, why in [
        ({"until": span["since"]}, "later than"),
        ({"since": s.now - timedelta(days=8)}, "history, which is 7d"),
        ({"scope": {"mode": "duel"}}, "mode"),
        ({"min_score": 9, "max_score": 1}, "above max_score"),
    ]:
        with pytest.raises(rankband.InvalidArgument, match=why):
            await arena.rollback(**span | wrong)
    with pytest.raises(rankband.NotFound, match="no rollback"):
        await arena.undo_rollback("nope")


@scene(nodes=3, replicas=3)
async def test_a_rollback_goes_on_when_all_nodes_lose_power(s):
    arena, span, fair = await exploited(s, players=120)
    rolling = asyncio.ensure_future(arena.rollback(**span))
    await s.until(lambda: has_begun(arena), pause=0.001)
    assert [job.state for job in s.cluster.state().rollbacks.values()] == ["running"]
    for machine in s.cluster.machines:
        machine.lose_power()
    s.cluster.start()
    await arena.submit("meanwhile", -2, timeout=60)
    assert (await rolling).submits == 120
    assert await rows(arena.board()) == [*fair, ("meanwhile", -2)]


async def has_begun(arena):
    return await arena.board().count(min_score=1000) < 120


async def check_amendment(s):
    arena, span, fair = await exploited(s, windows=["daily"])
    forged = await rows(arena.board())
    await s.advance(days=1)
    final, finals = arena.board(periods_ago=1), await events(arena)

    spared = await arena.rollback(**span)
    assert (spared.final_periods, await rows(final)) == (["daily/2030-01-01"], forged)
    await arena.undo_rollback(spared.id)

    amended = await arena.rollback(**span, amend=True)
    assert await rows(final) == fair
    assert (await final.rank("p0")).rank == 3
    assert await rows(arena.board(periods_ago=1, scope={"region": "eu"})) == []
    await arena.undo_rollback(amended.id)
    assert await rows(final) == forged
    assert await events(arena) == finals


@scene()
async def test_an_amendment_writes_a_new_revision_of_the_archive(s):
    await check_amendment(s)
    (manifest,) = s.archive.rglob("*.json")
    assert manifest.name.startswith("manifest-r2.")


@scene(archive=False)
async def test_a_final_period_in_memory_is_amended_too(s):
    await check_amendment(s)


@scene()
async def test_an_amendment_reaches_an_archive_that_waited_for_a_held_submit(s):
    rules, since = {"high": "hold score > 9"}, s.now
    arena = await s.client.create("arena", windows=["daily"], rules=rules)
    await arena.submit_many([Submit("ana", 1), Submit("bo", 10, match_id="m")])
    await s.advance(days=1)
    await arena.approve("bo", "m")
    await s.settled()
    final = arena.board(periods_ago=1)
    assert (await final.period()).archived
    done = await arena.rollback(since=since, until=s.now, min_score=10, amend=True, timeout=30)
    assert await rows(final) == [("ana", 1)]
    await arena.undo_rollback(done.id, timeout=30)
    assert await rows(final) == [("bo", 10), ("ana", 1)]


@scene()
async def test_an_undo_changes_a_final_period_only_with_amend(s):
    arena, span, fair = await exploited(s, windows=["daily"])
    forged = await rows(arena.board())
    done = await arena.rollback(**span)
    await s.advance(days=1)
    final = arena.board(periods_ago=1)
    spared = await arena.undo_rollback(done.id)
    assert (spared.final_periods, await rows(final)) == (["daily/2030-01-01"], fair)
    for _ in range(2):
        amended = await arena.undo_rollback(done.id, amend=True)
        assert (amended.state, amended.submits, await rows(final)) == ("undone", 3, forged)


@scene(partitions=1, compaction_rows=4)
async def test_an_undo_counts_what_it_restored_in_earlier_steps(s):
    arena, since = await s.client.create("arena", keep="sum"), s.now
    await arena.submit_many([Submit(player, 1) for player in "ab" * 9])
    for _ in range(2):
        done = await arena.rollback(since=since, until=since + timedelta(hours=1))
        assert (done.submits, (await arena.undo_rollback(done.id)).submits) == (18, 18)


@scene(partitions=1, compaction_rows=4)
async def test_archived_entries_that_stay_crowd_no_move_out_of_a_dry_run(s):
    arena = await s.client.create("arena", windows=["daily"])
    await fill(arena, 20)
    s.jump(minutes=1)
    since = s.now
    await arena.submit_many([*(Submit(f"p{n}", -1) for n in range(20)), Submit("z", 999)])
    await s.advance(days=1)
    wanted = {"until": s.now, "amend": True, "dry_run": True}
    with mock.patch.object(limits, "LISTED", 8):
        dry = await arena.rollback(since=since, **wanted)
        everyone = await arena.rollback(since=since - timedelta(hours=1), **wanted)
    assert ([move.player for move in dry.moves], len(everyone.moves)) == (["z"], 8)
