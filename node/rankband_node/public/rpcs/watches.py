"""The RPCs that watch. They take no deadline: each of their reads has the default timeout."""

from collections.abc import AsyncGenerator

from rankband import aio
from rankband_node.public import requests, responses
from rankband_node.public.shared_pages import SharedPages
from rankband_protos.v1 import leaderboard_pb2 as pb


class WatchRpcs:
    def __init__(self, client: aio.Client) -> None:
        self._client = client
        self._pages = SharedPages()

    async def watch_top(
        self, request: pb.WatchTopRequest
    ) -> AsyncGenerator[pb.WatchTopResponse, None]:
        pages = requests.board(self._client, request.board).watch_top(
            requests.size(request), with_data=request.with_data, **requests.watch_options(request)
        )
        async for page in pages:
            yield pb.WatchTopResponse(page=self._pages.message(page))

    async def watch_rank(
        self, request: pb.WatchRankRequest
    ) -> AsyncGenerator[pb.WatchRankResponse, None]:
        board = requests.board(self._client, request.board)
        async for update in board.watch_rank(request.player, **requests.watch_options(request)):
            yield pb.WatchRankResponse(
                standing=responses.standing(update.standing),
                moved=update.moved,
                cut=update.standing.cut if update.standing else "",
            )

    async def watch_finals(
        self, request: pb.WatchFinalsRequest
    ) -> AsyncGenerator[pb.WatchFinalsResponse, None]:
        finals = self._client.leaderboard(request.leaderboard).finals(
            after=request.after or None, follow=requests.follow(request)
        )
        async for final in finals:
            yield pb.WatchFinalsResponse(
                id=final.id, period=responses.period(final.period), cut=final.cut
            )
