import asyncio

from rankband_coordinator.timing import LEASE_SECONDS
from tests.chaos.cluster import Cluster
from tests.chaos.faults import etcd_frozen
from tests.chaos.load import Load


def test_rolling_restart_fails_no_call(tmp_path):
    async def scenario():
        async with Cluster(tmp_path) as cluster:
            load = Load(cluster)
            async with load.playing():
                for node in cluster.nodes:
                    await node.stop()
                    await node.start()
                await cluster.healthy()
        assert load.failed == 0

    asyncio.run(scenario())


def test_client_outlives_the_only_node_it_was_given(tmp_path):
    async def scenario():
        async with Cluster(tmp_path) as cluster:
            only = cluster.nodes[0]
            load = Load(cluster, addresses=[only.address])
            async with load.playing():
                only.kill()
                await load.progress()
                for server in load.servers:
                    await server.enrol()  # Writes to the partitions that the node led, too.
                await only.start()
                await cluster.healthy()

    asyncio.run(scenario())


def test_submits_and_ranks_go_on_while_etcd_is_frozen(tmp_path):
    async def scenario():
        async with Cluster(tmp_path) as cluster:
            load = Load(cluster)
            async with load.playing():
                with etcd_frozen(cluster):
                    await asyncio.sleep(2 * LEASE_SECONDS)
                    await load.progress()
                    assert (await load.arena.board().rank("p0")).exact
                    assert load.failed == 0
                await cluster.healthy()

    asyncio.run(scenario())
