"""A cut: one position for each partition."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from rankband.errors import InvalidArgument
from rankband.model import cursors

CLUSTER_ID_BYTES = 8


@dataclass(frozen=True)
class Cut:
    cluster: str  # In hex. Positions mean nothing in another cluster.
    positions: tuple[int, ...]

    def raised(self, positions: Iterable[int]) -> Self:
        """The earliest cut that is at or after both this one and `positions`."""
        others = tuple(positions)
        if others == self.positions:
            return self  # With its token, which may have been made already.
        return type(self)(self.cluster, tuple(map(max, self.positions, others)))

    def including(self, other: Self | None) -> Self:
        """Like `raised`, for a cut that a caller brought along."""
        if other is None:
            return self
        if other.cluster != self.cluster or len(other.positions) != len(self.positions):
            raise InvalidArgument("the cut or cursor comes from another cluster")
        return self.raised(other.positions)

    def with_position(self, partition: int, position: int) -> Self:
        """This cut with one partition put at exactly this position."""
        old = self.positions
        if old[partition] == position:
            return self
        return type(self)(self.cluster, (*old[:partition], position, *old[partition + 1 :]))

    @cached_property
    def token(self) -> str:
        """The form that callers see, store and pass on as `min_cut`."""
        packed = struct.pack(f">{len(self.positions)}Q", *self.positions)
        return cursors.seal("cut", bytes.fromhex(self.cluster) + packed)

    @classmethod
    def parse(cls, token: object) -> Self:
        payload = cursors.unseal("cut", token)
        cluster, packed = payload[:CLUSTER_ID_BYTES], payload[CLUSTER_ID_BYTES:]
        if not packed or len(packed) % 8:
            raise cursors.malformed("cut", token)
        return cls(cluster.hex(), struct.unpack(f">{len(packed) // 8}Q", packed))
