"""Handing a call to its handler, whether it came over the network or from this node itself."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from google.protobuf.message import Message

from rankband import limits
from rankband.errors import Busy, InvalidArgument, Moved, quoted
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_node.auth.caller import Caller, acting_for
from rankband_node.auth.rates import READ_PATIENCE_SECONDS, Rates
from rankband_node.rpc.call_stats import Calls
from rankband_node.rpc.demand import Demand, Kind, demand_of, public_demand_of
from rankband_node.rpc.routes import Route, routes_of
from rankband_protos import Method, Reply, Request
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.backup_pb2 import ReadManifestRequest
from rankband_protos.internal.moderation_pb2 import ModerateRequest
from rankband_protos.internal.operators_pb2 import ReshapeRequest


class Time(Protocol):
    def known(self) -> bool: ...

    async def admit(self, *, writes: bool) -> None: ...


class Dispatcher:
    time: Time  # Set after this is made, as it calls its peers through this dispatcher.

    def __init__(self, metadata: MetadataCache) -> None:
        self.calls = Calls()
        self.routes: dict[str, Route] = {}  # By the name of the method.
        self._metadata = metadata
        self._rates = Rates()
        self._handlers: dict[str, Callable[[Any], Awaitable[Any]]] = {}

    def add(self, *services: object) -> None:
        """Serves the methods that these objects have marked with `rpc`."""
        for route, handler in (each for service in services for each in routes_of(service)):
            if self.routes.setdefault(route.method.name, route) is not route:
                raise ValueError(f"two methods are named {route.method.name}")
            self._handlers[route.method.name] = handler

    def route(self, name: str) -> Route:
        if route := self.routes.get(name):
            return route
        raise InvalidArgument(
            f"this node has no method {quoted(name)}; is it older than the client?"
        )

    async def authorise(self, caller: Caller, route: Route, request: Message) -> None:
        caller.require(route.role)
        if caller.leaderboards:
            await route.scope(caller, request, self._metadata)

    def demand_of(self, request: Message, *, is_public: bool = False) -> Demand:
        catalog = self._metadata.state.catalog
        return public_demand_of(request, catalog) if is_public else demand_of(request, catalog)

    def charge(self, caller: Caller, rows: int, patience_seconds: float = 0) -> float:
        """Holds a token to its rate, as `Rates.charge` says."""
        if (token := self._metadata.state.tokens_by_id.get(caller.token_id)) and token.rate:
            now = asyncio.get_running_loop().time()
            return self._rates.charge(token, rows, now, patience_seconds)
        return 0

    async def pace(self, caller: Caller, demand: Demand) -> None:
        """Counts a message of a stream, which waits where a call would be refused."""
        self.calls.usage.record(caller.name, demand, None, "ok")
        if seconds := self.charge(caller, demand.rows, math.inf):
            await asyncio.sleep(seconds)

    async def handle(
        self, cluster: str, method: Method[Request, Reply], request: Request, caller: Caller
    ) -> Reply:
        route = self.route(method.name)
        with self.calls.timing("peer" if route.role == "node" else "client", method.name) as timing:
            if cluster and not ((own := self._metadata.state.cluster) and own.id == cluster):
                if not self._metadata.loaded:
                    raise Busy("the node is starting")
                raise Moved("the node belongs to another cluster")
            if not caller.is_node:
                if method is not methods.PERFORM:  # The call inside it is counted.
                    timing.used = caller.name, self.demand_of(request)
                check_sizes(request)
                await self.authorise(caller, route, request)
                if caller.token_id and timing.used and method.service != methods.MAP.service:
                    kind, _, rows = timing.used[1]
                    if seconds := self.charge(
                        caller, rows, READ_PATIENCE_SECONDS * (kind is Kind.READ)
                    ):
                        await asyncio.sleep(seconds)
                        timing.restart()
            if route.time and not self.time.known():
                await self.time.admit(writes=route.time == "stores")
            with acting_for(caller):
                reply: Reply = await self._handlers[method.name](request)
        self.calls.count_rows(reply)
        return reply


def check_sizes(request: Message) -> None:
    """Bounds what a handler copies, keeps or repeats. Columns are checked as they are split."""
    if isinstance(request, pb.LookupRequest):
        _check_keys(len(request.board), len(request.period))
    elif isinstance(request, pb.HistogramRequest):
        _check_keys(len(request.board))
    elif isinstance(request, pb.ReadRequest):
        _check_keys(len(request.board), len(request.start), len(request.anchor), len(request.end))
    elif isinstance(request, pb.CountRequest):
        _check_count(request)
    elif isinstance(request, ReshapeRequest):
        _check_keys(
            len(request.start), len(request.end), *map(len, request.boundaries[: limits.BANDS])
        )
    elif isinstance(request, ModerateRequest | ReadManifestRequest):
        _check_keys(len(request.period))


def _check_count(request: pb.CountRequest) -> None:
    probes, walks, shares = request.probes, request.walks, request.shares
    if len(request.cut) > limits.PARTITIONS or len(request.fixed) > limits.PARTITIONS:
        raise InvalidArgument(f"a cut has at most {limits.PARTITIONS:,} positions")
    if not 0 < len(request.bands) == len(shares) <= 2 * limits.BANDS or sum(shares) != len(probes):
        raise InvalidArgument("the request's probes are not shared out among its bands")
    if len(walks) > limits.WALKS:
        raise InvalidArgument(f"a read takes at most {limits.WALKS:,} ranges of a band")
    if len(request.view) > limits.TEXT_BYTES:
        raise InvalidArgument(f"a scan's name is at most {limits.TEXT_BYTES} characters")
    taken = sum([walk.take for walk in walks])
    if any(walk.distinct for walk in walks):
        if len(walks) > 1 or taken > limits.DENSE_SCORES + 1:
            raise InvalidArgument("the request asks for too many distinct scores")
        _check_keys(walks[0].distinct)
        taken = 0
    if len(probes) > 2 * limits.READ_PLAYERS or taken > limits.PAGE_ENTRIES:
        raise InvalidArgument("the request asks for too many keys")
    bounds = [len(bound) for walk in walks for bound in (walk.start, walk.end)]
    _check_keys(len(request.period), *map(len, probes), *bounds)


def _check_keys(*lengths: int) -> None:
    if max(lengths) > limits.KEY_BYTES:
        raise InvalidArgument(f"a key is at most {limits.KEY_BYTES:,} bytes")
