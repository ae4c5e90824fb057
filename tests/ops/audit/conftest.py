import pytest

import rankband
from rankband_ops.local.cluster import temporary_node
from tests.ops.audit.processes import Broker, Source


@pytest.fixture(scope="session")
def source():
    """A node on which nobody is erased, so that its stream has no gap."""
    with temporary_node() as node, rankband.connect(node.address) as client:
        yield Source(node.address, client)


@pytest.fixture
def copy(client, source):
    """A client of another node, which lacks the source's leaderboards again afterwards."""
    yield client
    for definition in client.leaderboards():
        if definition.name in source.NAMES:
            client.delete(definition.name)


@pytest.fixture(scope="session")
def broker():
    with Broker() as started:
        yield started
