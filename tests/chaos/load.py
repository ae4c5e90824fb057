"""Game servers on a real cluster, and the check of all that they saw."""

import asyncio
import contextlib
import random

from tests.chaos.logs import committed_logs
from tests.support.checker import Truth, require
from tests.support.workload import GameServer, introduce

_SERVERS = 4
_PLAYERS = 120  # Enough for some in every partition.
_PAUSE_SECONDS = 0.03
_POLL_SECONDS = 0.05


class Load:
    def __init__(self, cluster, seed=0, addresses=None):
        self._cluster = cluster
        clients = [cluster.client(addresses) for _ in range(_SERVERS)]
        self._client = clients[0]
        self.arena = self._client.leaderboard("arena")
        self.servers = [
            GameServer(f"s{number}", client, random.Random(f"{seed}.{number}"), _PLAYERS)
            for number, client in enumerate(clients)
        ]
        introduce(self.servers)

    @contextlib.asynccontextmanager
    async def playing(self):
        """Starts on a board of three bands. Ends by killing the nodes and checking their logs."""
        await self._client.create("arena", keep="sum", scopes=["region"])
        await self.servers[0].enrol()
        await self.arena.board().split(into=3, timeout=60)
        async with asyncio.TaskGroup() as tasks:
            playing = [tasks.create_task(server.play(_PAUSE_SECONDS)) for server in self.servers]
            await self.progress()
            yield
            await self.progress()
            for task in playing:
                task.cancel()
        await self._check()

    async def progress(self, count=10):
        """Waits until every server has had `count` more submits and exact answers."""
        seen = [server.observed for server in self.servers]
        lists = [rows for observed in seen for rows in (observed.acknowledged, observed.answers)]
        goals = [(rows, len(rows) + count) for rows in lists]
        async with asyncio.timeout(60):
            while any(len(rows) < goal for rows, goal in goals):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)

    async def _check(self):
        nodes = self._cluster.nodes
        for server in self.servers:
            await server.finish()
        definition = await self.arena.definition()
        operator = self._client.cluster()
        await operator.settings(paused=True)
        async with asyncio.timeout(60):
            while (status := await self._cluster.healthy())["steps"] or status["pending"]:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        found = await operator.verify()
        require(not found["differences"], "P3", found)
        for node in nodes:
            node.kill()
        folders = {
            n["id"]: next(x.data for x in nodes if x.address == n["address"])
            for n in status["nodes"]
        }
        holders = [[folders[node] for node in p["replicas"]] for p in status["partitions"]]
        logs = committed_logs(holders, self.servers[-1].observed.floor)
        Truth(definition, logs).check([server.observed for server in self.servers])

    @property
    def failed(self):
        return sum(server.failed for server in self.servers)

    def summary(self):
        seen = [server.observed for server in self.servers]
        acknowledged = {submit[:2] for observed in seen for submit in observed.acknowledged}
        return (
            f"{len(acknowledged):,} acknowledged submits, "
            f"{sum(len(observed.answers) for observed in seen):,} exact and "
            f"{sum(server.inexact for server in self.servers):,} inexact answers, "
            f"{self.failed:,} failed calls of {sum(server.calls for server in self.servers):,}"
        )
