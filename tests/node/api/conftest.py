import pytest

from tests.node.api.stub import Stub, connect


@pytest.fixture
def api(node):
    with connect(node.address) as channel:
        yield Stub(channel)


@pytest.fixture
def ten(api, name):
    """A board of players p1 to p10 with scores 100, 90, ... 10."""
    board = api.create(name)
    submissions = [{"player": f"p{n}", "score": str(110 - 10 * n)} for n in range(1, 11)]
    api.SubmitMany(leaderboard=name, submissions=submissions)
    return board
