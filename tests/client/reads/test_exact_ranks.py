"""P3 and P5 on three real nodes."""

import asyncio

import pytest

from rankband import aio
from rankband.transport.grpc_network import GrpcNetwork
from rankband_ops.local.cluster import LocalCluster
from tests.support.leapers import HER_RANK, LEAPERS, WithoutCut, ranks_seen

RIGHT = {(HER_RANK, LEAPERS + 2)}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """With one replica, no node has all the bands."""
    with LocalCluster(3, tmp_path_factory.mktemp("cluster"), partitions=4, replicas=1) as running:
        yield running


async def watch(cluster, name, network, reads, hands_over):
    async with (
        aio.connect(cluster.addresses) as writer,
        aio.Client(cluster.addresses, network) as reader,
    ):
        reader._router.replicas.can_hand_over = lambda _: hands_over
        return await ranks_seen(writer, reader, name, reads)


@pytest.mark.parametrize("hands_over", [True, False])
def test_her_rank_never_moves_while_thousands_leap_between_bands(cluster, name, hands_over):
    assert asyncio.run(watch(cluster, name, GrpcNetwork(), 200, hands_over)) == RIGHT


def test_her_rank_moves_when_the_cut_is_switched_off(cluster, name):
    assert asyncio.run(watch(cluster, name, WithoutCut(GrpcNetwork()), 5_000, False)) != RIGHT
