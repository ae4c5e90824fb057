"""A feed: what some partitions have committed, cut up by band."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple, Self

from rankband.model.map import Band
from rankband_node.ledger.record import Prerequisite
from rankband_node.storage.sorted_set import Level
from rankband_node.storage.sorted_set.level import FEW_KEYS, ListLevel
from rankband_protos.internal import peer_pb2 as pb

FOLLOWING, LOST, MOVED = pb.Stretch.STATE_FOLLOWING, pb.Stretch.STATE_LOST, pb.Stretch.STATE_MOVED

Changes = dict[int, list[tuple[int, Level]]]  # By band: positions and keys, the oldest first.


class Stretch(NamedTuple):
    """One partition's changes after one position, up to another."""

    partition: int
    after: int
    position: int
    newest: int  # The partition's newest committed position.
    changes: Changes  # These may be of other bands than the feed is for.
    state: "pb.Stretch.State.ValueType" = FOLLOWING
    prerequisites: Sequence[tuple[int, Prerequisite]] = ()  # Each after its record's position.


class Feed(NamedTuple):
    bands: Sequence[int]
    stretches: Sequence[Stretch]
    settled: bool = False  # Every node that holds bands is being sent these positions.

    def pack(self) -> pb.Feed:
        message, bands = pb.Feed(bands=self.bands, settled=self.settled), set(self.bands)
        for partition, after, position, newest, changes, state, prerequisites in self.stretches:
            stretch = message.stretches.add(
                partition=partition, state=state, after=after, position=position, newest=newest
            )
            for at, needed in prerequisites:
                stretch.prerequisites[at].partition, stretch.prerequisites[at].position = needed
            add = stretch.changes.add
            for band in filter(bands.__contains__, changes):
                for at, keys in changes[band]:
                    if keys.size > FEW_KEYS:
                        add(position=at, band=band, runs=keys.pack())
                    else:
                        added, removed = keys.sides()
                        add(position=at, band=band, added=added, removed=removed)
        return message

    @classmethod
    def unpack(cls, message: pb.Feed) -> Self:
        stretches = []
        for s in message.stretches:
            changes: Changes = {}
            for change in s.changes:
                runs = change.runs
                keys = Level.unpack(runs) if runs else ListLevel(change.added[:], change.removed[:])
                changes.setdefault(change.band, []).append((change.position, keys))
            needed = [
                (at, Prerequisite(each.partition, each.position))
                for at, each in (s.prerequisites.items() if s.prerequisites else ())
            ]
            stretches.append(
                Stretch(s.partition, s.after, s.position, s.newest, changes, s.state, needed)
            )
        return cls(message.bands[:], stretches, message.settled)


class Audience:
    """The bands that a node feeds. Those that a step is building overlap those of the map."""

    def __init__(self, bands: Sequence[Band]) -> None:
        self.bands = bands
        self.ids = {band.id for band in bands}
        self.by_node: dict[str, list[int]] = {}
        self._bounds = sorted({bound for band in bands for bound in (band.start, band.end)})
        # For the keys that have so many bounds up to them, the bands that hold them.
        self._holding: list[list[int]] = [[] for _ in range(len(self._bounds) + 1)]
        for band in {band.id: band for band in bands}.values():
            first, last = (bisect_left(self._bounds, each) for each in (band.start, band.end))
            for holding in self._holding[first + 1 : last + 1]:
                holding.append(band.id)
        for band in bands:
            for node in band.nodes:
                self.by_node.setdefault(node, []).append(band.id)

    def parts_of(self, keys: Level) -> list[tuple[int, Level]]:
        """Each with the id of a band that holds it."""
        parts = {1: keys} if len(self._bounds) == 2 and keys else keys.split(self._bounds)
        return [(band, part) for number, part in parts.items() for band in self._holding[number]]
