"""Trouble in plain words."""

import asyncio
import re
from datetime import datetime
from typing import get_args

from rankband_coordinator.health.advice import ADVICE
from rankband_coordinator.report import ProblemKind
from tests.support.timed_scene import fill, scene


def test_every_problem_that_a_node_reports_has_advice():
    assert set(get_args(ProblemKind)) <= set(ADVICE)


@scene(nodes=3, partitions=3, replicas=3)
async def test_one_node_down_and_refused_submits_do_not_look_alike(s):
    async def seen():
        await asyncio.sleep(10)
        status = await s.operator.status()
        listed = [problem for each in status["advice"] for problem in each["problems"]]
        assert sorted(listed) == sorted(status["problems"])
        return status["condition"], status["summary"], {a["level"] for a in status["advice"]}

    assert await seen() == ("healthy", "Everything works.", set())
    s.cluster.machines[2].kill()
    condition, summary, levels = await seen()
    assert (condition, "are being served" in summary, levels) == ("at risk", True, {"risk"})
    await fill(await s.client.create("arena"), 9)
    s.cluster.machines[1].kill()
    assert await seen() == (
        "outage",
        "Submits are being refused for all players.",
        {"risk", "outage"},
    )
    assert all(a["works"].endswith("No submit.") for a in (await s.operator.status())["advice"])


@scene()
async def test_the_log_names_a_moment_before_each_deletion(s):
    arena = await s.client.create("arena", windows=["all", "daily"])
    await arena.update(remove_windows=["daily"])
    await s.client.delete("arena")
    (_, removed), (at, deleted) = (await s.operator.log())[-2:]
    assert removed.startswith("removed the boards of 'daily' from 'arena', just after 2030-01-01T")
    moment = re.fullmatch(r"deleted leaderboard 'arena', just after (.*) \(by \w+\)", deleted)[1]
    await asyncio.sleep(1)
    batches = [batch async for batch in s.client.events(follow=False)]
    times = [event.time for batch in batches for event in batch.events if event.kind == "delete"]
    assert datetime.fromisoformat(moment) < min(at, *times) < s.now


@scene(nodes=2, partitions=2)
async def test_a_node_is_draining_until_it_is_empty_and_the_log_names_who_asked(s):
    await fill(await s.client.create("arena"), 9)
    node = s.cluster.state().bands[0].nodes[0]
    draining, states, moves = asyncio.create_task(s.operator.drain(node)), [], set()
    while states[-1:] != ["drained"]:
        status = await s.operator.status()
        (own,) = [each for each in status["nodes"] if each["id"] == node]
        assert own["drained"] == (own["state"] == "drained")
        assert not (own["drained"] and (own["bands"] or own["partitions"]))
        states.append(own["state"])
        moves |= {step["moves"] for step in status["steps"]}
        await asyncio.sleep(0.1)
    await draining
    assert "draining" in states
    assert "9 entries (0.0 MiB) of 'arena'" in moves
    assert any("drains" in line and "(by " in line for _, line in await s.operator.log())
