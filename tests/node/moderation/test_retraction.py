"""Retract, ban and unban give the boards that there would be without those submits."""

import asyncio
import random
from datetime import timedelta

import pytest

import rankband
from rankband import Submit
from tests.support.model import Model, ranked
from tests.support.timed_scene import rows, scene


async def forged(s, **options):
    arena = await s.client.create("arena", **options)
    await arena.submit("x", 50, match_id="fair", data=b"fair")
    fair = await arena.board().rank("x", with_data=True)
    await arena.submit("x", 9999, match_id="forged", data=b"forged")
    await arena.submit("a", 100)
    return arena, fair


async def check_retraction(arena, fair):
    assert [await arena.retract("x", match_id="forged") for _ in range(2)] == [True, False]
    a, x = await arena.board().top(9, with_data=True)
    assert (a.player, x.player, x.score, x.at, x.data) == ("a", "x", 50, fair.at, b"fair")
    assert (await arena.submit("x", 9999, match_id="forged")).status == "duplicate"


@scene()
async def test_the_previous_best_comes_back_with_its_time(s):
    await check_retraction(*await forged(s))


@scene()
async def test_the_previous_best_comes_back_across_a_boundary(s):
    arena, fair = await forged(s)
    await arena.board().split(at_score=100)
    await check_retraction(arena, fair)


@scene()
async def test_a_best_that_history_has_forgotten_comes_back_too(s):
    arena = await s.client.create("arena", history="1h")
    await arena.submit("x", 50, match_id="old")
    await asyncio.sleep(2)
    s.jump(hours=5)
    await s.until(lambda: is_forgotten(arena, "x"))
    await arena.submit("x", 9999, match_id="forged")
    await arena.retract("x", "forged")
    assert await rows(arena.board()) == [("x", 50)]
    with pytest.raises(rankband.NotFound, match="reaches back 1h"):
        await arena.retract("x", "old")


async def is_forgotten(arena, player):
    return not await arena.history(player)


@scene()
async def test_a_ban_hides_her_from_every_open_board(s):
    arena = await s.client.create("arena", windows=["all", "daily"], scopes=["region"])
    eu = {"region": "eu"}
    await arena.submit_many([Submit("x", 50, scope=eu), Submit("a", 100, scope=eu)])
    boards = [arena.board(w, scope=scope) for w in ("all", "daily") for scope in (None, eu)]
    before = [ranked(await board.top(9)) for board in boards]

    assert [await arena.ban("x") for _ in range(2)] == [True, False]
    for board in boards:
        friends = await board.friends(["x", "a"])
        assert ([e.player for e in friends], (await board.rank("a")).total) == (["a"], 1)
    with pytest.raises(rankband.Rejected, match="banned"):
        await arena.submit("x", 60)

    assert [await arena.unban("x") for _ in range(2)] == [True, False]
    assert [ranked(await board.top(9)) for board in boards] == before


@scene()
async def test_a_removal_says_that_it_dropped_what_a_ban_hides(s):
    arena, _ = await forged(s)
    await arena.ban("x")
    assert [await arena.remove("x") for _ in range(2)] == [True, False]
    await arena.unban("x")
    assert await rows(arena.board()) == [("a", 100)]


@scene()
async def test_moderation_leaves_a_final_period_alone(s):
    arena = await s.client.create("arena", windows=["daily"])
    await arena.submit("x", 1, match_id="first")
    await s.advance(days=1)
    await arena.submit("x", 2)
    await arena.ban("x")
    await s.advance(days=1)
    await arena.unban("x")
    await arena.retract("x", "first")
    assert await rows(arena.board(periods_ago=2)) == [("x", 1)]
    assert await rows(arena.board(periods_ago=1)) == []


@scene()
async def test_a_retraction_that_would_overflow_changes_nothing(s):
    arena = await s.client.create("arena", keep="sum", windows=["daily"])
    for match_id, score in enumerate((-5, 2**63 - 1, 5)):
        await arena.submit("x", score, match_id=str(match_id))
    for _ in ("open", "final"):
        with pytest.raises(rankband.InvalidArgument, match="overflow"):
            await arena.retract("x", "0")
        await s.advance(days=1)
    assert {event.status for event in await arena.history("x")} == {"applied"}


