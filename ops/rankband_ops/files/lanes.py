"""Keeps a few batches in flight, so that the file is read while the nodes work."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence

from rankband import limits
from rankband.results import Submit

LANES = 4


async def send_in_lanes(
    blocks: Iterable[tuple[Sequence[int], list[Submit]]],
    row_count: int,
    send: Callable[[list[int], list[Submit]], Awaitable[None]],
) -> None:
    """A player keeps to one lane, and a lane sends one batch at a time: the rows stay in order.

    Blocks and batches are the rows' numbers, and their submits.
    """
    lanes = range(LANES if row_count > limits.SUBMIT_ROWS else 1)
    waiting: list[tuple[list[int], list[Submit]]] = [([], []) for _ in lanes]
    in_flight: dict[int, asyncio.Future[None]] = {}

    async def flush(lane: int) -> None:
        if lane in in_flight:
            await in_flight[lane]
        (numbers, submits), rows = waiting[lane], limits.SUBMIT_ROWS
        in_flight[lane] = asyncio.ensure_future(send(numbers[:rows], submits[:rows]))
        del numbers[:rows], submits[:rows]

    try:
        for numbers, submits in blocks:
            for number, submit in zip(numbers, submits, strict=True):
                its_numbers, its_submits = waiting[hash(submit.player) % len(lanes)]
                its_numbers.append(number)
                its_submits.append(submit)
            for lane in lanes:
                while len(waiting[lane][0]) >= limits.SUBMIT_ROWS:
                    await flush(lane)
            await asyncio.sleep(0)  # Batches and their replies move only while the reading pauses.
        for lane in lanes:
            await flush(lane)
        await asyncio.gather(*in_flight.values())
    finally:
        for sending in in_flight.values():
            sending.cancel()
        await asyncio.gather(*in_flight.values(), return_exceptions=True)
