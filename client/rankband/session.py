"""The state that a client shares with its leaderboards and boards."""

from collections.abc import Sequence

from rankband.reads.cache import Cache
from rankband.reads.pages import Tops
from rankband.reads.ranks import Ranks
from rankband.reads.watching import Pace
from rankband.transport.protocol import Network
from rankband.transport.router import Router
from rankband.writes.delivery import Writes


class Session:
    def __init__(self, addresses: Sequence[str], network: Network, own_node: str = "") -> None:
        self.router = Router(addresses, network, own_node)
        self.writes = Writes(self.router, relaying=bool(own_node))
        self.cache = Cache()
        self.ranks = Ranks(self.router, self.cache)
        self.tops = Tops(self.router)
        self.watching = Pace()

    async def close(self) -> None:
        self.router.closed = True
        await self.router.network.close()
