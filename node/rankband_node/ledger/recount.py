"""Working entries out again from rows of history: for forgetting, and for moderation."""

import functools
from collections.abc import Iterable

from rankband import history
from rankband.boards import leaderboard_prefix, scopes_of
from rankband.definition import Definition
from rankband.history import HistoryRow
from rankband.keys import TIME_BYTES, decode_time
from rankband.periods import Reach, Span, is_within, period_prefix
from rankband.text import SEPARATOR
from rankband_node.ledger.keep import rule_of, value_of

REMOVALS = (history.REMOVAL, history.EMPTY_REMOVAL)


class Recount:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._keep = rule_of(definition)
        self._boards = functools.cache(self._find_boards)
        self._span = functools.cache(definition.schedule.of)

    def span_of(self, slot: bytes) -> Span:
        return self._span(period_prefix(slot.partition(SEPARATOR)[2]))

    def slots(self, row: HistoryRow) -> list[bytes]:
        """Those of a submit, but for periods that are sealed."""
        boards = self._boards(row.periods, row.scope, row.scope_count)
        return [row.player + SEPARATOR + board for board in boards if row.kind in history.SUBMITS]

    def _find_boards(self, periods: Iterable[bytes], scope: bytes, scope_count: int) -> list[bytes]:
        definition = self._definition
        prefixes = (leaderboard_prefix(definition.id) + period for period in periods)
        kept = (prefix for prefix in prefixes if not is_within(definition.schedule.sealed, prefix))
        return [p + ending for p in kept for ending in scopes_of(definition, scope, scope_count)]

    def apply(self, values: dict[bytes, bytes], row: HistoryRow, hers: Iterable[bytes]) -> None:
        """Changes only slots that `values` has. `hers` are those that a removal could clear."""
        if row.kind in REMOVALS:
            reach = Reach(decode_time(row.mark[-TIME_BYTES:]), row.periods)
            values.update({slot: b"" for slot in hers if reach.includes(self.span_of(slot))})
        elif row.kind in history.COUNTED:
            for slot in self.slots(row):
                if slot in values:
                    values[slot] = self._keep(values[slot], value_of(row.mark, row.data))
