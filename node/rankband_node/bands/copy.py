"""Fetching a band's range from one partition, a piece at a time."""

import asyncio
import secrets

from rankband.errors import Error, Retry
from rankband.map import Band
from rankband_coordinator.mirror import Mirror
from rankband_node.peers.methods import COPY, Peers
from rankband_node.sorted_set import Level
from rankband_protos.internal import peer_pb2 as pb

_RETRY_SECONDS = 0.05


class Copy:
    """One partition's part of a band's range, as of one position."""

    def __init__(self, peers: Peers, mirror: Mirror, band: Band, partition: int) -> None:
        self._peers = peers
        self._mirror = mirror
        self.source = ""
        self._request = pb.CopyRequest(partition=partition, start=band.start, end=band.end)
        self.done = False
        self.progress = 0.0

    async def begin(self) -> int:
        """Waits for the partition to have a primary, and returns the position of the copy."""
        while True:
            self.source = self._mirror.state.partitions[self._request.partition].primary
            # An attempt that was given up may still arrive, and must not move this one's pin.
            self._request.pin, self._request.cursor = secrets.token_hex(12), 0
            try:
                reply = await self._ask()
                # Or this node might answer for a period that the ledger has already dropped.
                await self._mirror.reach(reply.catalog)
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
        reply = await self._peers.call(self.source, COPY, self._request)
        self._request.cursor, self.done = reply.cursor, reply.done
        self.progress = 1.0 if reply.done else reply.cursor / reply.end if reply.end else 0.0
        return reply
