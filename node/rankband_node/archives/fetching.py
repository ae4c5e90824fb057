"""Fetching some periods from every partition, and sorting them by key on the way."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rankband.errors import Unavailable
from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband.transport import reference
from rankband_node.archives.writer import Contents
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.entry_overlay import ENTRIES, PATCHES
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.storage.run_store import RunStore
from rankband_node.storage.sorted_set import Level, View
from rankband_node.storage.sorted_set.merge import merge
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.methods import EXPORT

_KEYS = "keys"
_EXPORTS_AT_ONCE = 2
_SMALL_FEEDS = 8  # All the small periods of one fetch take at most this many full feeds of memory.


@contextlib.asynccontextmanager
async def sorted_contents(
    host: Host, scratch: Path, fill: Callable[[RunStore], Awaitable[Sequence[int]]]
) -> AsyncIterator[Contents]:
    """`fill` returns their cut. Large contents lie in files under `scratch`."""
    disk, wanted = host.storage.disk, (*ENTRIES, _KEYS)
    await offload(lambda: disk.remove(scratch))
    try:
        run_store = await offload(lambda: RunStore(host.storage, scratch, [*wanted, *PATCHES]))
        async with asyncio.TaskGroup() as tasks:
            merging = tasks.create_task(run_store.keep_merging())
            cut = await fill(run_store)
            await _tidy(run_store, wanted)
            merging.cancel()
        yield Contents(tuple(cut), *(run_store.sets[name].view() for name in wanted))
    finally:
        await offload(lambda: disk.remove(scratch))


async def _tidy(run_store: RunStore, tables: Sequence[str]) -> None:
    """Runs came in no order, so they must be merged before a row is looked up."""
    for name in tables:
        await run_store.purge(name, lambda keys: np.ones(len(keys), bool))


async def add_entries(run_store: RunStore, levels: Mapping[str, Level]) -> None:
    if not await run_store.has_room():
        raise Unavailable(run_store.trouble)
    for table, rows in levels.items():
        run_store.apply(table, rows)
        if rows and table == Table.ENTRIES:
            run_store.apply(_KEYS, await offload(partial(rows.rekeyed, keys_of)))


async def fetch(
    host: Host,
    run_store: RunStore,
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
            view=secrets.token_hex(12),
            patches=patches,
        )
        reply = begun = await host.peers.call(source, EXPORT, request)
        while not reply.done:
            request.cursor = reply.cursor
            async with turns:
                reply = await host.peers.call(source, EXPORT, request)
                await add_entries(run_store, {e.table: Level.unpack(e.runs) for e in reply.rows})
        return begun.position

    async with asyncio.TaskGroup() as tasks:
        partitions = host.metadata.state.partitions.values()
        fetches = [tasks.create_task(from_partition(p.number, p.primary)) for p in partitions]
    await _tidy(run_store, PATCHES if patches else ())
    return tuple(each.result() for each in fetches)


async def fetch_small(
    host: Host, wanted: Sequence[tuple[Definition, Span]]
) -> dict[bytes, Contents]:
    """The small ones among these periods, by prefix, all with one call to each partition.

    They may be of any leaderboards, and are all at one cut. The rest are left to `fetch`.
    """
    settings, partitions = host.storage.settings, host.metadata.state.partitions.values()
    newest = max((definition for definition, _ in wanted), key=lambda each: each.revision)
    small_bytes = _SMALL_FEEDS * settings.feed_bytes // len(partitions) // max(len(wanted), 8) + 1
    turns = asyncio.Semaphore(_EXPORTS_AT_ONCE)

    async def from_partition(partition: int, source: str) -> pb.ExportReply:
        request = pb.ExportRequest(
            partition=partition,
            definition=reference(newest),
            periods=[span.prefix for _, span in wanted],
            small_bytes=small_bytes,
        )
        async with turns:
            return await host.peers.call(source, EXPORT, request)

    async with asyncio.TaskGroup() as tasks:
        calls = [tasks.create_task(from_partition(p.number, p.primary)) for p in partitions]
    return await offload(partial(_joined, [call.result() for call in calls], settings.chunk_keys))


def _joined(replies: Sequence[pb.ExportReply], chunk_keys: int) -> dict[bytes, Contents]:
    """Only the periods that every partition has sent."""
    parts: dict[bytes, list[pb.PeriodRows]] = {}
    for part in (part for reply in replies for part in reply.small):
        parts.setdefault(part.period, []).append(part)
    cut = tuple(reply.position for reply in replies)

    def contents(of_partitions: Sequence[pb.PeriodRows]) -> Contents:
        edits = [edit for part in of_partitions for edit in part.rows]
        entries, extras = (
            merge([Level.unpack(e.runs) for e in edits if e.table == table], chunk_keys)
            for table in ENTRIES
        )
        return Contents(cut, View([entries]), View([extras]), View([entries.rekeyed(keys_of)]))

    return {period: contents(each) for period, each in parts.items() if len(each) == len(replies)}