@scene()
async def test_history_says_who_did_what_and_why(s):
    arena, _ = await forged(s)
    await arena.submit("x", 10, match_id="poor")
    await arena.retract("x", "forged", reason="speed hack")
    await arena.ban("x", reason="again")
    events = await arena.history("x")
    assert [(e.kind, e.match_id, e.status, e.improved, e.reason) for e in events] == [
        ("ban", None, None, None, "again"),
        ("retract", "forged", None, None, "speed hack"),
        ("submit", "poor", "applied", False, None),
        ("submit", "forged", "retracted", True, None),
        ("submit", "fair", "applied", True, None),
    ]
    assert events[0].by
    older = await arena.history("x", before=events[1].id, size=2)
    assert older == events[2:4]


class Moderated:
    """Keeps every submit with its state, and makes a new model of those that count."""

    def __init__(self, options):
        self.options, self.submits, self.states, self.banned = options, [], {}, set()

    def having(self, state):
        return [s for s in self.submits if self.states[s.match_id] == state]

    def board(self, scope):
        model = Model(**self.options)
        for submit in self.having("applied"):
            if submit.player not in self.banned:
                model.submit(submit)
        return model.board(scope)


async def moderate_at_random(s, keep):
    chance = random.Random(keep)
    options = {"keep": keep, "subscores": ["low"], "scopes": ["region"]}
    arena = await s.client.create(keep, rules={"odd": "hold score > 2"}, **options)
    model, began, rollbacks = Moderated(options), s.now, []
    for step in range(150):
        player, dice = f"p{chance.randrange(4)}", chance.random()
        if dice < 0.55:
            submit = Submit(
                player,
                chance.randint(-3, 3),
                match_id=f"m{step}",
                at=began - timedelta(seconds=chance.randrange(5)),
                subscores=[chance.randint(-1, 1)],
                scope=chance.choice([None, {"region": "eu"}]),
                data=chance.choice([b"", b"d%d" % step]),
            )
            (receipt,) = await arena.submit_many([submit])
            assert (receipt.status == "rejected") == (player in model.banned)
            model.submits.append(submit)
            model.states[submit.match_id] = receipt.status
        elif dice < 0.65 and (applied := model.having("applied")):
            chosen = chance.choice(applied)
            await arena.retract(chosen.player, chosen.match_id)
            model.states[chosen.match_id] = "retracted"
        elif dice < 0.75 and (held := model.having("held")):
            chosen = chance.choice(held)
            await arena.approve(chosen.player, chosen.match_id)
            model.states[chosen.match_id] = "applied"
        elif dice < 0.8:
            await arena.ban(player)
            model.banned.add(player)
        elif dice < 0.9:
            await arena.unban(player)
            model.banned.discard(player)
        elif dice < 0.92:
            await arena.remove(player)
            model.submits = [each for each in model.submits if each.player != player]
        elif dice < 0.96:
            score, hour = chance.randint(-3, 3), timedelta(hours=1)
            span = {"since": began - hour, "until": began + hour}
            done = await arena.rollback(**span, min_score=score, max_score=score)
            rollbacks.append(done.id)
            model.states |= {
                e.match_id: done.id for e in model.having("applied") if e.score == score
            }
        elif rollbacks:
            await arena.undo_rollback(id_ := rollbacks.pop(chance.randrange(len(rollbacks))))
            model.states |= {each.match_id: "applied" for each in model.having(id_)}
        for scope in (None, {"region": "eu"}):
            found = ranked(await arena.board(scope=scope).top(9, with_data=True))
            assert found == model.board(scope), (keep, step)


@scene()
async def test_random_moderation_matches_a_model(s):
    for keep in ("best", "latest", "sum"):
        await moderate_at_random(s, keep)
