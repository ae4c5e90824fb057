"""A player's home: their values for the scope keys in `follow`.

History keeps the values that a submit had. It counts under those of the home instead, so a move
only renames the player's entries and bases, and reads no history.
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import msgspec

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.model.boards import keys_of_scope, leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.periods import Reach, Span, period_prefix
from rankband_node.ledger.entry_overlay import Tables
from rankband_node.ledger.keep import Rule
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import PlayerSlots

Values = Mapping[str, bytes]  # By key. `NOWHERE` for a player who has none.
_Stay = tuple[Reach, dict[str, bytes]]


@dataclass(frozen=True)
class Home:
    # The oldest first. Each has the periods that were open when it began. Earlier ones are kept,
    # because an amendment of a final period counts under the values that the player had in it.
    stays: tuple[_Stay, ...] = ()

    @property
    def values(self) -> Values:
        return self.stays[-1][1] if self.stays else {}

    def values_in(self, definition: Definition, span: Span) -> Values:
        found = next((values for reach, values in self.stays[::-1] if reach.includes(span)), {})
        return {key: value for key, value in found.items() if key in definition.follow}

    def moved(self, definition: Definition, values: Values, now_us: int) -> Self:
        reach = definition.schedule.reach
        stays = [*(stay for stay in self.stays if stay[0] != reach), (reach, dict(values))]
        forgotten_us = definition.forgets_before_us(now_us) - definition.grace_us
        while len(stays) > 1 and stays[1][0].after_us < forgotten_us:
            del stays[0]
        if len(stays) > limits.MOVE_PERIODS:
            raise InvalidArgument(
                f"a player moves in at most {limits.MOVE_PERIODS} periods within history"
            )
        return type(self)(tuple(stays))

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self.stays) + SEPARATOR if self.stays else b""


@functools.lru_cache(maxsize=4_096)
def decode_home(value: bytes) -> Home:
    return Home(msgspec.msgpack.decode(value[:-1], type=tuple[_Stay, ...])) if value else Home()


def values_of(definition: Definition, slot: bytes) -> dict[str, bytes]:
    """The scope of a slot's board."""
    return _split(definition, slot)[1]


def _split(definition: Definition, slot: bytes) -> tuple[bytes, dict[str, bytes]]:
    start = slot.index(SEPARATOR) + 1
    end = start + len(period_prefix(slot[start:])) + 1
    keys = keys_of_scope(definition, slot[end - 1])
    return slot[:end], dict(zip(keys, slot[end:].split(SEPARATOR), strict=False))


def moved_slot(definition: Definition, slot: bytes, values: Values) -> bytes:
    """The slot on the board that has these values, where its scope has their keys."""
    start, own = _split(definition, slot)
    return start + b"".join([values.get(key, value) + SEPARATOR for key, value in own.items()])


def at_home(definition: Definition, home: Home | None, slot: bytes) -> bytes:
    """The slot under the values that the player has, or had, in its period."""
    if not (home and home.stays):
        return slot
    span = definition.schedule.of(slot.partition(SEPARATOR)[2])
    return moved_slot(definition, slot, home.values_in(definition, span))


def homes_of(ledger: Tables, definition: Definition, players: Iterable[bytes]) -> dict[bytes, Home]:
    followed, leaderboard = players if definition.follow else (), leaderboard_prefix(definition.id)
    stored = PlayerSlots(ledger, Table.HOMES, leaderboard, followed).values
    return {player: decode_home(value) for player, value in stored.items()}


def renamed(
    values: Mapping[bytes, bytes], moves: Iterable[tuple[bytes, bytes]], keep: Rule
) -> dict[bytes, bytes]:
    """The changes that take values from old slots to new ones. Raises if a sum overflows."""
    changes: dict[bytes, bytes] = {}
    for old, new in moves:
        if old != new and (value := values.get(old)):
            changes[new] = keep(changes.get(new) or values.get(new, b""), value)
            changes[old] = b""
    return changes
