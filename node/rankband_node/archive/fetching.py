"""Fetching some periods from every partition, and sorting them by key on the way."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rankband.definition import Definition
from rankband.errors import Unavailable
from rankband.periods import Span
from rankband.wire.methods import reference
from rankband_node.archive.writer import Contents
from rankband_node.host import Host
from rankband_node.ledger.draft import ENTRIES, PATCHES
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.offload import offload
from rankband_node.peer_methods import EXPORT
from rankband_node.sorted_set import Level
from rankband_node.storage.shelf import Shelf
from rankband_protos.internal import peer_pb2 as pb

_KEYS = "keys"
_EXPORTS_AT_ONCE = 2


@contextlib.asynccontextmanager
async def sorted_contents(
    host: Host, scratch: Path, fill: Callable[[Shelf], Awaitable[Sequence[int]]]
) -> AsyncIterator[Contents]:
    """`fill` returns their cut. Large contents lie in files under `scratch`."""
    disk, wanted = host.storage.disk, (*ENTRIES, _KEYS)
    await offload(lambda: disk.remove(scratch))
    try:
        shelf = await offload(lambda: Shelf(host.storage, scratch, [*wanted, *PATCHES]))
        async with asyncio.TaskGroup() as tasks:
            merging = tasks.create_task(shelf.keep_merging())
            cut = await fill(shelf)
            await _tidy(shelf, wanted)
            merging.cancel()
        yield Contents(tuple(cut), *(shelf.sets[name].view() for name in wanted))
    finally:
        await offload(lambda: disk.remove(scratch))


async def _tidy(shelf: Shelf, tables: Sequence[str]) -> None:
    """Runs came in no order, so they must be merged before a row is looked up."""
    for name in tables:
        await shelf.purge(name, lambda keys: np.ones(len(keys), bool))


async def add_entries(shelf: Shelf, levels: Mapping[str, Level]) -> None:
    if not await shelf.has_room():
        raise Unavailable(shelf.trouble)
    for table, rows in levels.items():
        shelf.apply(table, rows)
        if rows and table == Table.ENTRIES:
            shelf.apply(_KEYS, await offload(partial(rows.rekeyed, keys_of)))


async def fetch(
    host: Host,
    shelf: Shelf,
    definition: Definition,
    spans: Sequence[Span],
    *,
    patches: bool = False,
) -> tuple[int, ...]:
    turns = asyncio.Semaphore(_EXPORTS_AT_ONCE)

    async def from_partition(partition: int, source: str) -> int:
        request = pb.ExportRequest(
            partition=partition,
            definition=reference(definition),
            periods=[span.prefix for span in spans],
            pin=secrets.token_hex(12),
            patches=patches,
        )
        reply = begun = await host.peers.call(source, EXPORT, request)
        while not reply.done:
            request.cursor = reply.cursor
            async with turns:
                reply = await host.peers.call(source, EXPORT, request)
                await add_entries(shelf, {e.table: Level.unpack(e.runs) for e in reply.rows})
        return begun.position

    async with asyncio.TaskGroup() as tasks:
        partitions = host.mirror.state.partitions.values()
        fetches = [tasks.create_task(from_partition(p.number, p.primary)) for p in partitions]
    await _tidy(shelf, PATCHES if patches else ())
    return tuple(each.result() for each in fetches)
