"""Counting who calls, the bounds on that, slow calls and rates."""

import asyncio
import contextlib
import logging

import pytest

import rankband
from rankband import Submit, limits
from rankband_coordinator.metadata.records import Token
from rankband_node.auth.caller import ANONYMOUS, Caller
from rankband_node.auth.rates import OverRate, Rates
from rankband_node.rpc.demand import Demand, Kind
from rankband_node.rpc.usage import SLOT_US, Sums, Usage, rates_of
from tests.support.timed_scene import fill, scene


class Clock:
    us = 10 * SLOT_US

    def __call__(self):
        return self.us


def read(name, rows=1):
    return Demand(Kind.READ, name, rows)


@scene(nodes=3, partitions=3)
async def test_an_idle_board_shows_no_load_although_it_shares_a_band(s):
    game = s.cluster.client(caller=ANONYMOUS)
    hot, idle = await game.create("hot"), await game.create("idle")
    await fill(idle, 5)
    await fill(hot, 5, match_id="first")
    await asyncio.sleep(70)
    for _ in range(20):
        await hot.board().top(100)
        await hot.submit_many(Submit(f"p{n}", 0) for n in range(10))  # None improves a score.
    with pytest.raises(rankband.NotFound):
        await hot.retract("p1", "absent")
    await asyncio.sleep(5)
    found = await s.operator.usage(seconds=60)
    (group,) = [each for each in found["groups"] if each["name"]]
    totals = {
        key: round(group[key] * found["seconds"]) for key in ("submits", "reads", "rows", "errors")
    }
    assert (group["name"], totals) == (
        "hot",
        {"submits": 200, "reads": 20, "rows": 2200, "errors": 1},
    )
    assert round(sum(point["submits"] for point in found["series"]) * 5) == 200
    assert (await s.operator.usage(leaderboard="idle", seconds=60))["groups"] == []
    s.cluster.machines[2].kill()
    assert (await s.operator.usage("token"))["silent"] == ["n3"]


@scene(nodes=3, partitions=3, replicas=3)
async def test_submits_that_fail_in_an_outage_are_errors(s):
    arena = await s.cluster.client(caller=ANONYMOUS).create("arena")
    await fill(arena, 9)
    for machine in s.cluster.machines[1:]:
        machine.kill()
    await asyncio.sleep(15)
    await arena.submit_many((Submit(f"p{n}", 99) for n in range(9)), timeout=3)
    (group,) = (await s.operator.usage(leaderboard="arena", seconds=10))["groups"]
    assert (group["submits"], group["errors"] > 0.9 * group["calls"]) == (0, True)


def test_latency_is_a_mean_and_a_bound():
    usage = Usage(Clock(), 0)
    for seconds in [0.002] * 98 + [0.04, 3]:
        usage.record("game", read("arena"), seconds, "ok")
    usage.record("game", Demand(Kind.OTHER, "arena", 1), 60, "ok")
    usage.record("game", read("arena"), 0.001, "limited")
    found = rates_of(usage.totals()["arena"], 2)
    assert (found["calls"], found["errors"], found["p99_ms"]) == (51, 0.5, 50)
    assert found["mean_ms"] == pytest.approx(32.36)


def test_memory_and_series_are_bounded_and_a_heavy_latecomer_is_named():
    usage, before = Usage(clock := Clock(), 0), {}
    for slot in range(150):
        clock.us += SLOT_US
        for number in range(700 if slot < 3 else 60):
            usage.record("game", read(f"board-{number}"), 0.001, "ok")
        usage.record("bot", read("late", 5_000), 0.001, "ok")
        totals = usage.totals()
        assert len(totals) <= limits.METRIC_LEADERBOARDS + 1
        assert all(totals[n].calls[1] >= c.calls[1] for n, c in before.items() if n in totals)
        assert all(len(pairs) <= limits.USAGE_PAIRS + 1 for _, pairs in usage.slots_from(0))
        before = totals
    assert "late" in totals
    assert len(slots := usage.slots_from(0)) <= limits.USAGE_SECONDS // 5 + 1
    assert set(Sums.of(slots, True, "late").groups) == {"bot"}


def test_slow_calls_are_logged_once_a_second(caplog):
    usage = Usage(clock := Clock(), 0.5)
    with caplog.at_level(logging.INFO):
        for seconds in (0.4, 0.8, 0.9, 0.9):
            usage.record("game\n", read("arena", 2_000), seconds, "ok")
        clock.us += SLOT_US
        usage.record("game", Demand(Kind.SUBMIT, "arena", 1), 0.5, "unavailable")
    assert caplog.messages == [
        "slow call: a read of 2,000 rows on 'arena' by token 'game\\n' took 800 ms (ok)",
        "slow call: a submit of 1 row on 'arena' by token 'game' took 500 ms (unavailable); "
        "2 more since the last line",
    ]


def test_a_rate_lets_any_batch_through_and_then_holds_the_token_back():
    rates, token = Rates(), Token(1, "game", "submit", (), "", 0, rate=100)
    rates.charge(token, 500, now=0)
    with pytest.raises(OverRate, match="'game' is over its rate of 100 rows a second"):
        rates.charge(token, 1, now=3.9)
    admitted = 0
    for tick in range(4_000, 14_000):
        with contextlib.suppress(OverRate):
            rates.charge(token, 1, tick / 1000)
            admitted += 1
    assert admitted == pytest.approx(1_000, abs=2)


@scene(nodes=2, partitions=4)
async def test_a_read_of_several_seconds_worth_ends_and_a_busy_reader_keeps_the_rate(s):
    await fill(arena := await s.client.create("arena"), 200)
    await s.operator.create_token("web", "read", rate=50)
    (token,) = s.cluster.state().tokens.values()
    web = s.cluster.client(caller=Caller(token.name, token.role, token_id=token.id))
    board, players = web.leaderboard("arena").board(), [f"p{n}" for n in range(200)]
    for _ in range(3):
        await arena.submit("p0", 1)
        assert len(await board.friends(players)) == 200
        await asyncio.sleep(5)
    began = s.now
    for _ in range(30):
        await board.top(100)
    assert 25 < (s.now - began).total_seconds() < 65  # Either node may answer.
