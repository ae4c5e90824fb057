"""A reading on a node. What the node has itself, it reads with a plain call and not a request."""

import operator
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from rankband.calls.reading import Found, Reading, Tally, Walk
from rankband.calls.router import Router
from rankband.calls.target import Target
from rankband.cut import Cut
from rankband.map import Map
from rankband_node.bands.bands import Answerable, Bands
from rankband_node.replication.partitions import Partitions
from rankband_node.services import counting
from rankband_node.services.data import DataService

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
        min_cut: Cut | None,
    ) -> None:
        super().__init__(router, map, target, min_cut)
        self._data = data
        self._partitions = partitions
        self._own_bands = bands

    async def look_up(self, players: Sequence[bytes], *, with_data: bool) -> Found:
        groups = self._group(players)
        partition = next(iter(groups))
        is_here = len(groups) == 1 and self._partitions.serving(partition)
        if not (is_here and self._data.is_sure_of(self.definition)):
            return await super().look_up(players, with_data=with_data)
        position, is_fixed = self.cut.positions[partition], self._is_fixed(partition)
        primary = self._data.primary_at(self.definition, self.board, partition, position)
        if not (is_fixed and self.exact):
            position = primary.ledger.position
        marks, data = self._data.marks_at(
            primary, position, self.board, self.marks.mark_bytes, players, with_data
        )
        self._saw_lookup(partition, position, self._data.time_us(primary))
        return Found(marks, data, {})

    async def count(self, probes: Iterable[bytes] = (), walks: Sequence[Walk] = ()) -> Tally:
        probes, fixed = list(probes), None if self._is_decided else self._fixed
        is_simple = len(probes) <= _FEW_PROBES or len(self.bands) == 1
        found = is_simple and self._own_bands.at_once(self.bands, self.cut.positions, fixed)
        if not (found and self._data.is_sure_of(self.definition)):
            return await super().count(probes, walks)
        self._is_decided, self.cut = True, self.cut.raised(found.cut)
        self._router.saw_cut(self.map, self.cut.positions)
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
