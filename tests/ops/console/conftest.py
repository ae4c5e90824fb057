import itertools

import pytest

import rankband
from rankband_coordinator.catalog.tokens import new_secret
from rankband_ops.local.cluster import temporary_node
from tests.ops.console.running import running_console

_names = itertools.count()


@pytest.fixture(scope="session")
def root_token():
    return new_secret()


@pytest.fixture(scope="session")
def guarded_node(root_token, tmp_path_factory):
    """A node that asks for tokens."""
    file = tmp_path_factory.mktemp("console") / "root.token"
    file.write_text(root_token)
    with temporary_node([f"--root-token-file={file}"]) as node:
        yield node


@pytest.fixture(scope="session")
def console(guarded_node, root_token):
    """Its environment holds the root token, which it must never use."""
    with running_console(guarded_node.address, RANKBAND_TOKEN=root_token) as running:
        yield running


@pytest.fixture
def admin(guarded_node, root_token):
    with rankband.connect(guarded_node.address, token=root_token) as client:
        yield client


@pytest.fixture
def token_for(admin):
    def create(role, *leaderboards):
        name = f"{role}-{next(_names)}"
        return admin.cluster().create_token(name, role, leaderboards=leaderboards or None)

    return create
