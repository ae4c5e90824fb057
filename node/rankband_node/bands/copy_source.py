"""The ledger's end of the copies that bands start from."""

import numpy as np

from rankband.errors import CutTooOld
from rankband.wire.packing import Keys
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.offload import offload
from rankband_node.pins import Pins
from rankband_node.replication.partitions import Partitions
from rankband_node.settings import Settings
from rankband_node.sorted_set import Level, View
from rankband_protos.internal import peer_pb2 as pb


class CopySource:
    def __init__(self, partitions: Partitions, settings: Settings) -> None:
        self._partitions = partitions
        self._settings = settings
        self._copies: Pins[tuple[int, View]] = Pins(settings)

    async def copy(self, request: pb.CopyRequest) -> pb.CopyReply:
        """Sends the runs as they are, removed keys too. They add up in the band as they do here."""
        if not request.cursor:
            ledger = self._partitions.primary(request.partition).ledger
            view = ledger.view(Table.ENTRIES)
            if view.runs:
                self._copies.put(request.pin, (ledger.position, view))
            return pb.CopyReply(
                position=ledger.position,
                cursor=1,
                done=not view.runs,
                catalog=ledger.catalog.revision,
            )
        pinned = self._copies.get(request.pin)
        if pinned is None:
            raise CutTooOld("the copy was left unused for too long, or its source restarted")
        position, view = pinned
        first, count = request.cursor - 1, self._settings.chunk_keys
        keys = await offload(
            lambda: _keys_between(view.slice(first, count), request.start, request.end)
        )
        end = sum(map(len, view.levels))
        done = first + count >= end
        if done:
            self._copies.drop(request.pin)
        return pb.CopyReply(
            position=position, runs=keys.pack(), cursor=request.cursor + count, done=done, end=end
        )


def _keys_between(entries: Level, start: bytes, end: bytes) -> Level:
    def rekey(rows: Keys) -> Keys:
        keys = keys_of(rows)
        return keys[(keys >= np.bytes_(start)) & (keys < np.bytes_(end))]

    return entries.rekeyed(rekey)
