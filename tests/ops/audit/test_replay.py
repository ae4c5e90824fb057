"""Replaying events into an empty cluster gives the same boards."""

import asyncio
import contextlib
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from rankband import Conflict, InvalidArgument, NotFound, Rejected, Submit, Unavailable
from tests.ops.audit.streams import WHOLE_LOG, empty_cluster, every_board, stream, through_json
from tests.support.timed_scene import fill, rows, scene

PLAYERS = ["ana", "bo", "cy", "zoë", "a", "an"]
OPTIONS = {
    "best": {"decimals": 2, "order": "low", "windows": ["all", "daily"], "scopes": ["region"]},
    "sum": {"keep": "sum", "windows": ["season"], "rules": {"big": "hold score > 7"}},
    "latest": {"keep": "latest", "windows": ["0 */12 * * *"], "timezone": "Asia/Tokyo"},
}


async def settled_boards(client):
    async with asyncio.timeout(120):
        while (await client.cluster().status())["periods"]:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return await every_board(client)


async def replayed(s, events):
    async with empty_cluster(s) as copy:
        await copy.replay(events)
        return await settled_boards(copy)


class Game:
    """Does things at random, whether or not the cluster lets it."""

    def __init__(self, s, seed):
        self.s, self.pick, self.began = s, random.Random(seed), s.now
        self.made, self.rollbacks = [], []

    async def create(self, name):
        await self.s.client.create(name, subscores=["high"], **OPTIONS[name])

    async def step(self, action):
        s, pick = self.s, self.pick
        name, player, match_id = pick.choice(self.made)
        arena = s.client.leaderboard(name)
        with contextlib.suppress(Conflict, NotFound, Rejected):
            if action in ("retract", "approve", "reject"):
                held = await arena.held() if action != "retract" else []
                await getattr(arena, action)(*next(map(_key, held), (player, match_id)))
            elif action in ("ban", "unban", "remove"):
                await getattr(arena, action)(player)
            elif action == "rollback":
                chosen = {"min_score": pick.randrange(3, 9), "amend": pick.random() < 0.7}
                done = await arena.rollback(since=self.began, until=s.now, **chosen)
                self.rollbacks.append((arena, done.id))
            elif action == "undo" and self.rollbacks:
                arena, id_ = self.rollbacks.pop()
                await arena.undo_rollback(id_)
            elif action == "erase":
                await s.client.erase(player)
            elif action == "season":
                seasons = s.client.leaderboard("sum")
                await seasons.end_season((await seasons.board().period()).id)
            elif action == "grow":
                await arena.update(windows=["weekly"], scopes=["region"])
            elif action == "again":
                await s.client.delete(name)
                await self.create(name)
            elif action == "wait":
                await s.advance(hours=13)

    async def play(self):
        pick = self.pick
        for name in OPTIONS:
            arena = self.s.client.leaderboard(name)
            scoped = (await arena.definition()).scopes
            submits = [
                Submit(
                    player,
                    pick.randrange(-2, 10),
                    match_id=f"m{pick.getrandbits(32)}",
                    at=pick.choice([None, self.s.now.replace(second=0, microsecond=0)]),
                    scope={"region": pick.choice(["eu", "us"])} if scoped else None,
                    subscores=[pick.randrange(2)],
                    data=pick.choice([None, b"\x00", b"ghost\x01"]),
                )
                for player in pick.choices(PLAYERS, k=3)
            ]
            await arena.submit_many(submits)
            self.made += [(name, submit.player, submit.match_id) for submit in submits]


def _key(event):
    return event.player, event.match_id


@pytest.mark.parametrize("seed", range(3))
def test_random_games_replay_to_the_same_boards(seed):
    @scene(seed=seed, **WHOLE_LOG)
    async def run(s):
        game = Game(s, seed)
        for name in OPTIONS:
            await game.create(name)
        actions = "retract retract approve reject ban ban unban remove rollback rollback undo"
        actions = [*actions.split(), "season", "season", "grow", "again", "wait", "wait"]
        for action in [*game.pick.sample(actions, len(actions)), "erase"]:
            await game.play()
            await game.step(action)
        while held := await s.client.leaderboard("sum").held():
            await s.client.leaderboard("sum").approve(*_key(held[0]))
        await s.advance(minutes=6)
        boards = await settled_boards(s.client)
        assert sum(len(entries) for key, entries in boards.items() if key[-1] == "entries") > 15
        assert await replayed(s, through_json(await stream(s.client))) == boards

    run()


