"""Real nodes in simulated time, set up for one scenario of failover."""

import asyncio

from tests.simulation.cluster import SimulatedCluster, tiny
from tests.simulation.loop import simulate


class Scene:
    """A cluster with one partition, and a `sum` leaderboard on which `ana` gains 1 at a time."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()
        self.arena = self.client.leaderboard("arena")
        self.acknowledged = 0

    @property
    def partition(self):
        return self.cluster.state().partitions[0]

    def machine(self, node_id):
        return next(machine for machine in self.cluster.machines if machine.node.id == node_id)

    @property
    def primary(self):
        return self.machine(self.partition.primary)

    @property
    def backups(self):
        return [self.machine(n) for n in self.partition.replicas if n != self.partition.primary]

    async def submit(self, count=1):
        for _ in range(count):
            await self.arena.submit("ana", 1)
            self.acknowledged += 1

    async def check(self):
        await self.submit()
        standing = await self.arena.board().rank("ana")
        assert (standing.score, standing.exact) == (self.acknowledged, True)

    async def problems(self):
        return "; ".join((await self.client.cluster().status())["problems"])

    def cut_off(self, machine, others):
        self.cluster.wires.cuts |= {(machine.name, o) for o in others} | {
            (o, machine.name) for o in others
        }


def scene(nodes=3, replicas=3, **settings):
    def make_test(scenario):
        async def run():
            async with SimulatedCluster(nodes, 1, replicas, tiny(**settings)) as cluster:
                made = Scene(cluster)
                await made.client.create("arena", keep="sum")
                await made.submit(5)
                await scenario(made)

        return lambda: simulate(run)

    return make_test


def clock():
    return asyncio.get_running_loop().time()
