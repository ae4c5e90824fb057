"""Fetching some periods from every partition, and sorting them by key on the way."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rankband.definition import Definition
from rankband.errors import CutTooOld, Outdated, Unavailable
from rankband.periods import Span
from rankband.text import SEPARATOR
from rankband.wire.methods import reference
from rankband.wire.packing import Keys
from rankband_node.archive.writer import Contents
from rankband_node.ledger.draft import ENTRIES, PATCHES
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.offload import offload
from rankband_node.peer_methods import EXPORT
from rankband_node.pins import Pins
from rankband_node.replication.lead import Host
from rankband_node.replication.partitions import Partitions
from rankband_node.settings import Settings
from rankband_node.sorted_set import Level, View
from rankband_node.storage.shelf import Shelf
from rankband_protos.internal import peer_pb2 as pb

_KEYS = "keys"
_EXPORTS_AT_ONCE = 2


class ExportSource:
    """The ledger's end. Like a copy, it sends the runs as they are, removed rows too."""

    def __init__(self, partitions: Partitions, settings: Settings) -> None:
        self._partitions = partitions
        self._chunk_keys = settings.chunk_keys
        self._pins: Pins[list[View]] = Pins(settings)

    async def export(self, request: pb.ExportRequest) -> pb.ExportReply:
        if not request.cursor:
            return await self._begin(request)
        if (views := self._pins.get(request.pin)) is None:
            raise CutTooOld("the export was left unused for too long, or its source restarted")
        first, periods = request.cursor - 1, list(request.periods)
        reply = pb.ExportReply(cursor=request.cursor + self._chunk_keys)
        for table, view in zip(PATCHES if request.patches else ENTRIES, views, strict=True):
            rows = view.slice(first, self._chunk_keys)
            kept = await offload(partial(rows.rekeyed, partial(_in_periods, periods=periods)))
            reply.rows.add(table=table, runs=kept.pack())
        reply.done = all(first + self._chunk_keys >= sum(map(len, v.levels)) for v in views)
        if reply.done:
            self._pins.drop(request.pin)
        return reply

    async def _begin(self, request: pb.ExportRequest) -> pb.ExportReply:
        primary = self._partitions.primary(request.partition)
        await primary.barrier(request.definition.revision)
        ledger = primary.ledger
        definition = ledger.catalog.by_id.get(request.definition.id)
        needed = () if request.patches else request.periods
        if not definition or any(map(definition.schedule.is_gone, needed)):
            raise Outdated("the period has left the ledger")
        views = [ledger.view(table) for table in (PATCHES if request.patches else ENTRIES)]
        if views[0].runs:
            self._pins.put(request.pin, views)
        return pb.ExportReply(position=ledger.position, cursor=1, done=not views[0].runs)


def _in_periods(rows: Keys, periods: Sequence[bytes]) -> Keys:
    starts = np.strings.find(rows, SEPARATOR) + 1
    wanted = np.zeros(len(rows), bool)
    for period in periods:
        prefixes = np.strings.slice(rows, starts, starts + len(period))
        wanted |= prefixes == np.bytes_(period)
    return rows[wanted]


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
