"""Approximate ranks, from a histogram: some of a board's keys, with their places at one cut."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from rankband import limits
from rankband.reads.cache import Cache
from rankband.reads.reading import Reading, Walk, require_exact
from rankband.reads.target import Target
from rankband.transport.messages import Counts, Keys, pack_keys, reference, unpack_keys
from rankband.transport.router import Router
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods

_BUCKETS = 2_000


@dataclass(frozen=True)
class Histogram:
    keys: Keys
    before: Counts  # 0, then how many entries come before each key, and then the total.

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def total(self) -> int:
        return int(self.before[-1])

    def estimate(self, probes: list[bytes]) -> tuple[Counts, Counts]:
        """The ranks that these keys would have had, and how far off each can be."""
        places = self.keys.searchsorted(np.array(probes), "right")
        low, high = self.before[places], self.before[places + 1]
        # One more, as the histogram may hold an earlier entry of the same player.
        return (low + high) // 2 + 1, (high - low + 1) // 2 + 1

    @classmethod
    async def of(cls, reading: Reading) -> Self:
        total = (await reading.count()).total
        walk = Walk(reading.board, reading.end, limits.PAGE_ENTRIES, every=total // _BUCKETS + 1)
        (keys,) = (await reading.count(walks=[walk])).walked
        before = (await reading.count(keys)).before
        require_exact(reading.protocol)
        return cls(np.array(keys, np.bytes_), np.array([0, *before, total], np.int64))

    def pack(self) -> pb.HistogramReply:
        counts = self.before.astype("<i8").tobytes()
        return pb.HistogramReply(keys=pack_keys(self.keys), counts=counts)


async def fetch_histogram(
    router: Router, cache: Cache, target: Target, max_age: float
) -> Histogram:
    """One node makes a board's histogram for all clients. Each keeps it for half of `max_age`."""
    request = pb.HistogramRequest(
        definition=reference(target.definition), board=target.board, max_age=max_age / 2
    )

    async def fetch(_: float) -> Histogram:
        map, seed = await router.map(), zlib.crc32(target.board)
        reply = await router.call_any(map, seed, methods.HISTOGRAM, request)
        return Histogram(unpack_keys(reply.keys), np.frombuffer(reply.counts, "<i8"))

    key = "histogram", router.known.cluster, target.board
    return await cache.get(key, max_age / 2, limits.LONG_TIMEOUT_SECONDS, fetch)
