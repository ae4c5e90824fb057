"""The pytest plugin. Installing rankband registers it."""

from collections.abc import Iterator
from datetime import UTC, datetime

import pytest

from rankband_ops.testing.server import Server


@pytest.fixture
def rankband_server() -> Iterator[Server]:
    """A new `rankband_ops.testing.Server`, whose clock stands at noon UTC on Monday 2030-01-07."""
    with Server(datetime(2030, 1, 7, 12, tzinfo=UTC)) as server:
        yield server
