"""What each node carries, as a model that a round changes step by step."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rankband import limits
from rankband.model.map import Partition
from rankband_coordinator.metadata.records import Relocation
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.balance.piece import Piece
from rankband_coordinator.placement.hosts import hosts_for, wanted_replicas, zone_clashes
from rankband_coordinator.placement.steps import Proposal, is_moving, step_of
from rankband_coordinator.report import NO_REPORT, Reports, primary_report

_LEAST_MEAN_ENTRIES = 1_000


class Layout:
    def __init__(self, state: ClusterState, reports: Reports) -> None:
        self.state, self.tuning = state, state.tuning
        self.replicas = wanted_replicas(state)
        self.may_split = len(state.all_bands) < limits.BANDS
        self.time_us = max((report.time_us for report in reports.values()), default=0)
        self._reports = reports
        self._entries: defaultdict[str, float] = defaultdict(float)
        self._load: defaultdict[str, float] = defaultdict(float)
        self._bytes: defaultdict[str, float] = defaultdict(float)
        pieces = [Piece.of(band, reports) for band in state.bands]
        # What may still be changed in this round.
        self.pieces = {p.band.id: p for p in pieces if not step_of(state, p.band)}
        self.movable = {n: p for n, p in state.partitions.items() if not is_moving(state, p)}
        self.partitions = {number: p.replicas for number, p in state.partitions.items()}
        for piece in pieces:
            self._add(piece, 1)
        for partition in state.partitions.values():
            for node in partition.replicas:
                self._bytes[node] += self.partition_bytes(partition)
        for node, report in reports.items():  # Bands that are being built take room too.
            self._bytes[node] += sum(
                b.nbytes
                for b in report.bands
                if not any(band.id == b.id and node in band.nodes for band in state.bands)
            )
        hosts = max(1, len(state.hosts))
        mean_entries = sum(self._entries.values()) / hosts
        mean_load = sum(self._load.values()) / hosts
        # What is too small to matter weighs nothing.
        self._per_entry = 1 / mean_entries if mean_entries >= _LEAST_MEAN_ENTRIES else 0.0
        self._per_load = 1 / mean_load if mean_load >= self.tuning.least_load else 0.0

    def _add(self, piece: Piece, sign: int) -> None:
        for node in piece.band.nodes:
            self._entries[node] += sign * piece.entries
            self._load[node] += sign * piece.load
            self._bytes[node] += sign * piece.nbytes

    def partition_bytes(self, partition: Partition) -> int:
        return primary_report(self._reports, partition).nbytes

    def shares(self, piece: Piece) -> tuple[float, float]:
        """One replica's entries and load, over the mean of the nodes."""
        return piece.entries * self._per_entry, piece.load * self._per_load

    def ratios(self, node: str) -> tuple[float, float]:
        """The node's entries and load, over the mean."""
        return self._entries[node] * self._per_entry, self._load[node] * self._per_load

    def has_room(self, node: str, nbytes: float) -> bool:
        memory = self._reports.get(node, NO_REPORT).memory_bytes
        return self._bytes[node] + nbytes <= self.tuning.fullest * memory

    def reserve(self, nodes: Iterable[str], nbytes: float) -> None:
        """Counts a copy that each of these nodes is to get."""
        for node in nodes:
            self._bytes[node] += nbytes

    def after(self, old: Sequence[Piece], new: Sequence[Piece]) -> dict[str, tuple[float, float]]:
        """The ratios that the nodes involved would have."""
        ratios: dict[str, tuple[float, float]] = {}
        for pieces, sign in ((old, -1), (new, 1)):
            for piece in pieces:
                more_entries, more_load = self.shares(piece)
                for node in piece.band.nodes:
                    entries, load = ratios.get(node) or self.ratios(node)
                    ratios[node] = entries + sign * more_entries, load + sign * more_load
        return ratios

    def gain(self, old: Sequence[Piece], new: Sequence[Piece]) -> float:
        """How much more even the nodes would be: the fall in the sum of their squared ratios."""
        after = self.after(old, new)
        return sum(_squares(self.ratios(node)) - _squares(ratios) for node, ratios in after.items())

    def place(
        self, old: Sequence[Piece], new: Iterable[Piece], *, count: int = 0, keep: bool = False
    ) -> list[Piece] | None:
        """Puts each new piece on the lightest nodes, or returns None if some has no room.

        With `keep`, a piece stays on the nodes that it has and only gains some.
        """
        placed: list[Piece] = []
        for piece in sorted(new, key=lambda piece: -sum(self.shares(piece))):
            nodes = list(piece.band.nodes) if keep else []
            ratios, shares = self.after(old, placed), self.shares(piece)
            while len(nodes) < (count or self.replicas):
                costs = {
                    node: (
                        zone_clashes(self.state, node, nodes),
                        sum(map(float.__mul__, ratios.get(node) or self.ratios(node), shares)),
                        self._bytes[node],
                    )
                    for node in hosts_for(self.state, piece.band)
                    if node not in nodes
                    and self.has_room(
                        node,
                        sum(
                            p.nbytes for p in (piece, *placed) if p is piece or node in p.band.nodes
                        ),
                    )
                }
                if not costs:
                    return None
                nodes.append(min(costs, key=costs.__getitem__))
            placed.append(piece.on(nodes))
        return sorted(placed, key=lambda piece: piece.band.start)

    def reband(self, old: Sequence[Piece], new: Sequence[Piece], reason: str) -> Proposal:
        for piece in old:
            self._add(piece, -1)
            del self.pieces[piece.band.id]
            # The old copies hold their memory until the map has switched.
            for node in piece.band.nodes:
                self._bytes[node] += piece.nbytes * all(
                    p.band.id != piece.band.id or node not in p.band.nodes for p in new
                )
        for piece in new:
            self._add(piece, 1)
        return Proposal(reason, [piece.band for piece in old], [piece.band for piece in new])

    def relocate(self, partition: Partition, replicas: Sequence[str], reason: str) -> Proposal:
        move = Relocation(partition.number, partition.replicas, tuple(replicas))
        self.reserve(move.added, self.partition_bytes(partition))
        del self.movable[partition.number]
        self.partitions[partition.number] = move.after
        return Proposal(reason, relocation=move)

    def copies(self, node: str) -> int:
        return sum(node in replicas for replicas in self.partitions.values())

    def primaries(self, node: str) -> int:
        return sum(replicas[0] == node for replicas in self.partitions.values())


def _squares(ratios: tuple[float, float]) -> float:
    return ratios[0] ** 2 + ratios[1] ** 2


def swapped(nodes: Sequence[str], old: str, new: str) -> tuple[str, ...]:
    return tuple(new if node == old else node for node in nodes)


def keeps_zones(state: ClusterState, nodes: Sequence[str], old: str, new: str) -> bool:
    others = [node for node in nodes if node != old]
    return zone_clashes(state, new, others) <= zone_clashes(state, old, others)
