"""What keeps a player off a leaderboard's boards: bans, and disqualifications from periods."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from rankband.periods import Reach, Span

_IN_FORCE, _LIFTED = b"!", b"."
_KEPT = 16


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
        return replace(self, edges=(*self.edges[-2 * _KEPT :], reach))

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
