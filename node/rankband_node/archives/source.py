"""The ledger's end of archiving: the rows of some periods, as they were at one position."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from rankband.errors import CutTooOld, Outdated
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_node.concurrency.retained import Retained
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.entry_overlay import ENTRIES, PATCHES
from rankband_node.ledger.period_index import Block, Codes, blocks_of, codes_of
from rankband_node.ledger.rows import Table
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_node.settings import Settings
from rankband_node.storage.sorted_set import Level, Run, View
from rankband_node.storage.sorted_set.merge import merge
from rankband_protos.internal import methods
from rankband_protos.internal import peer_pb2 as pb

_BLOCKS_AT_ONCE = 64  # In one reply, as each may have to be indexed first.

Blocks = Sequence[tuple[Table, Block]]


class ExportSource:
    """Like a band's copy, it sends the runs as they are, removed rows too."""

    def __init__(self, partitions: Partitions, settings: Settings) -> None:
        self._partitions = partitions
        self._settings = settings
        self._views: Retained[Blocks] = Retained(settings)

    @rpc(methods.EXPORT, "node")
    async def export(self, request: pb.ExportRequest) -> pb.ExportReply:
        if not request.cursor:
            return await self._begin(request)
        if (blocks := self._views.get(request.view)) is None:
            raise CutTooOld("the export was left unused for too long, or its source restarted")
        reply = await offload(partial(self._next_piece, blocks, request))
        if reply.done:
            self._views.drop(request.view)
        return reply

    async def _begin(self, request: pb.ExportRequest) -> pb.ExportReply:
        primary = self._partitions.primary(request.partition)
        await primary.barrier(request.definition.revision)
        ledger = primary.ledger
        for period in request.periods:
            definition = ledger.catalog.by_id.get(int.from_bytes(period[:LEADERBOARD_BYTES]))
            if not definition or (not request.patches and definition.schedule.is_gone(period)):
                raise Outdated("the period has left the ledger")
        views = {table: ledger.view(table) for table in (PATCHES if request.patches else ENTRIES)}
        blocks = self._blocks(views)
        reply = pb.ExportReply(position=ledger.position, cursor=1, done=True)
        if request.small_bytes:
            reply.small.extend(await offload(lambda: list(self._small(blocks, request))))
        elif blocks:
            self._views.put(request.view, blocks)
            reply.done = False
        return reply

    def _blocks(self, views: Mapping[Table, View]) -> Blocks:
        rows = self._settings.chunk_keys
        return [(table, block) for table, view in views.items() for block in blocks_of(view, rows)]

    def _next_piece(self, blocks: Blocks, request: pb.ExportRequest) -> pb.ExportReply:
        reply, periods = pb.ExportReply(cursor=request.cursor), codes_of(list(request.periods))
        room = self._settings.feed_bytes
        found: dict[Table, list[Run]] = {}  # A reply names each table once.
        for table, block in blocks[request.cursor - 1 : request.cursor - 1 + _BLOCKS_AT_ONCE]:
            reply.cursor += 1
            if rows := _rows_of(block, periods):
                found.setdefault(table, []).extend(rows.runs)
                room -= rows.nbytes
            if room <= 0:
                break
        for table, runs in found.items():
            reply.rows.add(table=table, runs=Level(runs).pack())
        reply.done = reply.cursor > len(blocks)
        return reply

    def _small(self, blocks: Blocks, request: pb.ExportRequest) -> Iterator[pb.PeriodRows]:
        periods = codes_of(list(request.periods))
        sizes = np.zeros((len(periods), len(blocks)), np.int64)
        for number, (_, block) in enumerate(blocks):
            sizes[:, number] = block.counts(periods) * block.run.keys.itemsize
        for place in np.flatnonzero(sizes.sum(axis=1) <= request.small_bytes).tolist():
            levels: dict[Table, list[Level]] = {}
            for table, block in map(blocks.__getitem__, np.flatnonzero(sizes[place]).tolist()):
                levels.setdefault(table, []).append(_rows_of(block, periods[place : place + 1]))
            found = pb.PeriodRows(period=request.periods[place])
            for table, parts in levels.items():
                found.rows.add(table=table, runs=merge(parts, self._settings.chunk_keys).pack())
            yield found


def _rows_of(block: Block, periods: Codes) -> Level:
    rows = block.rows_in(periods)
    return Level([Run(rows, block.run.removed)]) if len(rows) else Level()
