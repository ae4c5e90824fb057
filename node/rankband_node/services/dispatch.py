"""Handing a call to its handler, whether it came over the network or from this node itself."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from rankband.errors import Busy, InvalidArgument, Moved, quoted
from rankband.wire.methods import DocumentMethod, Method, Reply, Request, document
from rankband.wire.shapes import arguments_for, parse_request
from rankband_coordinator.mirror import Mirror
from rankband_node.access.caller import Caller, acting_for
from rankband_node.access.needs import check_internal
from rankband_node.monitoring.calls import Calls
from rankband_node.services.sizes import check_sizes
from rankband_protos.internal.client_pb2 import Document


class Dispatcher:
    def __init__(self, mirror: Mirror) -> None:
        self.calls = Calls()
        self._mirror = mirror
        self.eager: set[str] = set()  # The names of the methods that are.
        self._methods: dict[str, Method[Any, Any]] = {}
        self._handlers: dict[Method[Any, Any], Callable[[Any], Awaitable[Any]]] = {}

    def add(
        self, method: Method[Request, Reply], handler: Callable[[Request], Awaitable[Reply]]
    ) -> None:
        if self._methods.setdefault(method.name, method) is not method:
            raise ValueError(f"two methods are named {method.name}")
        self.eager |= {method.name} if method.eager else set()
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

    def method(self, name: str) -> Method[Any, Any]:
        if method := self._methods.get(name):
            return method
        raise InvalidArgument(
            f"this node has no method {quoted(name)}; is it older than the client?"
        )

    async def handle(
        self, cluster: str, method: Method[Request, Reply], request: Request, caller: Caller
    ) -> Reply:
        with self.calls.timing(method.service, method.name):
            if cluster and not ((own := self._mirror.state.cluster) and own.id == cluster):
                if not self._mirror.loaded:
                    raise Busy("the node is starting")
                raise Moved("the node belongs to another cluster")
            if not caller.is_node:
                check_sizes(request)
                await check_internal(caller, method, request, self._mirror)
            elif isinstance(request, Document) and request.relayed_for:
                caller = replace(caller, name=request.relayed_for)
            with acting_for(caller):
                reply: Reply = await self._handlers[method](request)
        self.calls.count_rows(reply)
        return reply
