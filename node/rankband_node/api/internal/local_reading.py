"""A reading on a node. What the node has itself, it reads with a plain call and not a request."""

import operator
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from rankband.model.map import Map
from rankband.reads.reading import Found, Reading, ReadOptions, Tally, Walk
from rankband.reads.target import Target
from rankband.transport import Router
from rankband_node.api.internal import counting
from rankband_node.api.internal.data import DataService
from rankband_node.bands.bands import Answerable, Bands
from rankband_node.replication.partitions import Partitions

_FEW_PROBES = 32
_START = operator.attrgetter("start")


class LocalReading(Reading):
    """Anything that is elsewhere, behind or in doubt takes the way that a client would take."""

    def __init__(
        self,
        data: DataService,
        partitions: Partitions,
        bands: Bands,
        router: Router,
        map: Map,
        target: Target,
        options: ReadOptions,
    ) -> None:
        super().__init__(router, map, target, options)
        self._data = data
        self._partitions = partitions
        self._own_bands = bands

    async def look_up(self, players: Sequence[bytes]) -> Found:
        groups = self._group(players)
        partition = next(iter(groups))
        is_here = len(groups) == 1 and self._partitions.serving(partition)
        if not (is_here and self._data.is_sure_of(self.definition)):
            return await super().look_up(players)
        position, is_fixed = self.protocol.lookup_at(partition)
        primary = self._data.primary_at(self.definition, self.board, partition, position)
        if not is_fixed:
            position = primary.ledger.position
        marks, data = self._data.marks_at(
            primary, position, self.board, self.marks.mark_bytes, players, self.options.with_data
        )
        self._saw_lookup(partition, position, self._data.time_us(primary))
        return Found(marks, data, {})

    async def count(self, probes: Iterable[bytes] = (), walks: Sequence[Walk] = ()) -> Tally:
        probes, protocol = list(probes), self.protocol
        fixed = None if protocol.is_decided else protocol.fixed
        is_simple = len(probes) <= _FEW_PROBES or len(self.bands) == 1
        found = is_simple and self._own_bands.at_once(self.bands, protocol.cut.positions, fixed)
        if not (found and self._data.is_sure_of(self.definition)):
            return await super().count(probes, walks)
        protocol.counted(found.cut)
        self._router.saw_cut(self.map, protocol.cut.positions)
        self._router.saw_time(self._data.time_us())
        views, first = found.views, found.views[0].place_of_bound(self.board)
        sizes = [view.size for view in views]
        sizes[-1] = views[-1].place_of_bound(self.end)
        total = sum(sizes) - first
        before = self._before(found, probes, sizes, first)
        walked = [counting.walk(views, self.definition, w, found.note_read) for w in walks]
        return Tally(before, total, walked)

    def _before(
        self, found: Answerable, probes: list[bytes], sizes: list[int], first: int
    ) -> list[int]:
        """`first` keys of the first band are before the board."""
        if len(probes) > _FEW_PROBES:
            found.note_read(0, probes)
            return [count - first for count in found.views[0].places(probes)]
        before, known = [], {self.board: 0, self.end: sum(sizes) - first}
        for probe in probes:
            if (count := known.get(probe)) is None:
                home = bisect_right(self.bands, probe, 1, key=_START) - 1
                found.note_read(home, [probe])
                count = sum(sizes[:home]) + found.views[home].place(probe) - first
            before.append(count)
        return before
