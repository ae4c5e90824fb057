"""A pass over a leaderboard's entries in periods that have not ended.

It hides the players who have become inactive, shows those who no longer count as that, and
deletes the entries of scopes that have been removed.
"""

from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from rankband.model.boards import NOWHERE, is_removed, leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import END_OF_KEYS, after_key, after_prefix, encode_time, marks_of
from rankband.model.periods import period_prefix
from rankband_coordinator.metadata.state import Catalog
from rankband_node.ledger import history
from rankband_node.ledger.entry_overlay import (
    BASES,
    Entries,
    EntryOverlay,
    end_us_of,
    is_open,
    period_of,
)
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.recount import received_of
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.ledger.slots import Activity, bans_of, disqualified_in
from rankband_node.ledger.work import Turn, Work, logged_definition

_PASSES = 16  # In each `inactive_after`, so that one may take as long again and still be in time.
_HISTORY_ROWS = 4_096


class Pass(NamedTuple):
    """One is due whenever this changes."""

    options: tuple[int, int]
    number: int

    @classmethod
    def of(cls, definition: Definition, now_us: int) -> Self:
        number = definition.inactive_us and now_us * _PASSES // definition.inactive_us
        return cls((definition.inactive_us, len(definition.removed.scopes)), number)

    def is_overdue(self, last: Self | None) -> bool:
        return not last or last.options != self.options or self.number > last.number + 1


def _needing(definitions: Collection[Definition]) -> list[Definition]:
    ready = (definition for definition in definitions if not definition.timeline.replaying)
    return [each for each in ready if each.tracks_activity or each.removed.scopes]


def needing_passes(catalog: Catalog) -> list[Definition]:
    return [definition for page in catalog.by_id.summaries(_needing) for definition in page]


def tidy(ledger: Ledger, leaderboard: int, size: int, now_us: int) -> Work[None]:
    """A step reads about `size` rows."""
    for table in (Table.ENTRIES, Table.WITHHELD, Table.BASES):
        definition, cursor = logged_definition(ledger, leaderboard), b""
        if table is Table.BASES and not definition.removed.scopes:
            return
        while len(rows := ledger.view(table).walk(cursor, END_OF_KEYS, size)):
            definition, cursor = logged_definition(ledger, leaderboard), after_key(bytes(rows[-1]))
            own = rows[np.strings.startswith(keys_of(rows), leaderboard_prefix(leaderboard))]
            slots = [row[: -marks_of(definition).mark_bytes] for row in own.tolist()]
            due = list(_due(ledger, definition, table, slots, now_us))
            yield partial(_put_right, ledger, leaderboard, due) if due else None


def _is_of_removed_scope(definition: Definition, slot: bytes) -> bool:
    board = slot.partition(SEPARATOR)[2]
    return is_removed(definition, board[len(period_prefix(board))])


def _due(
    ledger: Ledger, definition: Definition, table: Table, slots: list[bytes], now_us: int
) -> Iterator[bytes]:
    """Those that may not be where they belong."""
    players = [slot.partition(SEPARATOR)[0] for slot in slots]
    activity = Activity(ledger, definition, players if table is not Table.BASES else ())
    idle = activity.idle(now_us)
    for slot, player in zip(slots, players, strict=True):
        is_due = bool(definition.removed.scopes) and _is_of_removed_scope(definition, slot)
        if (last := activity.values.get(player)) is not None:
            is_shown = table is Table.ENTRIES
            may_return = not (is_shown or player in idle or slot.endswith(NOWHERE + SEPARATOR))
            is_due = is_due or not last or may_return or (is_shown and player in idle)
        if is_due and now_us < end_us_of(definition, period_of(slot)):
            yield slot


def _put_right(ledger: Ledger, leaderboard: int, due: list[bytes], turn: Turn) -> None:
    """It decides in its turn among the submits, so it never hides a player who has just played."""
    definition = logged_definition(ledger, leaderboard)
    slots = [slot for slot in due if is_open(definition, period_of(slot))]
    disqualified = disqualified_in(
        bans_of(ledger, definition, (s.partition(SEPARATOR)[0] for s in slots))
    )
    entries = Entries(ledger, definition, disqualified, turn.time_us)
    entries.load(slots)
    players = [slot.partition(SEPARATOR)[0] for slot, value in entries.values.items() if value]
    activity = Activity(ledger, definition, players)
    for player in (player for player, last in activity.values.items() if not last):
        activity.values[player] = _last_submit(ledger, definition, player, turn.time_us)
    entries.idle = activity.idle(turn.time_us)
    bases = EntryOverlay(ledger, definition, BASES)
    bases.load(slot for slot in slots if _is_of_removed_scope(definition, slot))
    bases.values = dict.fromkeys(bases.values, b"")
    entries.values.update(bases.values)
    for part in (entries, bases, activity):
        part.write(turn.edits)


def _last_submit(ledger: Ledger, definition: Definition, player: bytes, now_us: int) -> bytes:
    """For one who has not played since `inactive_after` was set. It is never too early."""
    prefix = leaderboard_prefix(definition.id) + player + SEPARATOR
    rows = ledger.view(Table.HISTORY).keys(prefix, after_prefix(prefix), _HISTORY_ROWS)
    if len(rows) == _HISTORY_ROWS:
        return encode_time(now_us)
    forgotten_us = max(definition.forgets_before_us(now_us), definition.retention.forgotten_us)
    submits = (row for row in rows if history.kind_of(row) in history.SUBMITS)
    return max(map(received_of, submits), default=encode_time(forgotten_us))
