"""Fetching some periods from every partition, and sorting them by key on the way."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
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

_TABLES = (Table.ENTRIES, Table.EXTRAS)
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
        for table, view in zip(_TABLES, views, strict=True):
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
        if not definition or any(map(definition.schedule.is_gone, request.periods)):
            raise Outdated("the period has left the ledger")
        views = [ledger.view(table) for table in _TABLES]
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
async def exported(
    host: Host, scratch: Path, definition: Definition, spans: Sequence[Span]
) -> AsyncIterator[Contents]:
    """Large contents lie in files under `scratch`, so memory stays bounded."""
    disk = host.storage.disk
    await offload(lambda: disk.remove(scratch))
    try:
        shelf = await offload(lambda: Shelf(host.storage, scratch, [*_TABLES, _KEYS]))
        async with asyncio.TaskGroup() as tasks:
            merging = tasks.create_task(shelf.keep_merging())
            cut = await _fetch(host, shelf, definition, spans)
            for name in shelf.sets:
                await shelf.purge(name, lambda keys: np.ones(len(keys), bool))
            merging.cancel()
        yield Contents(cut, *(sorted_set.view() for sorted_set in shelf.sets.values()))
    finally:
        await offload(lambda: disk.remove(scratch))


async def _fetch(
    host: Host, shelf: Shelf, definition: Definition, spans: Sequence[Span]
) -> tuple[int, ...]:
    turns = asyncio.Semaphore(_EXPORTS_AT_ONCE)

    async def fetch(partition: int, source: str) -> int:
        request = pb.ExportRequest(
            partition=partition,
            definition=reference(definition),
            periods=[span.prefix for span in spans],
            pin=secrets.token_hex(12),
        )
        reply = begun = await host.peers.call(source, EXPORT, request)
        while not reply.done:
            request.cursor = reply.cursor
            async with turns:
                if not await shelf.has_room():
                    raise Unavailable(shelf.trouble)
                reply = await host.peers.call(source, EXPORT, request)
                for edit in reply.rows:
                    shelf.apply(edit.table, rows := Level.unpack(edit.runs))
                    if rows and edit.table == Table.ENTRIES:
                        shelf.apply(_KEYS, await offload(partial(rows.rekeyed, keys_of)))
        return begun.position

    async with asyncio.TaskGroup() as tasks:
        partitions = host.mirror.state.partitions.values()
        fetches = [tasks.create_task(fetch(p.number, p.primary)) for p in partitions]
    return tuple(each.result() for each in fetches)
