import itertools

import pytest

from rankband_ops.local.processes import NodeProcess
from tests.node.auth.files import Files

_names = itertools.count()


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("certs"))


@pytest.fixture(scope="session")
def strangers(tmp_path_factory):
    """Files from another CA."""
    return Files(tmp_path_factory.mktemp("certs"))


@pytest.fixture(scope="session")
def locked(files, tmp_path_factory):
    """A node without etcd that wants TLS and tokens."""
    data = tmp_path_factory.mktemp("locked") / "data"
    with NodeProcess(data, options=files.flags).wait_ready() as node:
        yield node
    assert "Traceback" not in node.log.read_text()
    for path in (node.log, *data.rglob("*")):
        assert not (path.is_file() and b"rb_" in path.read_bytes()), path


@pytest.fixture
def root(locked, files):
    with files.connect(locked.address) as client:
        yield client


@pytest.fixture
def issue(root):
    def create(role, *leaderboards):
        name = f"{role}-{next(_names)}"
        return root.cluster().create_token(name, role, leaderboards=leaderboards or None)

    return create
