"""One message for all the callers who get the same cached page."""

import asyncio

from rankband.results import Page
from rankband_node.public import responses
from rankband_protos.v1 import leaderboard_pb2 as pb

_KEPT_SECONDS = 0.05  # Long enough for all who were waiting for one read.


class SharedPages:
    """To build a message costs far more than to copy one, and watchers all wake together."""

    def __init__(self) -> None:
        # Holding the page keeps its id from being used again.
        self._messages: dict[int, tuple[Page, pb.Page]] = {}

    def message(self, page: Page) -> pb.Page:
        key = id(page)
        if key not in self._messages:
            self._messages[key] = page, responses.page(page)
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._messages.pop, key)
        return self._messages[key][1]
