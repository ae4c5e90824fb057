"""Reading an archive. Any node answers for it as one partition and one band would."""

import zlib
from collections.abc import Sequence

from rankband.calls.reading import Counted, Reading, Walk
from rankband.calls.router import Router
from rankband.calls.target import Target
from rankband.cut import Cut
from rankband.map import Band
from rankband.wire import methods
from rankband_protos.internal import client_pb2 as pb


async def start_reading(
    router: Router, target: Target, min_cut: Cut | None, pin: str = ""
) -> Reading:
    kind = ArchiveReading if target.is_archived else Reading
    return kind(router, await router.map(), target, min_cut, pin)


class ArchiveReading(Reading):
    def _find_bands(self) -> Sequence[Band]:
        return [Band(0, self.board, self.end, ())]

    def _group(self, players: Sequence[bytes]) -> dict[int, Sequence[int]]:
        return {0: range(len(players))} if players else {}

    async def _ask_ledger(self, request: pb.LookupRequest) -> pb.LookupReply:
        request.period, request.rewrites = self.span.prefix, self.definition.timeline.rewrites
        reply = await self._router.call_any(self.map, self._seed, methods.ARCHIVE_LOOKUP, request)
        self._router.saw_time(reply.time_us)
        return reply

    async def _ask_bands(self, shares: list[list[bytes]], walks: Sequence[Walk]) -> Counted:
        request = self._request([0], shares, walks, (), pb.CountRequest.REST_FIXED)
        request.period, request.rewrites = self.span.prefix, self.definition.timeline.rewrites
        request.pinned = bool(self._pin and self._last)  # But to no one node.
        reply = await self._router.call_any(self.map, self._seed, methods.ARCHIVE_COUNT, request)
        self._router.saw_time(reply.time_us)
        return Counted({"": [0]}, "", [reply], self.cut.positions, exact=True, cut_off=False)

    @property
    def _seed(self) -> int:
        """One board's reads go to one node, which then has its row groups at hand."""
        return zlib.crc32(self.board)