@scene(**WHOLE_LOG)
async def test_amendments_and_erasures_reach_archived_periods(s):
    arena, began = await s.client.create("a", windows=["daily"]), s.now
    await fill(arena, 4, data=b"first")
    await arena.submit_many([Submit("p1", 90), Submit("cheat", 99)])
    await s.advance(days=1)
    yesterday = arena.board(periods_ago=1)
    assert (await yesterday.period()).archived
    await arena.rollback(since=began, until=s.now, min_score=90, amend=True)
    await s.client.erase("p2")
    assert await rows(yesterday) == [("p3", 3), ("p1", 1), ("p0", 0)]
    events, boards = await stream(s.client), await settled_boards(s.client)
    assert await replayed(s, events) == boards
    for lost in (lambda e: e.kind == "erase", lambda e: e.kind == "entry" and e.score is None):
        assert await replayed(s, [event for event in events if not lost(event)]) != boards


@scene(**WHOLE_LOG)
async def test_a_copy_keeps_bans_and_goes_on_from_its_entries(s):
    arena = await s.client.create("a", keep="sum", windows=["all", "daily"])
    await fill(arena, 3)
    await s.advance(days=1)
    await arena.ban("p1", reason="aimbot")
    async with empty_cluster(s) as client:
        assert await client.replay(s.client.events(follow=False)) == ["a"]
        copy = client.leaderboard("a")
        assert await rows(copy.board("daily", periods_ago=1)) == [("p2", 2), ("p1", 1), ("p0", 0)]
        with pytest.raises(Rejected, match="banned"):
            await copy.submit("p1", 5)
        await copy.unban("p1")
        await copy.submit("p2", 10, match_id="new")
        assert await rows(copy.board()) == [("p2", 12), ("p0", 0)]
        await copy.retract("p2", "new")
        assert await rows(copy.board()) == [("p2", 2), ("p0", 0)]
        boards = await settled_boards(client)
        assert await replayed(s, await stream(client)) == boards


@scene(**WHOLE_LOG)
async def test_a_replay_that_stopped_can_be_run_again_and_repeats_do_no_harm(s):
    await fill(await s.client.create("a"), 9)
    await s.client.delete("a")
    arena = await s.client.create("a", keep="sum", decimals=1)
    for _ in range(2):
        await fill(arena, 4)
    await arena.remove("p2")
    events = await stream(s.client)

    def cut_short():
        yield from events
        raise Unavailable("the file is gone")

    async with empty_cluster(s) as copy:
        with pytest.raises(Unavailable):
            await copy.replay(cut_short())
        assert "until its replay has been run" in str(await copy.cluster().status())
        await copy.replay([*events[:-3], *events[5:]])
        assert await every_board(copy) == await every_board(s.client)


@scene(**WHOLE_LOG)
async def test_replay_refuses_what_would_give_other_boards(s):
    await fill(await s.client.create("a"), 3, at=s.now - timedelta(seconds=1))
    events, before = await stream(s.client), await every_board(s.client)
    define, entry = (next(e for e in events if e.kind == kind) for kind in ("define", "entry"))
    with pytest.raises(Conflict, match="'a' exists; replay needs its name free"):
        await s.client.replay(events)
    assert await every_board(s.client) == before
    async with empty_cluster(s) as copy:
        for wrong, error in [
            ([entry], "needs the stream from its start"),
            ([define, replace(entry, kind="gap")], "have a gap"),
            ([define, replace(entry, at=None)], "both or neither of score and at"),
            ([define, replace(entry, scope={"mode": "duel"})], "unknown scope key"),
            ([replace(define, definition={"name": "a"})], "malformed definition"),
            ([entry.to_json()], "takes Event objects"),
        ]:
            with pytest.raises(InvalidArgument, match=error):
                await copy.replay(wrong)
