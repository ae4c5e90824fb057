"""Weekly leagues of 30, with promotion and relegation. docs/guides/leagues.md explains it."""

import random
from collections import Counter
from datetime import UTC, datetime

from rankband import Leagues, Submit
from rankband_ops.testing import Server

PLAYERS = [f"player-{number}" for number in range(300)]
pick = random.Random(1)

with Server(datetime(2030, 1, 7, 12, tzinfo=UTC)) as server:
    xp = server.client.create(
        "xp",
        keep="sum",
        windows=["weekly"],
        leagues=Leagues(size=30, divisions=["bronze", "silver", "gold"], promote=6, relegate=6),
        everyone=False,
        retain="90d",
    )
    for _ in range(3):
        # A player's first submit of the week takes a seat, so nobody draws the leagues.
        for _ in range(3):
            xp.submit_many(Submit(player, pick.randint(1, 50)) for player in PLAYERS)

        league = xp.league("player-0")
        me = league.board.rank("player-0")
        print(
            f"{league.period}: player-0 is {me.rank} of {me.total} in {league.id}, zone {me.zone}"
        )

        # A league's id is its division and a number.
        counts = Counter(board.scope["league"].rpartition("-")[0] for board in xp.boards())
        print("  leagues:", ", ".join(f"{count} {name}" for name, count in counts.items()))
        server.advance("7d")
