"""The ledger's end of archiving: the rows of some periods, as they were at one position."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rankband.errors import CutTooOld, Outdated
from rankband.text import SEPARATOR
from rankband.wire.packing import Keys
from rankband_node.ledger.draft import ENTRIES, PATCHES
from rankband_node.offload import offload
from rankband_node.pins import Pins
from rankband_node.replication.partitions import Partitions
from rankband_node.settings import Settings
from rankband_node.sorted_set import View
from rankband_protos.internal import peer_pb2 as pb


class ExportSource:
    """Like a band's copy, it sends the runs as they are, removed rows too."""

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
