import itertools
import json

import pytest

import rankband
from rankband_coordinator.catalog.tokens import new_secret
from rankband_ops.local.cluster import temporary_node
from tests.ops.console.running import chromium, running_console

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


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def context(browser):
    """Its pages poll five times as often."""
    hurried = browser.new_context(viewport={"width": 1200, "height": 900})
    hurried.add_init_script("{const set = setTimeout; setTimeout = (f, ms) => set(f, ms / 5)}")
    return hurried


@pytest.fixture
def page(context):
    """A new tab. It may raise no error, break no policy, and ask only its own origin."""
    opened, trouble, origins = context.new_page(), [], set()
    opened.on("pageerror", trouble.append)
    opened.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    opened.on("request", lambda request: origins.add(request.url.split("/")[2]))
    yield opened
    opened.close()
    # Tests provoke refusals, and may stop their console while the page still polls it.
    assert [each for each in trouble if "Failed to load resource" not in str(each)] == []
    assert len(origins) == 1


@pytest.fixture
def visit(page, console, root_token):
    """Opens a route, signed in."""

    def go(token=root_token, **route):
        page.add_init_script(f"sessionStorage.setItem('token', {json.dumps(token)})")
        page.goto(console.link(**route))

    return go
