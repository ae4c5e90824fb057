"""A band's place in the feeds, and the recent changes that let it answer at an earlier cut."""

import operator
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import compress, count

from rankband.errors import CutTooOld
from rankband_node.ledger.record import Prerequisite
from rankband_node.storage.sorted_set import Level, View

_JOINED_KEYS = 128  # It costs less to search a larger change by itself than to sort it in.


class Undo:
    def __init__(self, positions: Sequence[int]) -> None:
        self.positions = list(positions)  # The band holds every change up to these, and no other.
        # Up to these, the bands of other nodes have been sent every change too. A read that
        # stays within them makes no band wait.
        self.settled = list(positions)
        self.floors = list(positions)  # Every change after these can be undone.
        self._at_last_trim = list(positions)
        # By partition: each change's position, when it came, and its keys.
        self._applied: defaultdict[int, deque[tuple[int, float, Level]]] = defaultdict(deque)
        # By a record's partition and position: its prerequisite, and when it came.
        self.prerequisites: dict[tuple[int, int], tuple[Prerequisite, float]] = {}

    def note(self, partition: int, changes: Sequence[tuple[int, Level]], at: float) -> list[Level]:
        """Takes positions and their keys. Returns the keys of those that are new to the band."""
        own, applied, new = self.positions[partition], self._applied[partition], []
        for position, keys in changes:
            if position > own:
                applied.append((position, at, keys))
                new.append(keys)
        return new

    def require(self, partition: int, position: int, needed: Prerequisite, at: float) -> None:
        self.prerequisites[partition, position] = needed, at

    def completed(self, cut: Sequence[int]) -> list[int]:
        """The cut, raised to the prerequisites of the records in it."""
        raised = list(cut)
        for (partition, position), (needed, _) in self.prerequisites.items():
            if cut[partition] >= position and raised[needed.partition] < needed.position:
                raised[needed.partition] = needed.position
        return raised

    def refuse_before(self, partition: int, position: int) -> None:
        """The band must have reached the position."""
        self.floors[partition] = max(self.floors[partition], position)
        self.settled[partition] = max(self.settled[partition], position)

    def trim(self, before: float) -> None:
        for partition, applied in self._applied.items():
            while applied and applied[0][1] < before:
                self.refuse_before(partition, applied.popleft()[0])
        for record, (needed, at) in list(self.prerequisites.items()):
            if at < before and self.positions[needed.partition] >= needed.position:
                self.refuse_before(*needed)
                del self.prerequisites[record]
        # The push that would have said so may have been lost.
        self.settled = list(map(max, self.settled, self._at_last_trim))
        self._at_last_trim = self.positions.copy()

    def short_of(self, cut: Sequence[int]) -> set[int]:
        """The partitions in which the band has not reached the cut."""
        if self.positions == cut:
            return set()
        return set(compress(count(), map(operator.lt, self.positions, cut)))

    def rewind(self, view: View, cut: Sequence[int]) -> View:
        """The band as it was at `cut`, where it has reached that, given its present `view`."""
        if self.positions == cut:
            return view
        later: list[Level] = []
        for partition in compress(count(), map(operator.gt, self.positions, cut)):
            if (position := cut[partition]) < self.floors[partition]:
                raise CutTooOld("the read took longer than the undo period")
            for changed_at, _, keys in reversed(self._applied.get(partition, ())):
                if changed_at <= position:
                    break
                later.append(keys)
        if not later:
            return view
        small = [level for level in later if len(level) < _JOINED_KEYS]
        large = [level for level in later if len(level) >= _JOINED_KEYS]
        return view.without([*large, Level.joined(small)] if small else large)
