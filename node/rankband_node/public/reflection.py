"""Server reflection, so that a tool can call the API without its .proto file."""

from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha import reflection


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
