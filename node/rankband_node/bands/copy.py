"""Copying a band's range from one partition, a piece at a time: both ends of it."""

import asyncio
import secrets

import numpy as np

from rankband.errors import CutTooOld, Error, Retry
from rankband.model.map import Band
from rankband.transport import Keys
from rankband_node.concurrency.retained import Retained
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_node.settings import Settings
from rankband_node.storage.sorted_set import Level, View
from rankband_protos.internal import methods
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.methods import COPY

_RETRY_SECONDS = 0.05


class Copy:
    """One partition's part of a band's range, as of one position."""

    def __init__(self, host: Host, band: Band, partition: int) -> None:
        self._host = host
        self.source = ""
        self._request = pb.CopyRequest(partition=partition, start=band.start, end=band.end)
        self.done = False
        self.progress = 0.0

    async def begin(self) -> int:
        """Waits for the partition to have a primary, and returns the position of the copy."""
        while True:
            self.source = self._host.metadata.state.partitions[self._request.partition].primary
            # An attempt that was given up may still arrive, and must not move this one's view.
            self._request.view, self._request.cursor = secrets.token_hex(12), 0
            try:
                reply = await self._ask()
                # Otherwise this node might answer for a period that the ledger has already dropped.
                await self._host.metadata.reach(reply.catalog)
                return reply.position
            except Error:
                await asyncio.sleep(_RETRY_SECONDS)

    async def next_piece(self) -> Level:
        """Raises `Retry` if the whole copy must begin again."""
        try:
            return Level.unpack((await self._ask()).runs)
        except Error as error:
            raise Retry(str(error)) from None

    async def _ask(self) -> pb.CopyReply:
        reply = await self._host.peers.call(self.source, COPY, self._request)
        self._request.cursor, self.done = reply.cursor, reply.done
        self.progress = 1.0 if reply.done else reply.cursor / reply.end if reply.end else 0.0
        return reply


class CopySource:
    def __init__(self, partitions: Partitions, settings: Settings) -> None:
        self._partitions = partitions
        self._settings = settings
        self._copies: Retained[tuple[int, View]] = Retained(settings)

    @rpc(methods.COPY, "node")
    async def copy(self, request: pb.CopyRequest) -> pb.CopyReply:
        """Sends the runs as they are, removed keys too. They add up in the band as they do here."""
        if not request.cursor:
            ledger = self._partitions.primary(request.partition).ledger
            view = ledger.view(Table.ENTRIES)
            if view.runs:
                self._copies.put(request.view, (ledger.position, view))
            return pb.CopyReply(
                position=ledger.position,
                cursor=1,
                done=not view.runs,
                catalog=ledger.catalog.revision,
            )
        retained = self._copies.get(request.view)
        if retained is None:
            raise CutTooOld("the copy was left unused for too long, or its source restarted")
        position, view = retained
        first, count = request.cursor - 1, self._settings.chunk_keys
        keys = await offload(
            lambda: _keys_between(view.slice(first, count), request.start, request.end)
        )
        end = sum(map(len, view.levels))
        done = first + count >= end
        if done:
            self._copies.drop(request.view)
        return pb.CopyReply(
            position=position, runs=keys.pack(), cursor=request.cursor + count, done=done, end=end
        )


def _keys_between(entries: Level, start: bytes, end: bytes) -> Level:
    def rekey(rows: Keys) -> Keys:
        keys = keys_of(rows)
        return keys[(keys >= np.bytes_(start)) & (keys < np.bytes_(end))]

    return entries.rekeyed(rekey)
