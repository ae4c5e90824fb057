"""Administrative calls go on at another node, unless their work is in one node's memory."""

import asyncio
from datetime import UTC, datetime, timedelta, timezone

import pytest

import rankband
from rankband_node.moderation.rollback import job
from tests.support.timed_scene import fill, scene

HOUR = timedelta(hours=1)


@scene(nodes=3, partitions=3, replicas=3, archive=False)
async def test_calls_go_round_the_only_known_node_when_it_is_cut_off(s):
    await fill(await s.client.create("a"), 10)
    for other in ("n2", "n3", "etcd"):
        s.cluster.wires.cuts |= {("n1", other), (other, "n1")}
    await asyncio.sleep(15)
    assert await s.cluster.client(["n1"]).leaderboard("a").ban("p1")
    assert len(await s.cluster.client(["n1"]).leaderboard("a").history("p2")) == 1
    batches = s.cluster.client(["n1"]).events(follow=False)
    assert "ban" in [event.kind async for batch in batches for event in batch.events]


@scene(nodes=4, partitions=2, replicas=3, archive=False)
async def test_the_only_known_node_can_be_removed(s):
    await s.operator.drain("n1")
    await s.cluster.client(["n1"]).cluster().remove_node("n1", timeout=10)
    assert len(s.cluster.state().nodes) == 3


def test_a_slow_dry_run_stays_on_one_node_and_ends_when_its_caller_leaves(monkeypatch):
    running, begun, run = set(), [], job.Driver.run

    async def slow_run(driver):
        begun.append(driver)
        running.add(driver)
        try:
            await asyncio.sleep(60)
        finally:
            running.remove(driver)
        return await run(driver)

    @scene(nodes=3, archive=False)
    async def scenario(s):
        await fill(arena := await s.client.create("a"), 10)
        asked = {"since": s.now - HOUR, "until": s.now + HOUR, "dry_run": True}
        assert ((await arena.rollback(**asked)).submits, len(begun)) == (10, 1)
        with pytest.raises(rankband.Unavailable, match="still going on"):
            await arena.rollback(**asked, timeout=5)
        await asyncio.sleep(10)
        assert (len(begun), running) == (2, set())

    monkeypatch.setattr(job.Driver, "run", slow_run)
    scenario()


@scene(nodes=1)
async def test_a_time_past_the_calendar_is_refused_by_name(s):
    arena = await s.client.create("a", windows=["season"])
    last = datetime.max.replace(tzinfo=timezone(-10 * HOUR))
    with pytest.raises(rankband.InvalidArgument, match="until must be in the years"):
        await arena.rollback(since=datetime(2030, 1, 1, tzinfo=UTC), until=last)
    with pytest.raises(rankband.InvalidArgument, match="at must be in the years"):
        await arena.end_season(1, at=last)
