import itertools
import signal

import pytest

import rankband
from rankband_ops.local.processes import NodeProcess

_names = itertools.count()

# A shell's background jobs ignore Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """A real node without etcd, shared by tests that each use leaderboards of their own."""
    with NodeProcess(tmp_path_factory.mktemp("node") / "data").wait_ready() as process:
        yield process
    assert "Traceback" not in process.log.read_text()


@pytest.fixture
def client(node):
    with rankband.connect(node.address) as connected:
        yield connected


@pytest.fixture
def name():
    """A leaderboard name that no other test uses."""
    return f"board-{next(_names)}"
