"""Reading the audit stream from a node, which makes it from the partitions' logs."""

import json
import secrets
from collections.abc import AsyncIterator

from rankband.admin.messages import event_of
from rankband.model.cut import Cut
from rankband.model.events import Event, EventBatch
from rankband.transport.router import Router, check_timeout
from rankband_protos.internal import methods
from rankband_protos.internal.audit_pb2 import ReadEventsReply, ReadEventsRequest

_NODE_S_SHARE = 0.4  # Of the timeout. A node that is cut off must leave time to ask another.
_LEAST_SECONDS = 0.5  # A node that has no news waits a moment before it says so.


async def event_batches(
    router: Router, after: str | None, follow: bool, timeout: float
) -> AsyncIterator[EventBatch]:
    check_timeout(timeout)
    timeout = max(timeout, _LEAST_SECONDS)
    request = ReadEventsRequest(
        reader=secrets.token_hex(10),
        after=None if after is None else Cut.parse(after).token,
        follow=bool(follow),
        timeout_seconds=timeout * _NODE_S_SHARE,
    )

    async def ask() -> ReadEventsReply:
        await router.map()  # The map has the other nodes' addresses.
        return await router.ask(methods.READ_EVENTS, request)

    events: list[Event] = []
    while True:
        reply = await router.retrying(timeout, ask)
        if reply.ended:
            return
        if not reply.replies:  # The node has started from `after`, so it sends the batch whole.
            events = []
        request.replies = reply.replies + 1
        more = list(map(event_of, reply.events))
        defining = (event for event in more if event.kind == "define")
        for event, definition in zip(defining, reply.definitions, strict=True):
            event.definition = json.loads(definition.json)
        events += more
        if reply.cursor:
            request.after = reply.cursor
            yield EventBatch(events, reply.cursor)
            events = []
