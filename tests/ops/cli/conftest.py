import pytest

from tests.ops.cli.running import InlineCommand


@pytest.fixture
def command(node):
    return InlineCommand(RANKBAND_ADDRESS=node.address)
