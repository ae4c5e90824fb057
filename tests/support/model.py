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
        self.least = int(keep.partition(" ")[2] or 1)  # The N of "best N".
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
        if self.keep != "sum":
            best = sorted(rows, key=lambda row: (self.points(row), row.at))[: self.least]
            subscores = tuple(map(sum, zip(*(row.subscores for row in best), strict=True)))
            score, at = sum(row.score for row in best), max(row.at for row in best)
            return best[0]._replace(score=score, subscores=subscores, at=at)
        moving = [row for row in rows if any(self.points(row))]
        setter = (
            max(reversed(moving), key=lambda r: r.at) if moving else min(rows, key=lambda r: r.at)
        )
        subscores = tuple(map(sum, zip(*(row.subscores for row in rows), strict=True)))
        return setter._replace(score=sum(row.score for row in rows), subscores=subscores)

    def board(self, scope=None, ties="ordinal"):
        """Pairs of rank and row, the best first."""
        players = self.submits.get(frozenset((scope or {}).items()), {})
        needed = self.least if self.signs[0] > 0 else 1
        rows = sorted(
            (self.entry(own) for own in players.values() if len(own) >= needed),
            key=lambda r: (self.points(r), r.at, r.player.encode()),
        )
        points = [self.points(row) for row in rows]
        if ties == "ordinal":
            return list(enumerate(rows, 1))
        better = sorted(set(map(tuple, points))) if ties == "dense" else list(map(tuple, points))
        return [(1 + better.index(tuple(own)), row) for own, row in zip(points, rows, strict=True)]


def ranked(entries):
    return [(entry.rank, row_of(entry)) for entry in entries]
