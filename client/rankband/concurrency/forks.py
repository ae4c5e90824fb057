"""Letting a process fork after it has made calls.

grpc.aio has no support for forks: its one polling thread is missing in the child, and cannot be
replaced. But gRPC shuts itself down with its last channel, and starts afresh with the next. So all
connections are closed just before a fork, and both processes make new ones.
"""

import asyncio
import contextlib
import gc
import os
import threading
import time
import weakref
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Protocol

from rankband.errors import Error

_SUPPORT_VARIABLE = "GRPC_ENABLE_FORK_SUPPORT"
_POLLER = "_poll_wrapper"  # In the name of grpc.aio's thread.
_CORE_THREADS = ("event_engine", "lifeguard", "grpc_")  # How the names of its other threads begin.
_SHUTDOWN_SECONDS = 5.0
_IMPATIENT_SECONDS = 0.5  # Once gRPC has failed to shut down, as another library may be using it.
_POLL_SECONDS = 0.002
_SETTLE_SECONDS = 0.05  # For a system that does not list a process's threads.

_BY_CLIENT = "an asyncio client was connected in the thread that forked, or on a stopped loop"
_BY_OTHERS = "gRPC was still running, probably for another library"


class Connection(Protocol):
    loop: asyncio.AbstractEventLoop

    @property
    def is_open(self) -> bool: ...

    async def hang_up(self) -> None: ...

    def let_go(self) -> None:
        """Once it is closed, drops all of gRPC's objects. Any thread may call it."""


class Inheritable(Protocol):
    def after_fork(self) -> None:
        """In the child, drops what is the parent's: its calls in progress, and its ids."""


class _Forks:
    def __init__(self) -> None:
        self.connections = weakref.WeakSet[Connection]()
        self.inheritables = weakref.WeakSet[Inheritable]()
        self.lock = threading.RLock()  # Held during a fork, and while a connection is made.
        self.has_connected = False
        self.broken = ""  # Why gRPC cannot be used in this process.
        self._obstacle = ""  # Why it could not be shut down for the last fork.

    def before(self) -> None:
        self.lock.acquire()
        if self.has_connected and not self.broken:
            seconds = _IMPATIENT_SECONDS if self._obstacle == _BY_OTHERS else _SHUTDOWN_SECONDS
            self._obstacle = _BY_OTHERS  # In case this is interrupted.
            self._obstacle = self._shut_down(time.monotonic() + seconds)

    def _shut_down(self, deadline: float) -> str:
        """Returns the obstacle, if there is one."""
        connections = [each for each in self.connections if each.is_open]
        own_loop = asyncio._get_running_loop()
        if any(each.loop is own_loop or not each.loop.is_running() for each in connections):
            return _BY_CLIENT
        for each in connections:
            with contextlib.suppress(RuntimeError):  # Its loop has just been closed.
                asyncio.run_coroutine_threadsafe(each.hang_up(), each.loop)
        pause = _POLL_SECONDS
        while _grpc_is_running():
            if time.monotonic() > deadline:
                return _BY_OTHERS
            if not any(each.is_open for each in connections):
                for each in self.connections:
                    each.let_go()
                _collect_garbage()
                pause *= 2
            time.sleep(min(pause, _IMPATIENT_SECONDS))
        return ""

    def in_parent(self) -> None:
        self.lock.release()

    def in_child(self) -> None:
        self.lock = threading.RLock()
        self.broken = self.broken or self._obstacle
        for each in self.inheritables:
            each.after_fork()


def _collect_garbage() -> None:
    """gRPC's calls are in reference cycles. A server that forks may just have frozen them."""
    was_frozen = gc.get_freeze_count()
    gc.unfreeze()
    gc.collect()
    if was_frozen:
        gc.freeze()


def _grpc_is_running() -> bool:
    if any(_POLLER in thread.name for thread in threading.enumerate()):
        return True
    if not (threads := list(Path("/proc/self/task").glob("*/comm"))):
        time.sleep(_SETTLE_SECONDS)
    for thread in threads:
        with contextlib.suppress(OSError):  # It has ended.
            if thread.read_text(errors="replace").startswith(_CORE_THREADS):
                return True
    return False


_forks = _Forks()
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(
        before=_forks.before, after_in_parent=_forks.in_parent, after_in_child=_forks.in_child
    )


def reset_in_child(inheritable: Inheritable) -> None:
    _forks.inheritables.add(inheritable)


def close_before(connection: Connection) -> None:
    _forks.connections.add(connection)


def _check_usable() -> None:
    if _forks.broken:
        raise Error(
            "this process cannot call the cluster, as it comes from a fork() at which "
            f"{_forks.broken}; close that before the fork, or start processes with "
            "multiprocessing's method 'spawn' or 'forkserver', or gunicorn without --preload"
        )


@contextlib.asynccontextmanager
async def connecting() -> AsyncIterator[None]:
    """Waits out a fork, and holds the next one off. The block must not await."""
    _check_usable()
    while not _forks.lock.acquire(blocking=False):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)
    # gRPC's own fork handlers abort children if grpc.aio is running. It reads this at its start.
    is_default = not _forks.has_connected and _SUPPORT_VARIABLE not in os.environ
    if is_default:
        os.environ[_SUPPORT_VARIABLE] = "0"
    try:
        yield
    finally:
        if is_default:
            del os.environ[_SUPPORT_VARIABLE]
        _forks.has_connected = True
        _forks.lock.release()
