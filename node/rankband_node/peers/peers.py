"""How a node calls the others: a link to each peer, and calls to itself that need none."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from rankband.errors import Error, Moved, Unreachable
from rankband.transport import Network, from_message
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.report import Report, Reports
from rankband_coordinator.timing import LAST_WORD_SECONDS, REPORT_SECONDS
from rankband_node.auth.caller import NODE
from rankband_node.peers.link import CallingEnd
from rankband_node.rpc.dispatch import Dispatcher
from rankband_protos import Method, Reply, Request
from rankband_protos.internal import methods
from rankband_protos.internal.health_pb2 import ReportRequest
from rankband_protos.internal.methods import REPORT

# Connects a protocol to an address, or raises `Unreachable` with the reason.
Connect = Callable[[str, asyncio.Protocol], Awaitable[None]]


class NodeNetwork:
    def __init__(
        self, own_address: str, dispatcher: Dispatcher, connect: Connect, metadata: MetadataCache
    ) -> None:
        self.before_count: Callable[[str], None] = lambda node_id: None  # Of another node.
        self._metadata = metadata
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
        node_id, link = self._link(address, method.service == methods.COPY.service)
        link.check_room(method)
        if method is methods.COUNT:
            self.before_count(node_id)
        return await link.line.call(cluster, method, request)

    def tell(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> None:
        """Sends a peer a request that gets no reply. It is dropped if the link is backed up."""
        if address != self._own_address and not self._is_closed:
            _, link = self._link(address, method.service == methods.COPY.service)
            if not link.is_backed_up:
                link.line.tell(cluster, method, request)

    def _link(self, address: str, bulk: bool) -> tuple[str, CallingEnd]:
        state = self._metadata.state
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


class PeerNetwork(Network, Protocol):
    def tell(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> None: ...


class Peers:
    def __init__(self, node_id: str, metadata: MetadataCache, network: PeerNetwork) -> None:
        self.node_id = node_id
        self._metadata = metadata
        self._network = network

    async def call(self, node_id: str, method: Method[Request, Reply], request: Request) -> Reply:
        state = self._metadata.state
        if node_id not in state.nodes:
            raise Moved(f"node {node_id} is not in the map")
        cluster = state.cluster.id if state.cluster else ""
        return await self._network.call(state.nodes[node_id].address, cluster, method, request)

    def tell(self, node_id: str, method: Method[Request, Reply], request: Request) -> None:
        """Sends another node a request that gets no reply, and may be lost."""
        state = self._metadata.state
        if state.cluster and (node := state.nodes.get(node_id)):
            self._network.tell(node.address, state.cluster.id, method, request)

    async def reports(self, node_ids: Sequence[str], partition: int | None = None) -> Reports:
        """Of those that answer. With `partition`, they speak of that alone."""
        reports, request = {}, ReportRequest(partition=partition)

        async def ask(node_id: str) -> None:
            seconds = REPORT_SECONDS if node_id in self._metadata.state.live else LAST_WORD_SECONDS
            with contextlib.suppress(Error, TimeoutError):
                async with asyncio.timeout(seconds):
                    reply = await self.call(node_id, REPORT, request)
                if reply.node == node_id:  # Another node may have taken over its address.
                    reports[node_id] = from_message(Report, reply.report)

        await asyncio.gather(*map(ask, node_ids))
        return reports
