"""Rules, and the submits that they hold."""

import asyncio

import pytest

import rankband
from rankband import Submit
from tests.support.timed_scene import events, fill, rows, scene


async def verdict(leaderboard, player, score, **options):
    (receipt,) = await leaderboard.submit_many([Submit(player, score, **options)])
    return receipt.status, receipt.rule


APPLIED = "applied", None


@scene()
async def test_bounds_reject_or_hold_and_name_themselves(s):
    rules = {"odd": "hold score > 100", "forged": "reject score > 1000", "low": "reject score < 0"}
    arena = await s.client.create("arena", rules=rules)
    receipts = await arena.submit_many([Submit(f"p{n}", n) for n in (-1, 0, 100, 101, 1001)])
    assert [(r.status, r.rule) for r in receipts] == [
        ("rejected", "low"),
        APPLIED,
        APPLIED,
        ("held", "odd"),
        ("rejected", "forged"),
    ]
    with pytest.raises(rankband.Rejected, match="forged") as caught:
        await arena.submit("x", 5000)
    assert caught.value.rule == "forged"
    assert await rows(arena.board()) == [("p100", 100), ("p0", 0)]


@scene()
async def test_a_jump_is_a_gain_over_her_own_entry(s):
    for name, options, scores in [
        ("high", {}, (1000, 1010, 0, 1021)),
        ("low", {"order": "low"}, (1000, 990, 5000, 979)),
        ("sum", {"keep": "sum"}, (10, 10, -500, 11)),
    ]:
        arena = await s.client.create(name, rules={"leap": "hold jump > 10"}, **options)
        verdicts = [await verdict(arena, "ana", score) for score in scores]
        assert verdicts == [APPLIED, APPLIED, APPLIED, ("held", "leap")], name


@scene()
async def test_a_new_day_is_no_way_around_the_largest_jump(s):
    rules = {"leap": "reject jump > 10"}
    arena = await s.client.create("arena", windows=["daily", "all"], rules=rules)
    await arena.submit("ana", 100)
    await s.advance(days=1)
    assert await verdict(arena, "ana", 111) == ("rejected", "leap")
    assert await verdict(arena, "ana", 1) == APPLIED
    assert await verdict(arena, "ana", 105) == APPLIED


@scene(nodes=3, replicas=3)
async def test_a_rate_is_for_each_player_and_survives_failover(s):
    arena = await s.client.create("arena", rules={"spam": "reject rate > 2/1m"})
    assert [await verdict(arena, "ana", 1, match_id=m) for m in "aab"] == [
        APPLIED,
        ("duplicate", None),
        APPLIED,
    ]
    for machine in s.cluster.machines:
        await machine.stop()
        machine.start()
        await s.cluster.healthy()
    assert await verdict(arena, "ana", 1) == ("rejected", "spam")
    assert await verdict(arena, "bo", 1) == APPLIED
    s.jump(minutes=1)
    assert await verdict(arena, "ana", 1) == APPLIED


@scene()
async def test_an_outlier_is_judged_by_the_live_board(s):
    arena = await s.client.create("arena", rules={"freak": "hold outlier > 2"})
    assert await verdict(arena, "first", 150) == APPLIED  # Too few entries to tell.
    await fill(arena, 200)
    await asyncio.sleep(6)
    assert await verdict(arena, "good", 350) == APPLIED
    assert await verdict(arena, "freak", 450) == ("held", "freak")


@scene()
async def test_rules_can_be_changed_and_bad_ones_are_named(s):
    arena = await s.client.create("arena", decimals=1)
    await arena.update(rules={"cap": "reject score > 9.5"})
    assert await verdict(arena, "ana", "9.6") == ("rejected", "cap")
    for text in ("drop score > 1", "hold rate > 5", "hold score > 0.25", "hold outlier > x", 7):
        with pytest.raises(rankband.InvalidArgument, match="rule"):
            await arena.update(rules={"bad": text})
    await arena.update(rules={})
    assert await verdict(arena, "ana", "9.6") == APPLIED


HOLD = {"odd": "hold score > 100"}


@scene(nodes=3, replicas=3)
async def test_an_approved_submit_counts_with_its_original_time(s):
    arena = await s.client.create("arena", rules=HOLD)
    await arena.submit("ana", 500, match_id="m", data=b"replay")
    await arena.update(rules={})
    await arena.submit("bo", 500)
    s.cluster.machines[0].wipe()
    assert await verdict(arena, "ana", 500, match_id="m") == ("held", "odd")
    (held,) = await arena.held()
    assert (held.player, held.match_id, held.score, held.rule) == ("ana", "m", 500, "odd")
    assert await rows(arena.board()) == [("bo", 500)]

    assert [await arena.approve("ana", "m") for _ in range(2)] == [True, False]
    first, _ = await arena.board().top(2, with_data=True)
    assert (first.player, first.at, first.data) == ("ana", held.at, b"replay")
    assert await arena.held() == []
    with pytest.raises(rankband.Conflict, match="already approved"):
        await arena.reject("ana", "m")


@scene()
async def test_a_rejected_submit_never_counts(s):
    arena = await s.client.create("arena", rules=HOLD)
    await arena.submit("ana", 500, match_id="m")
    await arena.submit("ana", 5, match_id="fair")
    assert [await arena.reject("ana", "m") for _ in range(2)] == [True, False]
    assert await verdict(arena, "ana", 500, match_id="m") == ("rejected", "odd")
    for match_id, why in (("m", "already rejected"), ("fair", "never held")):
        with pytest.raises(rankband.Conflict, match=why):
            await arena.approve("ana", match_id)
    assert await rows(arena.board()) == [("ana", 5)]


@scene()
async def test_held_submits_are_listed_in_pages(s):
    arena = await s.client.create("arena", rules=HOLD)
    await arena.submit_many([Submit(f"p{n}", 200 + n) for n in range(11)])
    seen, after = [], None
    while page := await arena.held(after=after, size=3):
        seen, after = seen + [event.player for event in page], page[-1].id
    assert sorted(seen) == sorted(f"p{n}" for n in range(11))


@scene()
async def test_a_held_submit_keeps_only_its_own_period_from_being_final(s):
    arena = await s.client.create("arena", windows=["daily"], rules=HOLD, history="1d")
    await arena.submit("ana", 500, match_id="m")
    await arena.submit("bo", 50)
    await s.advance(days=1)
    await arena.submit("cy", 7)
    await s.advance(days=3)
    (blocked,) = (await s.operator.status())["blocked"]
    assert "2030-01-01 of 'arena' is not final: it has held submits" in blocked
    first = arena.board(period="2030-01-01")
    assert not (await first.period()).final
    before = await events(arena)
    assert len(before) == 3

    await arena.approve("ana", "m")
    await s.settled()
    assert (await s.operator.status())["blocked"] == []
    assert (await first.period()).archived
    assert await rows(first) == [("ana", 500), ("bo", 50)]
    assert len(await events(arena, after=before[-1])) == 1
