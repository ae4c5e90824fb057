"""The state that a client shares with its leaderboards and boards."""

from collections.abc import Sequence

from rankband.calls.cache import Cache
from rankband.calls.ranks import Ranks
from rankband.calls.router import Router
from rankband.calls.tops import Tops
from rankband.calls.watching import Pace
from rankband.calls.writes import Writes
from rankband.wire.methods import Network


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
