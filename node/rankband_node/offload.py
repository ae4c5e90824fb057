"""Running blocking work on a worker thread."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


async def offload(work: Callable[[], Result], stop: threading.Event | None = None) -> Result:
    """When cancelled, sets `stop` and waits for the work, so that no file is touched afterwards."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        if stop:
            stop.set()
        await asyncio.gather(running, return_exceptions=True)
        raise
