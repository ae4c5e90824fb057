"""A client for each token that is in use. The console has no token of its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from rankband.aio import Client
from rankband.aio.client import session_of
from rankband.errors import InvalidArgument, PermissionDenied, Unauthenticated, Unavailable
from rankband_ops.console.calls.arguments import READ_SECONDS

MOST_CLIENTS = 64
IDLE_SECONDS = 300.0

_LEARN_SECONDS = 30.0

Connect = Callable[[str, Sequence[str]], Client]  # Takes a token, and further addresses.


class Clients:
    """A client is kept because it knows every node, and reads its own writes.

    One is kept only once the cluster has accepted its token, so strangers displace nobody.
    """

    def __init__(self, connect: Connect, *, needs_tokens: bool) -> None:
        self._connect_to = connect
        self._nodes: Sequence[str] = ()  # Their addresses, as some client has last seen them.
        self._needs_tokens = needs_tokens
        self._kept: dict[str, tuple[Client, float]] = {}  # With its last use; the oldest first.

    def _connect(self, token: str) -> Client:
        """With every node that is known, as the one of --address may be down."""
        return self._connect_to(token, self._nodes)

    def _note_nodes(self, client: Client) -> None:
        self._nodes = session_of(client).router.node_addresses or self._nodes

    async def learn_nodes(self) -> None:
        """Runs until it is cancelled. A cluster that asks for tokens tells only its users."""
        with contextlib.suppress(PermissionDenied, InvalidArgument):
            while True:
                async with self._connect("") as client:
                    with contextlib.suppress(Unavailable):
                        router = session_of(client).router
                        await router.retrying(READ_SECONDS, router.map)
                    self._note_nodes(client)
                await asyncio.sleep(_LEARN_SECONDS if self._nodes else 1)

    @contextlib.asynccontextmanager
    async def using(self, token: str) -> AsyncIterator[Client]:
        """An empty token is a user who has not signed in."""
        made = self._kept[token][0] if token in self._kept else await self._admitted(token)
        client, _ = self._kept.pop(token, (made, 0.0))
        self._kept[token] = client, asyncio.get_running_loop().time()
        if made is not client:  # Another call with this token was admitted first.
            await made.close()
        if len(self._kept) > MOST_CLIENTS:
            await self._drop(next(iter(self._kept)))
        try:
            yield client
            self._note_nodes(client)
        except Unauthenticated:
            await self._drop(token)
            raise

    async def _admitted(self, token: str) -> Client:
        if self._needs_tokens:
            await self._require_locked_cluster()
        client = self._connect(token)
        try:
            router = session_of(client).router
            await router.retrying(READ_SECONDS, router.map)
        except BaseException:
            await client.close()
            raise
        return client

    async def _require_locked_cluster(self) -> None:
        """A node that trusts everyone on its loopback must not be opened to a network."""
        with contextlib.suppress(Unauthenticated):
            async with self._connect("") as stranger:
                await stranger.leaderboards(timeout=READ_SECONDS)
            raise PermissionDenied(
                "the cluster asks for no tokens, so the console will not offer it beyond loopback; "
                "give its nodes --root-token-file, or the console --insecure"
            )

    async def forget_idle(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await asyncio.sleep(IDLE_SECONDS / 10)
            oldest = asyncio.get_running_loop().time() - IDLE_SECONDS
            await self._drop(*(token for token, (_, used) in self._kept.items() if used < oldest))

    async def close(self) -> None:
        await self._drop(*self._kept)

    async def _drop(self, *tokens: str) -> None:
        dropped = [self._kept.pop(token)[0] for token in tokens if token in self._kept]
        await asyncio.shield(asyncio.gather(*(client.close() for client in dropped)))
