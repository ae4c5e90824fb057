"""What a node shows to any gRPC client: its services, health and reflection."""

import logging
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from rankband import aio
from rankband_node.access.gate import Gate
from rankband_node.monitoring.calls import Calls
from rankband_node.public.admission import Capacity
from rankband_node.public.handlers import Handlers
from rankband_node.public.reflection import add_reflection
from rankband_node.public.rpcs.events import EventRpcs
from rankband_node.public.rpcs.leaderboards import LeaderboardRpcs
from rankband_node.public.rpcs.moderation import ModerationRpcs
from rankband_node.public.rpcs.periods import PeriodRpcs
from rankband_node.public.rpcs.reads import ReadRpcs
from rankband_node.public.rpcs.rollbacks import RollbackRpcs
from rankband_node.public.rpcs.signing import SigningKeyRpcs
from rankband_node.public.rpcs.tokens import TokenRpcs
from rankband_node.public.rpcs.watches import WatchRpcs
from rankband_node.public.rpcs.writes import WriteRpcs
from rankband_protos.v1 import events_pb2, leaderboard_pb2, moderation_pb2, signing_pb2, tokens_pb2

_SERVICES = [
    service
    for module in (leaderboard_pb2, moderation_pb2, events_pb2, signing_pb2, tokens_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
]
_NAMES = [service.full_name for service in _SERVICES]
_GROUPS = (
    LeaderboardRpcs,
    PeriodRpcs,
    WriteRpcs,
    ReadRpcs,
    WatchRpcs,
    ModerationRpcs,
    RollbackRpcs,
    EventRpcs,
    SigningKeyRpcs,
    TokenRpcs,
)


class PublicApi:
    """All callers share one client: its cache, and its batches for calls that wait together."""

    def __init__(
        self,
        server: grpc.aio.Server,
        client: aio.Client,
        gate: Gate,
        capacity: Capacity | None = None,
        calls: Calls | None = None,
    ) -> None:
        """Adds the services to a server. Call `set_serving(False)` before it starts."""
        self._handlers = Handlers(gate, capacity or Capacity(), calls or Calls())
        self._serving = False
        groups = [group(client) for group in _GROUPS]
        for service in _SERVICES:
            methods = {each.name: self._handlers.of(groups, each) for each in service.methods}
            server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service.full_name, methods)]
            )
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
