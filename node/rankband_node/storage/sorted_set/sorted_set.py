"""Writing to a sorted set, and choosing what to merge. No I/O, and no threads."""

import weakref
from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence

from rankband_node.storage.sorted_set.level import Level, ListLevel
from rankband_node.storage.sorted_set.runs import Run
from rankband_node.storage.sorted_set.view import View

_IDLE_GROWTH = 8


class SortedSet:
    """A set of byte strings. The caller adds only keys that are absent, and removes only its own.

    >>> scores = SortedSet(head_keys=512, level_growth=4)
    >>> scores.apply(Level.of(added=[b"b", b"c", b"a"]))
    >>> scores.apply(Level.of(removed=[b"b"]))
    >>> scores.view().keys(b"a", b"z", 10)
    [b'a', b'c']
    """

    def __init__(self, head_keys: int, level_growth: int, levels: Iterable[Level] = ()) -> None:
        self._head_keys = head_keys
        self._level_growth = level_growth
        self._added: list[bytes] = []  # The head, in order.
        self._removed: list[bytes] = []
        self._lent: weakref.ref[Level] | None = (
            None  # The head as views have it, if any still does.
        )
        self._merging: set[Level] = set()
        self._view: View | None = None
        self.levels = list(levels)  # The oldest first. The head is newer than all.

    def apply(self, change: Level) -> None:
        """A small change costs an insert for each key. A large one becomes a level as it is."""
        if not change.size:
            return
        self._view = None
        if change.size > max(2, self._head_keys // 4):
            self.freeze()
            # Other sets may take the same change, and a run names a file in its own set's folder.
            runs = (Run(run.keys, run.removed, replaced=run.replaced) for run in change.runs)
            self.levels.append(Level(runs))
            return
        if self._lent and self._lent() is not None:
            self._added, self._removed = self._added.copy(), self._removed.copy()
        added, removed, self._lent = self._added, self._removed, None
        more_added, more_removed = change.sides()
        for keys, into, against in ((more_added, added, removed), (more_removed, removed, added)):
            for key in keys:
                if against and against[(place := bisect_left(against, key)) % len(against)] == key:
                    del against[place]
                else:
                    insort(into, key)
        if len(added) + len(removed) >= self._head_keys:
            self.freeze()

    def freeze(self) -> None:
        """Turns the head into a level of runs."""
        if self._added or self._removed:
            self.levels.append(Level(ListLevel(self._added, self._removed).runs))
            self._added, self._removed, self._lent, self._view = [], [], None, None

    @property
    def nbytes(self) -> int:
        """Without the head, which is small."""
        return sum(level.nbytes for level in self.levels)

    def view(self) -> View:
        if self._view is None:
            levels = self.levels
            if self._added or self._removed:
                head = (self._lent and self._lent()) or ListLevel(self._added, self._removed)
                levels, self._lent = [*levels, head], weakref.ref(head)
            self._view = View(levels)
        return self._view

    def begin_merge(self, *, idle: bool = False) -> list[Level]:
        """Neighbouring levels that are due to be merged, if there are any.

        Sizes are kept growing geometrically with age, so there are few levels to search. A set
        that is `idle` has the time to make them fewer, and to drop more of its removed keys.
        """
        growth = self._level_growth * (_IDLE_GROWTH if idle else 1)
        for end in range(len(self.levels), 1, -1):
            start, newer = end, 0
            while start and self.levels[start - 1] not in self._merging:
                if newer and len(self.levels[start - 1]) > growth * newer:
                    break
                start -= 1
                newer += len(self.levels[start])
            if end - start > 1:
                self._merging.update(self.levels[start:end])
                return self.levels[start:end]
        return []

    @property
    def is_merging(self) -> bool:
        return bool(self._merging)

    def begin_full_merge(self) -> list[Level] | None:
        """Everything, head included; or None while another merge is running."""
        if self._merging:
            return None
        self.freeze()
        self._merging.update(self.levels)
        return list(self.levels)

    def end_merge(self, levels: Sequence[Level], merged: Level | None) -> None:
        """Puts the result of a merge in the place of its levels. None if the merge failed."""
        self._merging.difference_update(levels)
        if levels and merged is not None:
            start = self.levels.index(levels[0])
            self.levels[start : start + len(levels)] = [merged] if merged else []
            self._view = None
