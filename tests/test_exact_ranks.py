"""P3 and P5 on three real nodes."""

import asyncio

import pytest

from rankband import aio
from rankband.wire.grpc_network import GrpcNetwork
from rankband_ops.local_cluster import LocalCluster
from tests.support.leapers import HER_RANK, LEAPERS, WithoutCut, ranks_seen

RIGHT = {(HER_RANK, LEAPERS + 2)}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(3, tmp_path_factory.mktemp("cluster"), partitions=4) as running:
        yield running


async def watch(cluster, name, network, reads):
    async with (
        aio.connect(cluster.addresses) as writer,
        aio.Client(cluster.addresses, network) as reader,
    ):
        return await ranks_seen(writer, reader, name, reads)


def test_her_rank_never_moves_while_thousands_leap_between_bands(cluster, name):
    assert asyncio.run(watch(cluster, name, GrpcNetwork(), reads=200)) == RIGHT


def test_her_rank_moves_when_the_cut_is_switched_off(cluster, name):
    assert asyncio.run(watch(cluster, name, WithoutCut(GrpcNetwork()), reads=5_000)) != RIGHT
