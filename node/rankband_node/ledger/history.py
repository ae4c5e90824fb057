"""The rows of history, which the ledger writes and events are read from.

leaderboard player 01 match-id 01 kind mark periods scope-count scope 00 remark 00 data received
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rankband.model.checks import SEPARATOR
from rankband.model.keys import TIME_BYTES
from rankband.model.periods import LEADERBOARD_BYTES, split_periods

# The kinds of row.
SUBMIT = b"s"
IMPROVING_SUBMIT = b"i"
RETRACTED = {SUBMIT: b"x", IMPROVING_SUBMIT: b"y"}
RESTORED = {retracted: counted for counted, retracted in RETRACTED.items()}
HELD = b"h"
DECLINED = b"d"  # The submit was held, and then rejected.
REMOVAL = b"r"
EMPTY_REMOVAL = b"n"  # The player had no entries.
# A merged player's older submits, added up. `scope` is how the one board ends, and `data` is all
# that follows the mark in the entry's value.
CARRIED = b"c"
NOTE = b"m"  # Its data is JSON that says who moderated what, and why.
BULK_NOTE = b"o"  # The same for a rollback. Unlike the others, it expires.

COUNTED = (SUBMIT, IMPROVING_SUBMIT)
SUBMITS = (*COUNTED, *RESTORED, HELD, DECLINED)
LASTING = (HELD, NOTE)

# Rows that have no match id go by one of these, and the time that they were received or the id of
# the moderator's request.
REUSED = b"\x02"  # Another submit has the match id: this one has expired, or came in a merge.
NOTED = b"\x03"


def row_prefix(leaderboard: bytes, player: bytes, match_id: bytes) -> bytes:
    return b"%b%b\x01%b\x01" % (leaderboard, player, match_id)


def boards_field(periods: Sequence[bytes], scope_count: int, scope: bytes) -> bytes:
    """With the definition, this gives the boards of a submit, even after scopes are added."""
    return bytes([len(periods)]) + b"".join(periods) + bytes([scope_count]) + scope + b"\x00"


@dataclass(frozen=True, slots=True)
class HistoryRow:
    player: bytes
    match_id: bytes
    kind: bytes
    received: bytes
    # A removal has its reach in these two: zeros and a time, and the periods that were waiting.
    mark: bytes
    periods: tuple[bytes, ...] = ()  # Prefixes, without the leaderboard's.
    scope_count: int = 0
    scope: bytes = b""
    data: bytes = b""
    rule: bytes = b""  # The one that held it.
    rollback: bytes = b""  # The one that retracted it.
    merge: bytes = b""  # The one that brought it from another player.

    @classmethod
    def parse(cls, row: bytes, mark_bytes: int) -> Self:
        player, match_id, body = row[LEADERBOARD_BYTES:].split(SEPARATOR, 2)
        periods = split_periods(body[2 + mark_bytes :], body[1 + mark_bytes])
        start = 2 + mark_bytes + sum(map(len, periods))
        scope, remark, data = body[start + 1 : -TIME_BYTES].split(b"\x00", 2)
        rule, _, rest = remark.partition(SEPARATOR)
        rollback, _, merge = rest.partition(SEPARATOR)
        kind, mark, received = body[:1], body[1 : 1 + mark_bytes], body[-TIME_BYTES:]
        boards = periods, body[start], scope
        return cls(player, match_id, kind, received, mark, *boards, data, rule, rollback, merge)

    def encode(self, leaderboard: bytes) -> bytes:
        prefix = row_prefix(leaderboard, self.player, self.match_id)
        boards = boards_field(self.periods, self.scope_count, self.scope)
        remark = SEPARATOR.join((self.rule, self.rollback, self.merge)).rstrip(SEPARATOR)
        return (
            prefix + self.kind + self.mark + boards + remark + b"\x00" + self.data + self.received
        )


def prefix_of(row: bytes) -> bytes:
    """What `row_prefix` gives for a row."""
    return row[: row.index(SEPARATOR, row.index(SEPARATOR, LEADERBOARD_BYTES) + 1) + 1]


def kind_of(row: bytes) -> bytes:
    return row[LEADERBOARD_BYTES:].split(SEPARATOR, 2)[2][:1]


def without_match_id(row: bytes, prefix: bytes) -> bytes:
    """An expired row under a name that no match id can have, so that its own can be used again."""
    player_end = row.index(SEPARATOR, LEADERBOARD_BYTES) + 1
    name = REUSED + row[-TIME_BYTES:].hex().encode()
    return row[:player_end] + name + SEPARATOR + row[len(prefix) :]


def match_of(row: HistoryRow) -> bytes:
    """A submit's match id, even if a merge found it taken. Empty if it has been used again."""
    return row.match_id[1 + 2 * TIME_BYTES :] if row.match_id.startswith(REUSED) else row.match_id
