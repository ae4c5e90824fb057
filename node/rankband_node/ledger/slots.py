"""The small tables that keep one value for a player: attempts, rates, bans and the like."""

import functools
import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import encode_time
from rankband.model.periods import Reach, Span
from rankband_node.ledger.entry_overlay import Disqualified, Tables
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table

_WHOLE_LEADERBOARD = b"\xfe"  # Stands in the place of a period.
_COUNT_BYTES = 4
_IN_FORCE, _LIFTED = b"!", b"."
_KEPT_BANS = 16


def period_slot(player: bytes, period: bytes) -> bytes:
    return player + SEPARATOR + period


def leaderboard_slot(player: bytes, leaderboard: bytes) -> bytes:
    return player + SEPARATOR + leaderboard + _WHOLE_LEADERBOARD


class Slots:
    """Like an overlay: `values` is read from the table together, and then changed in place."""

    def __init__(
        self, ledger: Tables, table: Table, keys: Iterable[bytes], ending: bytes = b""
    ) -> None:
        """A slot is a key and the `ending`."""
        self._table, self._ending = table, ending
        distinct = list(dict.fromkeys(keys))
        slots = [key + ending for key in distinct]
        found = zip(distinct, slots, ledger.view(table).find(slots) if slots else [], strict=True)
        self._before = {key: row[len(slot) :] for key, slot, row in found}
        self.values = dict(self._before)  # Empty for none. No value may end in a zero byte.

    def write(self, edits: Edits) -> None:
        removed, added, ending = edits.removed[self._table], edits.added[self._table], self._ending
        for key, value in self.values.items():
            if value != (before := self._before[key]):
                if before:
                    removed.append(key + ending + before)
                if value:
                    added.append(key + ending + value)


class PlayerSlots(Slots):
    """For a table with a row for each player and leaderboard. Its keys are players."""

    def __init__(
        self, ledger: Tables, table: Table, leaderboard: bytes, players: Iterable[bytes]
    ) -> None:
        super().__init__(ledger, table, players, leaderboard_slot(b"", leaderboard))


class Activity(PlayerSlots):
    """When players last submitted. It is empty for a leaderboard that does not keep that."""

    def __init__(self, ledger: Tables, definition: Definition, players: Iterable[bytes]) -> None:
        tracked = players if definition.tracks_activity else ()
        super().__init__(ledger, Table.ACTIVITY, leaderboard_prefix(definition.id), tracked)
        self._inactive_us = definition.inactive_us

    def idle(self, now_us: int) -> set[bytes]:
        """Those who are to be hidden."""
        since = encode_time(now_us - self._inactive_us) if self._inactive_us else b""
        return {player for player, time in self.values.items() if b"" < time <= since}


def with_rows(
    ledger: Tables, tables: Iterable[Table], leaderboard: bytes, players: Sequence[bytes]
) -> set[bytes]:
    """Those of the players who have a row of the leaderboard in any of the tables."""
    found: set[bytes] = set()
    for view in (view for view in map(ledger.view, tables) if players and view.size):
        starts = [player + SEPARATOR + leaderboard for player in players]
        before = view.places([*starts, *(start + b"\xff" for start in starts)])
        found.update(compress(players, map(operator.ne, before, before[len(starts) :])))
    return found


class Attempts(Slots):
    """How many submits a player has made in a period, for `max_attempts`."""

    def __init__(self, ledger: Ledger, slots: Iterable[bytes]) -> None:
        super().__init__(ledger, Table.ATTEMPTS, slots)

    @staticmethod
    def slots_of(ledger: Ledger, player: bytes, leaderboard: bytes) -> list[bytes]:
        rows = ledger.view(Table.ATTEMPTS).starting_with(period_slot(player, leaderboard))
        return [row[:-_COUNT_BYTES] for row in rows]

    def count(self, slot: bytes) -> int:
        return int.from_bytes(self.values[slot]) >> 1

    def add(self, slot: bytes, more: int) -> None:
        count = self.count(slot) + more
        self.values[slot] = (count << 1 | 1).to_bytes(_COUNT_BYTES) if count > 0 else b""


@dataclass(frozen=True)
class Bans:
    # What moderation reached at each ban, and at each unban. Past ones are kept, because a period
    # that became final during a ban does not include the player.
    edges: tuple[Reach, ...] = ()
    # By period, without the leaderboard's prefix. False while the entries are being put back.
    disqualified: Mapping[bytes, bool] = field(default_factory=dict)

    def encode(self) -> bytes:
        edges = [(edge.after_us, [period.hex() for period in edge.waiting]) for edge in self.edges]
        periods = {period.hex(): state for period, state in self.disqualified.items()}
        value = {"edges": edges, "disqualified": periods} if periods else edges
        return (
            json.dumps(value).encode() + (_IN_FORCE if self.in_force else _LIFTED) if value else b""
        )

    @property
    def in_force(self) -> bool:
        return len(self.edges) % 2 == 1

    def toggled(self, reach: Reach) -> Self:
        if self.in_force:
            return replace(
                self, edges=self.edges[:-1] if reach == self.edges[-1] else (*self.edges, reach)
            )
        return replace(self, edges=(*self.edges[-2 * _KEPT_BANS :], reach))

    def hide(self, span: Span) -> bool:
        return sum(edge.includes(span) for edge in self.edges) % 2 == 1


@functools.lru_cache(maxsize=1_024)
def decode_bans(value: bytes) -> Bans:
    stored = json.loads(value[:-1] or "[]")
    edges, periods = (stored, {}) if isinstance(stored, list) else stored.values()
    return Bans(
        tuple(Reach(us, tuple(map(bytes.fromhex, waiting))) for us, waiting in edges),
        {bytes.fromhex(period): state for period, state in periods.items()},
    )


def bans_of(ledger: Tables, definition: Definition, players: Iterable[bytes]) -> dict[bytes, Bans]:
    """Of those who have any."""
    stored = PlayerSlots(ledger, Table.BANS, leaderboard_prefix(definition.id), players).values
    return {player: decode_bans(value) for player, value in stored.items() if value}


def disqualified_in(bans: Mapping[bytes, Bans]) -> Disqualified:
    return {player: each.disqualified for player, each in bans.items() if each.disqualified}
