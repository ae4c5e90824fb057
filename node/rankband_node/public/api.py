"""What a node shows to any gRPC client: its two services, health and reflection."""

import logging
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from rankband import aio
from rankband_node.access.gate import Gate
from rankband_node.public.admission import Capacity
from rankband_node.public.handlers import Handlers
from rankband_node.public.reflection import add_reflection
from rankband_node.public.service import LeaderboardService
from rankband_node.public.tokens import PublicTokens
from rankband_protos.v1 import leaderboard_pb2 as pb
from rankband_protos.v1 import tokens_pb2

_SERVICE = pb.DESCRIPTOR.services_by_name["LeaderboardService"]
_TOKENS = tokens_pb2.DESCRIPTOR.services_by_name["TokenService"]


class PublicApi:
    def __init__(
        self,
        server: grpc.aio.Server,
        client: aio.Client,
        gate: Gate,
        capacity: Capacity | None = None,
    ) -> None:
        """Adds the services to a server. Call `set_serving(False)` before it starts."""
        self._handlers = Handlers(gate, capacity or Capacity())
        self._serving = False
        for described, service in (
            (_SERVICE, LeaderboardService(client)),
            (_TOKENS, PublicTokens(client)),
        ):
            methods = {each.name: self._handlers.of(service, each) for each in described.methods}
            server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(described.full_name, methods)]
            )
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
        self._health: Any = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        add_reflection(server, [_SERVICE.full_name, _TOKENS.full_name, health.SERVICE_NAME])

    async def set_serving(self, serving: bool) -> None:
        """Sets what health checks answer, for the whole server and for the service.

        A node that ceases to serve is stopping, so that also ends its watches.
        """
        if self._serving and not serving:
            self._handlers.end_watches()
        self._serving = serving
        statuses = health_pb2.HealthCheckResponse
        for name in ("", _SERVICE.full_name):
            await self._health.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback when a caller leaves just as its reply is being sent."""
    return not record.getMessage().startswith("ExecuteBatchError raised in core")
