"""Real processes, the real command and real etcd: from three nodes to five and back, under load."""

import asyncio
import functools
import json
import random

from rankband import Submit, aio
from rankband_ops.local.cluster import LocalCluster
from tests.chaos.logs import committed_logs
from tests.ops.cli.running import Command, wait_until
from tests.support.checker import Truth
from tests.support.workload import GameServer

PLAYERS = 20_000


async def until_even_and_quiet(operator):
    """The planner has nothing to do, and has had nothing running, three times in a row."""
    quiet = 0
    async with asyncio.timeout(120):
        while quiet < 3:
            await asyncio.sleep(0.5)
            idle = not (await operator.status())["steps"] and not await operator.rebalance(
                dry_run=True
            )
            quiet = quiet + 1 if idle else 0
    nodes = (await operator.init())["nodes"]
    entries = [node["entries"] for node in nodes]
    assert max(entries) <= 1.25 * sum(entries) / len(entries)
    return nodes


async def play_a_season(client):
    """All start tied at zero, and a heavy tail of them then climbs."""
    season, pick = await client.create("season", keep="sum"), random.Random(0)
    await season.submit_many(Submit(f"p{number}", 0) for number in range(PLAYERS))
    yield
    climbers = pick.sample(range(PLAYERS), PLAYERS // 3)
    await season.submit_many(Submit(f"p{n}", int(pick.paretovariate(1.2))) for n in climbers)
    yield


async def grow_and_shrink(cluster):
    command = Command(RANKBAND_ADDRESS=cluster.addresses[0])
    rankband = functools.partial(asyncio.to_thread, command.text)
    async with aio.connect(cluster.addresses) as client:
        operator = client.cluster()
        await rankband("bands", "settings", "period_seconds=1", "least_entries=1000")
        await client.create("arena", keep="sum", scopes=["region"])
        server = GameServer("s", client, random.Random(0), players=60)
        await server.enrol()
        playing = asyncio.create_task(server.play(pause_seconds=0.02))

        added = [await asyncio.to_thread(cluster.add_node, ["--label=new"]) for _ in range(2)]
        async for _ in play_a_season(client):
            nodes = await until_even_and_quiet(operator)
        assert [len(node["partitions"]) for node in nodes] == [3] * 5
        assert "times the mean entries" in await rankband("bands", "log")
        assert "SCORES, BEST FIRST" in await rankband("bands", "list", "season")

        for node in added:
            await rankband("nodes", "drain", node.address)
            await rankband("nodes", "remove", node.address)
            assert await asyncio.to_thread(node.process.wait, 60) == 0
            assert list(node.data.glob("*/*")) == []
        assert (playing.done(), server.failed, server.inexact) == (False, 0, 0)
        playing.cancel()
        await server.finish()
        await until_even_and_quiet(operator)
        await rankband("bands", "pause")  # The logs are read at the end, so none may be moving.
        await asyncio.to_thread(wait_until, lambda: not command.json("bands", "steps"))
        assert json.loads(await rankband("cluster", "verify", "--json"))["entries"] == PLAYERS + 120
        return server.observed, await client.leaderboard("arena").definition()


def test_a_cluster_grows_and_shrinks_with_no_failed_call_and_no_wrong_answer(tmp_path):
    with LocalCluster(3, tmp_path, partitions=5) as cluster:
        observed, definition = asyncio.run(grow_and_shrink(cluster))
    logs = committed_logs([[node.data for node in cluster.nodes[:3]]] * 5, observed.floor)
    Truth(definition, logs).check([observed])
    assert not [node for node in cluster.nodes if "Traceback" in node.log.read_text()]
