"""A player's bans. Past ones are kept, as a period that became final during one lacks her."""

import json
from dataclasses import dataclass, replace
from typing import Self

from rankband.periods import Reach, Span

_IN_FORCE, _LIFTED = b"!", b"."
_KEPT = 16


def is_banned(value: bytes) -> bool:
    return value.endswith(_IN_FORCE)


@dataclass(frozen=True)
class Bans:
    edges: tuple[Reach, ...] = ()  # What moderation reached at each ban, and at each unban.

    @classmethod
    def decode(cls, value: bytes) -> Self:
        edges = json.loads(value[:-1] or "[]")
        return cls(tuple(Reach(us, tuple(map(bytes.fromhex, waiting))) for us, waiting in edges))

    def encode(self) -> bytes:
        edges = [(edge.after_us, [period.hex() for period in edge.waiting]) for edge in self.edges]
        flag = _IN_FORCE if self.in_force else _LIFTED
        return json.dumps(edges).encode() + flag if edges else b""

    @property
    def in_force(self) -> bool:
        return len(self.edges) % 2 == 1

    def toggled(self, reach: Reach) -> Self:
        if self.in_force:
            return replace(
                self, edges=self.edges[:-1] if reach == self.edges[-1] else (*self.edges, reach)
            )
        return replace(self, edges=(*self.edges[-2 * _KEPT :], reach))

    def hide(self, span: Span) -> bool:
        return sum(edge.includes(span) for edge in self.edges) % 2 == 1
