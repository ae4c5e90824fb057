"""The table `members`: each team's copy of the entries on its board in the source.

    member   team 01 period 74 time points member 01     for a sum, so the latest is the last
    member   team 01 period 73 mark member 01            for the best few, so those are the first
    total    team 01 period 3D JSON 01                   for a sum: its steps, and its latest time

`member` is eight bytes that hash the player's id. A row is either there or not, so a change that
comes twice counts once. A change costs a few searches, however large the team is.
"""

import hashlib
import json
import operator
import zlib
from collections.abc import Iterable, Mapping

from rankband.model.boards import EVERYONE, leaderboard_prefix, scope_number
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import TIME_BYTES, after_prefix, marks_of
from rankband.model.periods import LEADERBOARD_BYTES, period_prefix
from rankband.model.scores import HIGHEST_STEPS, LOWEST_STEPS
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Edits
from rankband_node.ledger.rows import Table
from rankband_node.ledger.slots import Slots

_BY_TIME, _BY_MARK, _TOTAL = b"t", b"s", b"="
_END_BYTES = 9  # The member, and the byte that ends a row.
_Changes = tuple[list[bytes], list[bytes]]  # Rows that are added, and rows that are removed.


class Members:
    """The rows of one leaderboard of teams."""

    def __init__(self, teams: Definition, source: Definition) -> None:
        assert teams.teams
        self._counted = teams.teams.counted
        # Where the lower is better, a team would otherwise gain by having too few members.
        self.least = max(1, self._counted) if teams.order == "low" else 1
        self._marks = marks_of(teams)
        self.mark_bytes = self._marks.mark_bytes
        self._own, self._source = leaderboard_prefix(teams.id), leaderboard_prefix(source.id)
        self._scope = scope_number(source, teams.teams.by)
        self._kind = _BY_MARK if self._counted else _BY_TIME
        self._tail = 1 + self._marks.mark_bytes + _END_BYTES  # What follows the team and period.

    def row_of(self, entry: bytes) -> bytes:
        """For a row of `entries`. Empty unless that is on a team's board."""
        player, _, rest = entry.partition(SEPARATOR)
        if (
            not rest.startswith(self._source)
            or rest[len(period := period_prefix(rest))] != self._scope
        ):
            return b""
        team, mark = (
            rest[len(period) + 1 : -self._marks.mark_bytes],
            rest[-self._marks.mark_bytes :],
        )
        order = mark if self._counted else mark[-TIME_BYTES:] + mark[:-TIME_BYTES]
        member = zlib.crc32(player).to_bytes(4) + hashlib.blake2b(player, digest_size=4).digest()
        return b"".join(
            (team, self._own, period[LEADERBOARD_BYTES:], self._kind, order, member, SEPARATOR)
        )

    def is_member(self, row: bytes) -> bool:
        rest = row.partition(SEPARATOR)[2]
        return rest.startswith(self._own) and rest[len(period_prefix(rest))] == self._kind[0]

    def apply(
        self, ledger: Ledger, edits: Edits, wanted: Mapping[bytes, bool]
    ) -> dict[bytes, bytes]:
        """Makes each row present or absent. Returns the teams' new entries, by slot."""
        rows, teams = list(wanted), dict[bytes, _Changes]()
        for row, found in zip(rows, ledger.view(Table.MEMBERS).find(rows), strict=True):
            if wanted[row] != bool(found):
                teams.setdefault(row[: -self._tail], ([], []))[bool(found)].append(row)
                (edits.removed if found else edits.added)[Table.MEMBERS].append(row)
        if self._counted:
            marks = [self._best(ledger, team, *changes) for team, changes in teams.items()]
        else:
            totals = Slots(ledger, Table.MEMBERS, (team + _TOTAL for team in teams))
            marks = [self._sum(ledger, totals, team, *changes) for team, changes in teams.items()]
            totals.write(edits)
        return {team + bytes([EVERYONE]): mark for team, mark in zip(teams, marks, strict=True)}

    def _ends(
        self, ledger: Ledger, team: bytes, changes: _Changes, take: int, *, backward: bool = False
    ) -> list[bytes]:
        """What the team's first or last rows are ordered by, after the changes."""
        start, (added, removed) = team + self._kind, changes
        view = ledger.view(Table.MEMBERS)
        found = view.keys(start, after_prefix(start), take + len(removed), backward=backward)
        rows = sorted({*found, *added}.difference(removed), reverse=backward)
        return [row[len(start) : -_END_BYTES] for row in rows[:take]]

    def _best(self, ledger: Ledger, team: bytes, added: list[bytes], removed: list[bytes]) -> bytes:
        marks = self._ends(ledger, team, (added, removed), self._counted)
        if len(marks) < self.least:
            return b""
        steps = map(sum, zip(*map(self._marks.unpack, marks), strict=True))
        return self.points(steps) + max(mark[-TIME_BYTES:] for mark in marks)

    def _sum(
        self, ledger: Ledger, totals: Slots, team: bytes, added: list[bytes], removed: list[bytes]
    ) -> bytes:
        start = len(team) + 1
        end, unpack = start + TIME_BYTES, self._marks.unpack
        stored = totals.values[team + _TOTAL]
        *steps, last = json.loads(stored[:-1]) if stored else [0] * (self._marks.mark_bytes // 8)
        for rows, change in ((added, operator.add), (removed, operator.sub)):
            for row in rows:
                steps = list(map(change, steps, unpack(row[end:])))
        latest = max([last.to_bytes(TIME_BYTES), *(row[start:end] for row in added)])
        if any(row[start:end] == latest for row in removed):
            latest = b"".join(self._ends(ledger, team, (added, removed), 1, backward=True))[
                :TIME_BYTES
            ]
        total = json.dumps([*steps, int.from_bytes(latest)], separators=(",", ":"))
        totals.values[team + _TOTAL] = total.encode() + SEPARATOR if latest else b""
        return latest and self.points(steps) + latest

    def points(self, steps: Iterable[int]) -> bytes:
        """A team cannot refuse a member, so a sum beyond 64 bits shows as the nearest that fits."""
        return self._marks.pack([min(max(each, LOWEST_STEPS), HIGHEST_STEPS) for each in steps])


def team_of(row: bytes) -> bytes:
    return row.partition(SEPARATOR)[0]


def partition_of_member(row: bytes, partitions: int) -> int:
    """As `Map.partition_of`, which goes by the same CRC of the player's id."""
    return int.from_bytes(row[-_END_BYTES:][:4]) * partitions >> 32
