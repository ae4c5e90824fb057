"""An older copy of etcd would hand out the id of a leaderboard a second time."""

import asyncio

import pytest

from rankband.errors import Error
from rankband_coordinator.metadata.cache import MetadataCache
from tests.simulation.cluster import SimulatedCluster
from tests.simulation.etcd import FakeStore
from tests.simulation.loop import Process, simulate
from tests.simulation.network import Wires
from tests.support.timed_scene import fill


async def copy_then_create(cluster):
    older = cluster.etcd.copy()
    await fill(await cluster.client().create("arena"), 3)
    return older


def test_a_node_that_restarts_refuses_a_map_that_lacks_a_leaderboard():
    async def scenario():
        async with SimulatedCluster() as cluster:
            older = await copy_then_create(cluster)
            cluster.machines[0].kill()
            cluster.etcd = older
            cluster.start()
            assert "restored from an older copy" in str(await cluster.failure())

    simulate(scenario)


def test_a_running_node_refuses_a_map_that_goes_back():
    async def scenario():
        async with SimulatedCluster() as cluster:
            older = await copy_then_create(cluster)
            await cluster.client().create("later")  # The copy's lapsed leases took a revision too.
            metadata = MetadataCache(FakeStore(older, Wires(), Process("n1")))
            metadata.state = cluster.state()
            with pytest.raises(Error, match="restored from an older copy"):
                await asyncio.wait_for(metadata.run(), 60)

    simulate(scenario)
