"""A second client, in a process of its own, that notes how long a node leaves it waiting."""

import contextlib
import multiprocessing
import os
import signal
import time
from multiprocessing.connection import Connection
from typing import Any, Self

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

_PAUSE_SECONDS = 0.005
_ANSWER_SECONDS = 60.0


class LoopWatcher:
    """A health check costs the node's event loop one turn and nothing else."""

    def __init__(self, address: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_watch, args=(address, theirs), daemon=True)

    def __enter__(self) -> Self:
        self._process.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()

    def longest_seconds(self) -> float:
        """Since it was last asked."""
        self._pipe.send(None)
        return float(self._pipe.recv())


def _watch(address: str, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 100)]
    stub: Any = health_pb2_grpc.HealthStub(grpc.insecure_channel(address, options))
    longest, parent = 0.0, os.getppid()
    while os.getppid() == parent:
        began = time.perf_counter()
        with contextlib.suppress(grpc.RpcError):  # The node is being restarted.
            stub.Check(health_pb2.HealthCheckRequest(), timeout=_ANSWER_SECONDS)
            longest = max(longest, time.perf_counter() - began)
        if pipe.poll(_PAUSE_SECONDS):
            pipe.recv()
            pipe.send(longest)
            longest = 0.0
