"""The map: partitions, bands and the nodes that hold them."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from rankband.errors import InvalidArgument, quoted


@dataclass(frozen=True)
class Node:
    id: str  # Belongs to a data directory, so it outlasts a change of address.
    address: str  # Empty for a node without etcd: it is wherever the client found it.
    zone: str = ""
    labels: tuple[str, ...] = ()
    peer_address: str = ""  # Where other nodes reach it.


@dataclass(frozen=True)
class Partition:
    number: int
    epoch: int  # Grows when a primary is chosen, and again each time that one starts.
    primary: str  # Empty while there is none.
    replicas: tuple[str, ...]  # The nodes that should hold it. The first should be its primary.
    # The logs that hold every committed record, by node. Empty until the first record commits.
    in_sync: Mapping[str, str]

    def has_peers(self, node_id: str) -> bool:
        return any(node != node_id for node in (*self.replicas, *self.in_sync))

    def is_on(self, node_id: str) -> bool:
        return node_id in self.replicas or node_id in self.in_sync


@dataclass(frozen=True)
class Band:
    id: int  # Never reused, and a band's range never changes: an id stands for a range.
    start: bytes
    end: bytes  # Not included.
    nodes: tuple[str, ...]
    manual: bool = False  # Its start was set by hand, and the planner may not remove it.


@dataclass(frozen=True)
class Map:
    cluster: str
    version: int
    nodes: Mapping[str, Node]
    partitions: tuple[Partition, ...]  # In order of number.
    bands: tuple[Band, ...]  # In key order; together they cover every key once.
    away: tuple[str, ...]  # Nodes that are down or stopping.

    def partition_of(self, player: bytes) -> int:
        return zlib.crc32(player) * len(self.partitions) >> 32

    def holds_all(self, partition: int, players: Sequence[bytes]) -> bool:
        if (count := len(self.partitions)) == 1:
            return partition == 0
        hashes = list(map(zlib.crc32, players))
        return min(hashes) * count >> 32 == partition == max(hashes) * count >> 32

    def by_partition(self, players: Sequence[bytes]) -> dict[int, Sequence[int]]:
        """The indexes of these players, under the number of the partition that holds each."""
        count = len(self.partitions)
        if count == 1:
            return {0: range(len(players))} if players else {}
        groups: dict[int, list[int]] = {}
        for index, hashed in enumerate(map(zlib.crc32, players)):
            groups.setdefault(hashed * count >> 32, []).append(index)
        return dict(groups)

    def bands_between(self, start: bytes, end: bytes) -> tuple[Band, ...]:
        """The bands that overlap the range from `start` to before `end`."""
        return self.bands[bisect_right(self._starts, start) - 1 : bisect_left(self._starts, end)]

    @cached_property
    def _starts(self) -> list[bytes]:
        return [band.start for band in self.bands]


def split_address(address: object) -> tuple[str, int]:
    """The host and port of "HOST:PORT". An IPv6 host keeps its brackets."""
    host, _, port = address.rpartition(":") if isinstance(address, str) else ("", "", "")
    plain_host = host and host.isprintable() and not set(host) & set(" /,")
    if not (
        plain_host and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536
    ):
        raise InvalidArgument(f"an address must look like HOST:PORT, not {quoted(address)}")
    return host, int(port)
