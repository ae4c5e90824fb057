"""What a node shows to any gRPC client: its services, health and reflection."""

import logging
from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from rankband import aio
from rankband.aio.client import session_of
from rankband_node.api.public.admission import Capacity
from rankband_node.api.public.handlers import Handlers
from rankband_node.api.public.listings import ListingRpcs
from rankband_node.api.public.players import PlayerRpcs
from rankband_node.api.public.reads import ReadRpcs, WatchRpcs
from rankband_node.api.public.writes import WriteRpcs
from rankband_node.auth.keyring import Gate
from rankband_node.rpc.dispatch import Dispatcher
from rankband_protos import Method
from rankband_protos.v1 import methods as v1

GROUPS = ListingRpcs, WriteRpcs, ReadRpcs, WatchRpcs, PlayerRpcs
_METHODS = [each for each in vars(v1).values() if isinstance(each, Method)]
_NAMES = list(dict.fromkeys(method.service for method in _METHODS))


class PublicApi:
    """All callers share one client: its cache, and its batches for calls that wait together."""

    def __init__(
        self,
        server: grpc.aio.Server,
        client: aio.Client,
        gate: Gate,
        dispatcher: Dispatcher,
        capacity: Capacity | None = None,
    ) -> None:
        """Adds the services to a server. Call `set_serving(False)` before it starts."""
        groups = [group(client) for group in GROUPS]
        router = session_of(client).router
        self._handlers = Handlers(groups, dispatcher, router, gate, capacity or Capacity())
        self._serving = False
        for name in _NAMES:
            methods = {m.rpc: self._handlers.of(m) for m in _METHODS if m.service == name}
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
        self._health: Any = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        add_reflection(server, [*_NAMES, health.SERVICE_NAME])

    async def set_serving(self, serving: bool) -> None:
        """Sets what health checks answer, for the whole server and for each service.

        A node that ceases to serve is stopping, so that also ends its watches.
        """
        if self._serving and not serving:
            self._handlers.end_watches()
        self._serving = serving
        statuses = health_pb2.HealthCheckResponse
        await self._health.set("liveness", statuses.SERVING)
        for name in ("", *_NAMES):
            await self._health.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback when a caller leaves just as its reply is being sent."""
    return not record.getMessage().startswith("ExecuteBatchError raised in core")


def add_reflection(server: grpc.aio.Server, services: Sequence[str]) -> None:
    pool: Any = _PoolWithMethods()
    reflection.enable_server_reflection([*services, reflection.SERVICE_NAME], server, pool)


class _PoolWithMethods:
    """The default pool does not count an RPC as a symbol, so grpcurl could not describe one."""

    def __init__(self) -> None:
        self._pool: Any = descriptor_pool.Default()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:  # noqa: N802
        try:
            return self._pool.FindFileContainingSymbol(symbol)
        except KeyError:
            return self._pool.FindMethodByName(symbol).containing_service.file
