"""Scope values that look like one but make two boards, and players that a spreadsheet made one."""

import re
from collections.abc import Mapping, Sequence

from rankband.errors import quoted
from rankband_ops.files.table import fold

VALUES_COMPARED = 10_000

_ROUNDED = re.compile(r"^[0-9]([.,][0-9]+)?E\+[0-9]{2}$", re.MULTILINE)


class Lookalikes:
    def __init__(self) -> None:
        self.warnings: dict[str, str] = {}  # The first for each scope key, and "" for players.
        self._spellings: dict[tuple[str, str], str] = {}

    def see_players(self, players: Sequence[str]) -> None:
        if "E+" in (lines := "\n".join(players)) and (rounded := _ROUNDED.search(lines)):
            self.warnings.setdefault(
                "",
                f"player {quoted(rounded[0])} looks like a long id that a spreadsheet has rounded, "
                "which can make many players one; save that column as text",
            )

    def see_scope(self, scope: Mapping[str, str]) -> None:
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
