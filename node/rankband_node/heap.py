"""Giving freed memory back to the system."""

import asyncio
import ctypes

from rankband_node.offload import offload

_SECONDS = 5.0
_M_ARENA_MAX = -8


def share_heap() -> None:
    """glibc would give each thread an arena, and keep up to 64 MiB of each even when asked."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


async def keep_trimming_heap() -> None:
    """glibc keeps what merges have freed until it is asked."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_SECONDS)
        await offload(lambda: trim(0))
