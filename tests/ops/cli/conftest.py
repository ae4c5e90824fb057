import pytest

from tests.ops.cli.running import Command


@pytest.fixture
def command(node):
    return Command(RANKBAND_ADDRESS=node.address)
