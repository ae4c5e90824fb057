"""What a leaderboard means, in a dict and `sorted()`."""

from typing import NamedTuple


class Row(NamedTuple):
    player: str
    score: object
    subscores: tuple
    at: object
    data: bytes


def row_of(entry):
    return Row(entry.player, entry.score, entry.subscores, entry.at, entry.data)


class Model:
    """Keeps every submit, and works each entry out anew. Every submit must have an `at`."""

    def __init__(self, order="high", keep="best", subscores=(), scopes=(), **_):
        self.signs = [-1 if each == "high" else 1 for each in (order, *subscores)]
        self.keep = keep
        self.scopes = [[], *(scope.split("+") for scope in scopes)]
        self.submits = {}
        self.seen = set()

    def submit(self, submit):
        if (submit.player, submit.match_id) in self.seen:
            return "duplicate"
        self.seen.add((submit.player, submit.match_id))
        subscores, data = tuple(submit.subscores or ()), submit.data or b""
        row = Row(submit.player, submit.score, subscores, submit.at, data)
        for keys in self.scopes:
            if all(key in (submit.scope or {}) for key in keys):
                scope = frozenset((key, submit.scope[key]) for key in keys)
                self.submits.setdefault(scope, {}).setdefault(submit.player, []).append(row)
        return "applied"

    def remove(self, player):
        return any([board.pop(player, None) for board in self.submits.values()])  # noqa: C419

    def points(self, row):
        return [
            sign * value
            for sign, value in zip(self.signs, (row.score, *row.subscores), strict=True)
        ]

    def entry(self, rows):
        if self.keep == "best":
            return min(rows, key=lambda row: (self.points(row), row.at))
        if self.keep == "latest":
            return max(reversed(rows), key=lambda row: row.at)
        moving = [row for row in rows if any(self.points(row))]
        setter = (
            max(reversed(moving), key=lambda r: r.at) if moving else min(rows, key=lambda r: r.at)
        )
        subscores = tuple(map(sum, zip(*(row.subscores for row in rows), strict=True)))
        return setter._replace(score=sum(row.score for row in rows), subscores=subscores)

    def board(self, scope=None, ties="ordinal"):
        """Pairs of rank and row, the best first."""
        players = self.submits.get(frozenset((scope or {}).items()), {})
        rows = sorted(
            map(self.entry, players.values()),
            key=lambda r: (self.points(r), r.at, r.player.encode()),
        )
        points = [self.points(row) for row in rows]
        shared = ties == "shared"
        return [(1 + (points.index(points[i]) if shared else i), row) for i, row in enumerate(rows)]


def ranked(entries):
    return [(entry.rank, row_of(entry)) for entry in entries]
