"""One partition's state: what its committed records add up to."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from rankband.model.definition import Definition
from rankband_coordinator.metadata.definitions import Definitions
from rankband_coordinator.metadata.state import Catalog
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table
from rankband_node.storage.position import START
from rankband_node.storage.sorted_set import Level, SortedSet, View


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
        self.catalog = Catalog()
        self.followers: list[Callable[[Record], None]] = []  # Each is told of every new record.
        if saved:
            self.position, self.time_us = saved["position"], saved["time_us"]
            # Format 1 of a snapshot has each definition as an object, and not as its text.
            texts = (d if isinstance(d, str) else json.dumps(d) for d in saved["definitions"])
            by_id = Definitions().changed(map(Definition.from_text, texts))
            self.catalog = Catalog(
                saved["catalog_revision"], saved["next_id"], by_id, saved.get("catalog_toward", 0)
            )

    def state(self) -> dict[str, Any]:
        catalog = self.catalog
        return {
            "position": self.position,
            "time_us": self.time_us,
            "catalog_revision": catalog.revision,
            "catalog_toward": catalog.toward,
            "next_id": catalog.next_id,
            "definitions": [text for texts in catalog.by_id.summaries(_texts) for text in texts],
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


def _texts(definitions: Collection[Definition]) -> list[str]:
    return [definition.text for definition in definitions]
