"""Running blocking work on a worker thread."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from rankband_node.storage.disk import SyncFailed

Result = TypeVar("Result")


async def offload(work: Callable[[], Result], stop: threading.Event | None = None) -> Result:
    """When cancelled, sets `stop` and waits for the work, so that no file is touched afterwards."""
    running = asyncio.get_running_loop().run_in_executor(None, work)
    cancelled = None
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as error:
            cancelled = error
            if stop:
                stop.set()
    # A failed fsync must end the node, whatever else is going on.
    if cancelled and not isinstance(running.exception(), SyncFailed):
        raise cancelled
    return running.result()
