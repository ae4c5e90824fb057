"""Keeps a few batches in flight, so that the file is read while the nodes work."""

import asyncio
import zlib
from collections.abc import AsyncIterable, Awaitable, Callable

from rankband import limits
from rankband.results import Submit

LANES = 4

_ROWS_A_TURN = 50  # Batches and their replies move only while the reading pauses.

Batch = list[tuple[int, Submit]]


async def send_in_lanes(
    rows: AsyncIterable[tuple[int, Submit]],
    row_count: int,
    send: Callable[[Batch], Awaitable[None]],
) -> None:
    """A player keeps to one lane, and a lane sends one batch at a time: her rows stay in order."""
    lanes = LANES if row_count > limits.SUBMIT_ROWS else 1
    filling: list[Batch] = [[] for _ in range(lanes)]
    in_flight: dict[int, asyncio.Future[None]] = {}

    async def flush(lane: int) -> None:
        if lane in in_flight:
            await in_flight[lane]
        in_flight[lane] = asyncio.ensure_future(send(filling[lane]))
        filling[lane] = []

    try:
        async for row in rows:
            lane = zlib.crc32(row[1].player.encode()) % lanes
            filling[lane].append(row)
            if len(filling[lane]) == limits.SUBMIT_ROWS:
                await flush(lane)
            elif not len(filling[lane]) % _ROWS_A_TURN:
                await asyncio.sleep(0)
        for lane in range(lanes):
            await flush(lane)
        await asyncio.gather(*in_flight.values())
    finally:
        for sending in in_flight.values():
            sending.cancel()
        await asyncio.gather(*in_flight.values(), return_exceptions=True)
