"""Work on a ledger that may be long, and so goes in steps that never hold the event loop for long.

A piece of work is a generator. It yields None after each slice of reading, and a step when it has
something to write. `Primary.perform` calls the step in its turn among the submits, commits what it
wrote as one record, and sends back what it returned.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from rankband.errors import Outdated
from rankband.model.definition import Definition
from rankband.model.keys import encode_time
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits, Prerequisite, Record

Result = TypeVar("Result")


class Turn:
    """The record that one step is making. The ledger shows none of it until the step has ended."""

    def __init__(self, ledger: Ledger, now_us: int) -> None:
        self.edits = Edits()
        self.erased = ""  # As in `Record`.
        self.prerequisite: Prerequisite | None = None
        self.time_us = ledger.next_time_us(now_us) - 1  # The last that has been assigned.

    def next_time(self) -> bytes:
        self.time_us += 1
        return encode_time(self.time_us)

    def record(self) -> Record | None:
        record = self.edits.record(self.time_us)
        if self.erased or self.prerequisite:
            edits = record.edits if record else {}
            return Record(self.time_us, edits, erased=self.erased, prerequisite=self.prerequisite)
        return record


Step = Callable[[Turn], Any]
Work: TypeAlias = Generator[Step | None, Any, Result]


def logged_definition(ledger: Ledger, leaderboard: int) -> Definition:
    """Long work outlasts changes of the definition, so each step goes by the one it finds."""
    if definition := ledger.catalog.by_id.get(leaderboard):
        return definition
    raise Outdated("the leaderboard has been deleted")
