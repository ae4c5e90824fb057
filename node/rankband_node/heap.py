"""Giving freed memory back to the system."""

import asyncio
import ctypes

from rankband_node.offload import offload

_SECONDS = 5.0


async def keep_trimming_heap() -> None:
    """glibc keeps what merges have freed, in an arena for each thread, until it is asked."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_SECONDS)
        await offload(lambda: trim(0))
