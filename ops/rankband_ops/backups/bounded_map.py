"""Doing many jobs a few at a time, which is what bounds the memory of a backup and a restore."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from rankband_coordinator.tasks import first_cause

Item = TypeVar("Item")

CALL_SECONDS = 60.0  # How long one call to a node is retried: enough to sit out a failover.

_AT_ONCE = 4


async def bounded_map(items: Iterable[Item], job: Callable[[Item], Awaitable[object]]) -> None:
    """The first failure stops the rest, and is raised."""
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await job(item)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_AT_ONCE):
                tasks.create_task(work())
    except ExceptionGroup as failures:
        raise first_cause(failures) from None
