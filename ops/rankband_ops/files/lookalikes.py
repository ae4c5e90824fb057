"""Scope values that people would take for one, but that make two boards."""

from collections.abc import Mapping

from rankband.errors import quoted
from rankband_ops.files.table import fold

VALUES_COMPARED = 10_000


class Lookalikes:
    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}  # The first for each scope key.
        self._spellings: dict[tuple[str, str], str] = {}

    def see(self, scope: Mapping[str, str]) -> None:
        for key, value in scope.items():
            folded = key, fold(value).rstrip(".")
            if len(self._spellings) < VALUES_COMPARED:
                self._spellings.setdefault(folded, value)
            if (first := self._spellings.get(folded, value)) != value:
                self.warnings.setdefault(
                    key,
                    f"scope {quoted(key)} has both {first!a} and {value!a}: values are compared "
                    "exactly, so each gets a board of its own",
                )
