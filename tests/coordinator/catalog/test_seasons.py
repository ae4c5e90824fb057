"""Ending seasons, and the events of final periods."""

import asyncio
import random
from collections import Counter
from datetime import timedelta

import pytest

from rankband import Conflict, InvalidArgument, NotFound, Submit
from tests.simulation.faults import Faults, LogTap
from tests.support.timed_scene import DAY, events, rows, scene


@scene()
async def test_a_submit_stays_in_the_season_in_which_it_was_accepted(s):
    arena = await s.client.create("a", windows=["season"])
    await arena.submit("ana", 1, at=s.now + timedelta(minutes=4))
    with pytest.raises(NotFound, match="no period before 1"):
        await arena.board(periods_ago=1).top()
    ended = await arena.end_season(1)
    assert await arena.end_season("1") == ended
    await arena.submit("bo", 2)
    await arena.submit("cy", 3, at=ended.end - timedelta(seconds=1))
    assert await rows(arena.board(periods_ago=1)) == [("cy", 3), ("ana", 1)]
    assert (await rows(arena.board()), (await arena.board().period()).id) == ([("bo", 2)], "2")


@scene(nodes=3, partitions=3)
async def test_after_a_season_has_ended_no_slow_clock_puts_a_submit_in_it(s):
    arena = await s.client.create("a", windows=["season"])
    other = s.cluster.client(["n3"]).leaderboard("a")
    await other.submit("early", 1)
    s.cluster.machines[0].skew_seconds += 100
    await arena.end_season(1)
    await other.submit_many([Submit(f"p{n}", n) for n in range(20)])
    assert (await other.board().count(), await other.board(period=1).count()) == (20, 1)


@scene()
async def test_an_end_that_is_set_for_later_can_be_moved(s):
    arena = await s.client.create("a", windows=["season"])
    await arena.end_season(1, at=s.now + DAY)
    end = s.now + 2 * DAY
    assert (await arena.end_season(1, at=end)).end == end
    with pytest.raises(Conflict, match="season 2 does not start until"):
        await arena.end_season(2)
    with pytest.raises(NotFound, match="no period '3'"):
        await arena.end_season(3)
    with pytest.raises(InvalidArgument, match="now or at a later time"):
        await arena.end_season(1, at=s.now - DAY)
    await s.advance(hours=47, minutes=58)
    with pytest.raises(Conflict, match="too late to put off"):
        await arena.end_season(1, at=end + DAY)
    await arena.submit("ana", 1)
    s.jump(minutes=3)
    assert await rows(arena.board(periods_ago=1)) == [("ana", 1)]


@pytest.mark.parametrize("down", [False, True])
def test_a_season_and_a_day_end_together_and_a_day_passes(down):
    async def scenario(s):
        arena = await s.client.create("a", windows=["season", "daily"])
        await arena.submit("ana", 1)
        await arena.end_season(1, at=(await arena.board("daily").period()).end)
        for machine in s.cluster.machines if down else ():
            machine.lose_power()
        for _ in range(37):
            s.jump(hours=1)
            await asyncio.sleep(1)
        s.cluster.start()
        await s.cluster.healthy()
        await s.settled()
        assert s.folders() == ["daily/2030-01-01", "daily/2030-01-02", "season/1"]
        assert await events(arena) == ["1/season/1", "1/daily/2030-01-01", "1/daily/2030-01-02"]
        assert await events(arena, after="1/season/1") == (await events(arena))[1:]

    scene()(scenario)()


@scene(nodes=3, replicas=3)
async def test_a_follower_gets_each_event_once_through_the_loss_of_its_node(s):
    arena = await s.client.create("a", windows=["0 */6 * * *"], retain="1h")
    finals = arena.finals(after="1/0 */6 * * */2030-01-01T06:00")
    for machine, period in zip(s.cluster.machines, ["01T12", "01T18", "02T00"], strict=True):
        waiting = asyncio.ensure_future(anext(finals))
        await asyncio.sleep(5)
        machine.kill()
        s.jump(hours=6, minutes=6)
        assert (await waiting).period.id == f"2030-01-{period}:00"
        machine.start()
        await s.cluster.healthy()
    with pytest.raises(InvalidArgument, match="not the id of an event"):
        await events(arena, after="2/daily/2030-01-01")
    await s.client.delete("a")
    with pytest.raises(NotFound):
        await anext(finals)


@scene(nodes=2)
async def test_status_says_what_keeps_a_period_from_being_final(s):
    arena = await s.client.create("a", windows=["daily"])
    s.cluster.machines[1].kill()
    s.jump(days=1)
    await asyncio.sleep(10)
    assert "2030-01-01 of 'a' is final once" in (await s.operator.status())["periods"][0]
    assert await events(arena) == []


@pytest.mark.parametrize("seed", range(12))
def test_seasons_end_under_faults_and_hold_every_acknowledged_submit_once(seed):
    async def scenario(s):
        s.cluster.wires.watch = LogTap()
        pick, sent = random.Random(seed), Counter()
        arena = await s.client.create("arena", keep="sum", windows=["season"], grace="1s")
        playing, at_the_event = True, {}

        async def play(number):
            own = s.cluster.client().leaderboard("arena")
            while playing:
                player, score = f"p{pick.randrange(9)}", pick.randint(1, 1000)
                submit = Submit(player, score, match_id=f"{number}-{sent.total()}-{player}")
                sent[player] += score
                while (await own.submit_many([submit]))[0].status == "unknown":
                    pass
                await asyncio.sleep(pick.uniform(0, 0.5))

        async def end_seasons():
            for season in range(1, 5):
                await asyncio.sleep(pick.uniform(0, 4))
                await arena.end_season(season, timeout=300)

        async def pay_rewards():
            own = s.cluster.client().leaderboard("arena")
            async for event in own.finals(timeout=300):
                page = await own.board(period=event.period.id).top(99, timeout=300)
                at_the_event[event.period.id] = page.exact and [(e.player, e.score) for e in page]
                if len(at_the_event) == 4:
                    return

        async with asyncio.timeout(400), asyncio.TaskGroup() as tasks:
            for job in (play(1), play(2)):
                tasks.create_task(job)
            await asyncio.gather(Faults(s.cluster, pick).run(6), end_seasons(), pay_rewards())
            playing = False
        await s.cluster.healthy(120)
        await s.settled()
        seasons = {str(n): await rows(arena.board(period=n)) for n in range(1, 6)}
        assert sum(map(Counter, map(dict, seasons.values())), Counter()) == sent
        assert all(seen in (False, seasons[id_]) for id_, seen in at_the_event.items())
        assert s.folders() == [f"season/{n}" for n in range(1, 5)]

    scene(nodes=3, replicas=3, seed=seed, head_keys=16, segment_bytes=1000)(scenario)()
