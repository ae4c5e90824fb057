import pytest

from tests.command.running import Command


@pytest.fixture
def command(node):
    return Command(RANKBAND_ADDRESS=node.address)
