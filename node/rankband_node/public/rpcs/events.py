"""The RPC of the audit stream."""

from collections.abc import AsyncGenerator

from rankband import aio
from rankband_node.public import events, requests
from rankband_protos.v1 import events_pb2 as pb


class EventRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client

    async def watch_events(
        self, request: pb.WatchEventsRequest
    ) -> AsyncGenerator[pb.WatchEventsResponse, None]:
        cursor = request.after
        async for batch in self._client.events(
            after=cursor or None, follow=requests.follow(request)
        ):
            for response in events.pieces(batch, cursor):
                yield response
            cursor = batch.cursor
