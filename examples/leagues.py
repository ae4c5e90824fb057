"""Weekly leagues of 30, with promotion and relegation. docs/leagues.md explains it."""

import random
from collections import defaultdict
from datetime import UTC, datetime

from rankband import Submit
from rankband_ops.testing import Server

SIZE = 30
MOVES = {"up": 1, "stay": 0, "down": -1}
pick = random.Random(1)
divisions = {f"player-{number}": 2 for number in range(300)}  # The studio's own record.


def draw_leagues():
    """Which league each player is in this week. A league needs no creating."""
    by_division = defaultdict(list)
    for player, division in divisions.items():
        by_division[division].append(player)
    return {
        player: f"{division}-{place // SIZE}"
        for division, players in by_division.items()
        for place, player in enumerate(players)
    }


def last_week(xp):
    """Every entry of every league. A list of boards has up to 1,000, and names the next."""
    after = None
    while True:
        boards = xp.boards(periods_ago=1, after=after)
        for board in boards:
            yield from xp.board(scope=board.scope, period=board.period).top(SIZE)
        if not (after := boards.next):
            return


with Server(datetime(2030, 1, 7, 12, tzinfo=UTC)) as server:
    xp = server.client.create(
        "xp",
        keep="sum",
        windows=["weekly"],
        scopes=["league"],
        everyone=False,
        retain="90d",
        tiers={"up": "top 6", "stay": "top 24", "down": "top 100%"},
    )
    for _ in range(2):
        leagues = draw_leagues()
        for _ in range(3):
            xp.submit_many(
                Submit(player, pick.randint(1, 50), scope={"league": league})
                for player, league in leagues.items()
            )
        league = xp.board(scope={"league": leagues["player-0"]})
        standing = league.rank("player-0")
        print(f"week of {league.period().id}: player-0 is {standing.rank} of {standing.total}")

        server.advance("7d")
        for entry in last_week(xp):
            divisions[entry.player] += MOVES[entry.tier]
        sizes = [list(divisions.values()).count(division) for division in range(5)]
        print(f"  players in divisions 0 to 4: {sizes}")
