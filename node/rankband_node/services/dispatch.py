"""Handing a call to its handler, whether it came over the network or from this node itself."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from rankband.errors import Busy, InvalidArgument, Moved, quoted
from rankband.wire.methods import DocumentMethod, Method, Network, Reply, Request, document
from rankband.wire.shapes import arguments_for, parse_request
from rankband_coordinator.mirror import Mirror
from rankband_node.access.caller import NODE, Caller, acting_for, current_caller
from rankband_node.access.needs import check_internal
from rankband_node.monitoring.calls import Calls
from rankband_node.services.sizes import check_sizes
from rankband_protos.internal.client_pb2 import Document


class Dispatcher:
    def __init__(self, mirror: Mirror) -> None:
        self.calls = Calls()
        self._mirror = mirror
        self._methods: dict[tuple[str, str], Method[Any, Any]] = {}
        self._handlers: dict[Method[Any, Any], Callable[[Any], Awaitable[Any]]] = {}

    def add(
        self, method: Method[Request, Reply], handler: Callable[[Request], Awaitable[Reply]]
    ) -> None:
        self._methods[method.service, method.name] = method
        self._handlers[method] = handler

    def add_json(self, method: DocumentMethod, handler: Callable[..., Awaitable[object]]) -> None:
        """The handler takes the request's fields as arguments, and returns a JSON value.

        They are first checked against its annotations: see `shaped`.
        """

        async def handle(request: Document) -> Document:
            arguments = arguments_for(handler, parse_request(request.json), "the request")
            return document(await handler(**arguments))

        self.add(method, handle)

    @property
    def methods(self) -> list[Method[Any, Any]]:
        return list(self._handlers)

    def method(self, service: str, name: str) -> Method[Any, Any]:
        if method := self._methods.get((service, name)):
            return method
        raise InvalidArgument(
            f"this node has no method {quoted(name)}; is it older than the client?"
        )

    async def handle(
        self, cluster: str, method: Method[Request, Reply], request: Request, caller: Caller
    ) -> Reply:
        with self.calls.timing(method.service, method.name):
            reply = await self._handle(cluster, method, request, caller)
        self.calls.count_rows(request, reply)
        return reply

    async def _handle(
        self, cluster: str, method: Method[Request, Reply], request: Request, caller: Caller
    ) -> Reply:
        if cluster:
            own = self._mirror.state.cluster
            if not self._mirror.loaded:
                raise Busy("the node is starting")
            if not own or own.id != cluster:
                raise Moved("the node belongs to another cluster")
        check_sizes(request)
        await check_internal(caller, method, request, self._mirror)
        if caller.is_node and isinstance(request, Document) and request.relayed_for:
            caller = replace(caller, name=request.relayed_for)
        with acting_for(caller):
            reply: Reply = await self._handlers[method](request)
        return reply


class NodeNetwork:
    """The network as a node sees it: a call to its own address never leaves the process."""

    def __init__(
        self, own_address: str, dispatcher: Dispatcher, network: Network, mirror: Mirror
    ) -> None:
        self._mirror = mirror
        self._own_address = own_address
        self._dispatcher = dispatcher
        self._network = network

    async def call(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> Reply:
        if address == self._own_address:
            return await self._dispatcher.handle(cluster, method, request, NODE)
        address = self._mirror.state.peer_addresses.get(address, address)
        return await self._network.call(address, cluster, method, request)

    async def close(self) -> None:
        await self._network.close()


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
