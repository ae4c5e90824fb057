"""One partition's state: what its committed records add up to."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from rankband.definition import Definition
from rankband_coordinator.state import Catalog
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table
from rankband_node.sorted_set import Level, SortedSet, View
from rankband_node.storage.position import START


class Tables(Protocol):
    @property
    def sets(self) -> Mapping[str, SortedSet]: ...
    def apply(self, name: str, change: Level) -> None: ...


class Ledger:
    def __init__(self, tables: Tables, saved: Mapping[str, Any] | None = None) -> None:
        """`saved` is what `state` returned when the tables were as they are now."""
        self._tables = tables
        self.position = START
        self.time_us = 0  # The last time assigned. The next is later, whatever the clock says.
        self.catalog = Catalog(0, 1, {})
        self.followers: list[Callable[[Record], None]] = []  # Each is told of every new record.
        if saved:
            self.position, self.time_us = saved["position"], saved["time_us"]
            definitions = map(Definition.from_json, saved["definitions"])
            by_id = {definition.id: definition for definition in definitions}
            self.catalog = Catalog(saved["catalog_revision"], saved["next_id"], by_id)

    def state(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "time_us": self.time_us,
            "catalog_revision": self.catalog.revision,
            "next_id": self.catalog.next_id,
            "definitions": [definition.to_json() for definition in self.catalog.by_id.values()],
        }

    def view(self, table: Table) -> View:
        return self._tables.sets[table].view()

    def apply(self, position: int, record: Record) -> None:
        for table, level in record.edits.items():
            self._tables.apply(table, level)
        if record.catalog:
            self.catalog = record.catalog.applied_to(self.catalog)
        self.position, self.time_us = position, max(self.time_us, record.time_us)
        for follower in self.followers:
            follower(record)

    def next_time_us(self, now_us: int) -> int:
        return max(now_us, self.time_us + 1)
