"""The network as a node sees it: a link to each peer, and calls to itself that need none."""

import asyncio
from collections.abc import Awaitable, Callable

from rankband.errors import Error, Unreachable
from rankband.wire import methods
from rankband.wire.methods import Method, Network, Reply, Request
from rankband_coordinator.mirror import Mirror
from rankband_node.access.caller import NODE, current_caller
from rankband_node.peers.link import CallingEnd
from rankband_node.services.dispatch import Dispatcher
from rankband_protos.internal.client_pb2 import Document

# Connects a protocol to an address, or raises `Unreachable` with the reason.
Connect = Callable[[str, asyncio.Protocol], Awaitable[None]]


class NodeNetwork:
    def __init__(
        self, own_address: str, dispatcher: Dispatcher, connect: Connect, mirror: Mirror
    ) -> None:
        self.before_count: Callable[[str], None] = lambda node_id: None  # Of another node.
        self._mirror = mirror
        self._own_address = own_address
        self._dispatcher = dispatcher
        self._connect = connect
        self._links: dict[tuple[str, bool], tuple[str, CallingEnd]] = {}  # By node, and bulk.
        self._is_closed = False

    async def call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        """`address` is the one for clients."""
        if address == self._own_address:
            return await self._dispatcher.handle(cluster, method, request, NODE)
        node_id, link = self._link(address, method.bulk)
        link.check_room(method)
        if method is methods.COUNT:
            self.before_count(node_id)
        return await link.line.call(cluster, method, request)

    def tell(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> None:
        """Sends a peer a request that gets no reply. It is dropped if the link is backed up."""
        if address != self._own_address and not self._is_closed:
            _, link = self._link(address, method.bulk)
            if not link.is_backed_up:
                link.line.tell(cluster, method, request)

    def _link(self, address: str, bulk: bool) -> tuple[str, CallingEnd]:
        state = self._mirror.state
        if self._is_closed or not (node := state.nodes_by_address.get(address)):
            raise Unreachable(f"cannot reach {address}: it is not in the map")
        port, link = self._links.get((node.id, bulk), ("", None))
        if link and port == node.peer_address and not link.line.failure:
            return node.id, link
        for key in [key for key in self._links if key[0] not in state.nodes]:
            self._links.pop(key)[1].close()
        if link:
            link.close()
        link = CallingEnd(address, node.id, link if port == node.peer_address else None)
        link.connecting = asyncio.create_task(self._open(node.peer_address, link))
        self._links[node.id, bulk] = node.peer_address, link
        return node.id, link

    async def _open(self, port: str, link: CallingEnd) -> None:
        try:
            await self._connect(port, link)
        except Error as error:
            link.line.lose(str(error), type(error))

    async def close(self) -> None:
        self._is_closed = True
        for _, link in self._links.values():
            link.close()


class RelayNetwork:
    """For the client that answers public calls. Its requests say whose call they are part of.

    Only JSON requests do, as those that leave a name in history are never batched with others'.
    """

    def __init__(self, network: Network) -> None:
        self._network = network

    async def call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        if isinstance(request, Document):
            request.relayed_for = current_caller().name
        return await self._network.call(address, cluster, method, request)

    async def close(self) -> None:
        await self._network.close()
