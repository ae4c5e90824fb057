"""A band with its weight, and what its parts would weigh."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from rankband.model.map import Band
from rankband_coordinator.placement.steps import NEW
from rankband_coordinator.report import NO_REPORT, Reports


@dataclass(frozen=True)
class Piece:
    band: Band
    entries: float
    nbytes: float
    writes: float  # Each replica applies them all.
    reads: float  # The replicas share them.
    quantiles: Sequence[bytes] = ()  # Keys that divide its entries evenly.
    hot_keys: Sequence[bytes] = ()  # Keys that divide its load evenly.

    @classmethod
    def of(cls, band: Band, reports: Reports) -> Self:
        replicas = [reports.get(node, NO_REPORT).band(band.id) for node in band.nodes]
        fullest = max(replicas, key=lambda report: report.entries)
        busiest = max(replicas, key=lambda report: report.writes + report.reads)
        return cls(
            band,
            fullest.entries,
            fullest.nbytes,
            max(report.writes for report in replicas),
            sum(report.reads for report in replicas),
            list(map(bytes.fromhex, fullest.quantiles)),
            list(map(bytes.fromhex, busiest.hot_keys)),
        )

    @property
    def load(self) -> float:
        """Rows a second on each replica."""
        return self.writes + self.reads / max(1, len(self.band.nodes))

    def on(self, nodes: Sequence[str]) -> Self:
        return replace(self, band=replace(self.band, nodes=tuple(nodes)))

    def boundaries(self, parts: int, *, by_load: bool) -> list[bytes]:
        """Fewer than asked for if the keys repeat, as when all the load is on one player."""
        keys = self.hot_keys if by_load else self.quantiles
        places = (max(0, round((len(keys) + 1) * part / parts) - 1) for part in range(1, parts))
        chosen = {keys[place] for place in places if place < len(keys)}
        return sorted(key for key in chosen if self.band.start < key < self.band.end)

    def split(self, boundaries: Sequence[bytes]) -> list[Self]:
        parts = []
        for start, end in pairwise([self.band.start, *boundaries, self.band.end]):
            size = self._share(self.quantiles, start, end)
            heat = self._share(self.hot_keys or self.quantiles, start, end)
            band = Band(
                NEW, start, end, self.band.nodes, self.band.manual and start == self.band.start
            )
            weights = self.entries * size, self.nbytes * size, self.writes * heat, self.reads * heat
            parts.append(type(self)(band, *weights))
        return parts

    def _share(self, keys: Sequence[bytes], start: bytes, end: bytes) -> float:
        def before(bound: bytes) -> float:
            if bound in (self.band.start, self.band.end):
                return float(bound == self.band.end)
            place = bisect_left(keys, bound)
            return (place + (1 if bound in keys else 0.5)) / (len(keys) + 1)

        return before(end) - before(start)

    def joined(self, other: Self) -> Self:
        band = replace(self.band, id=NEW, end=other.band.end)
        weights = ("entries", "nbytes", "writes", "reads")
        return type(self)(band, *(getattr(self, name) + getattr(other, name) for name in weights))
