"""The newest committed records, kept in memory for the feeds and for reads at a past position."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Self

from rankband.concurrency.waiting import Signal
from rankband.errors import CutTooOld
from rankband_node.ledger.record import Prerequisite, Record
from rankband_node.ledger.rows import Table, key_of, keys_of
from rankband_node.storage.sorted_set import EMPTY, Level


@dataclass
class Committed:
    position: int
    at: float  # On the event loop's clock.
    entries: Level
    extras: Level
    prerequisite: Prerequisite | None

    @classmethod
    def of(cls, position: int, record: Record, at: float = 0.0) -> Self:
        entries, extras = (
            record.edits.get(Table.ENTRIES, EMPTY),
            record.edits.get(Table.EXTRAS, EMPTY),
        )
        return cls(position, at, entries, extras, record.prerequisite)

    @cached_property
    def keys(self) -> Level:
        """The change as bands see it. It is worked out once, however many follow."""
        return self.entries.mapped(key_of, keys_of)


class Commits:
    """How a node's primaries tell its feeds that there is news."""

    def __init__(self) -> None:
        self.unsent: dict[int, int] = {}  # By partition, its position if that has not gone out.
        self.changed = Signal()

    def note(self, partition: int, position: int) -> None:
        self.unsent[partition] = position
        self.changed.notify()


class Recent:
    def __init__(self, position: int) -> None:
        self.floor = position  # Every record after this position is here.
        self._records: deque[Committed] = deque()

    def add(self, committed: Committed) -> None:
        self._records.append(committed)

    def trim(self, before: float) -> None:
        while self._records and self._records[0].at < before:
            self.floor = self._records.popleft().position

    def after(self, position: int) -> list[Committed]:
        if position < self.floor:
            raise CutTooOld("the read took longer than the undo period")
        return list(takewhile(lambda c: c.position > position, reversed(self._records)))[::-1]
