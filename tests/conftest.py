import itertools
import signal
from collections import Counter

import pytest

import rankband
from rankband_ops.local.processes import NodeProcess

_names = itertools.count()

# A shell's background jobs ignore Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Each has few tests, which take about a minute or more.
LONG_FILES = (
    "tests/test_install.py",
    "tests/chaos/test_faults.py",
    "tests/chaos/test_availability.py",
    "tests/coordinator/placement/test_real_cluster.py",
    "tests/coordinator/placement/test_season.py",
    "tests/ops/backups/test_real_parts.py",
)


def pytest_collection_modifyitems(items):
    """Starts with the files that take longest, so that the workers finish together."""
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (not item.nodeid.startswith(LONG_FILES), -counts[item.path]))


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
