"""A battle royale: regions and season rewards. docs/guides/battle-royale.md explains it."""

import random
from datetime import UTC, datetime

from rankband import Submit, Teams
from rankband_ops.testing import Server

PLAYERS = [f"player-{number}" for number in range(1_000)]
pick = random.Random(1)

# Stands for the studio's own database, where one transaction would write both.
paid = set()
last_event = None


def play_match(points, match_id):
    region = pick.choice(["eu", "us"])
    lobby = pick.sample(PLAYERS[region == "us" :: 2], 100)
    points.submit_many(
        Submit(player, 100 - place, match_id=match_id, scope={"region": region})
        for place, player in enumerate(lobby)
    )


def winners(board):
    for page in board.scan(size=100):
        for entry in page:
            if entry.tier != "champion":
                return
            yield entry.player


def pay_rewards(points):
    """Safe to run at any time, and again after a crash."""
    global last_event
    for event in points.finals(after=last_event, follow=False):
        if event.period.window == "season":
            for board in points.boards("season", period=event.period.id):
                season = points.board("season", scope=board.scope, period=event.period.id)
                paid.update((event.id, board.scope.get("region"), p) for p in winners(season))
        last_event = event.id


with Server(datetime(2030, 1, 7, 12, tzinfo=UTC)) as server:
    points = server.client.create(
        "points",
        keep="sum",
        windows=["season", "daily", "weekly"],
        scopes=["region"],
        follow=["region"],
        timezone="America/New_York",
        reset_at="04:00",
        tiers={"champion": "top 1%", "gold": "top 10%"},
    )
    regions = server.client.create("regions", teams=Teams("points", by="region", combine="best 50"))
    for day in range(3):
        for match in range(40):
            play_match(points, f"{day}-{match}")
        today = points.board("daily", scope={"region": "eu"})
        (leader,) = today.top(1)
        print(f"{today.period().id}: {leader.player} leads eu with {leader.score}")
        server.advance("1d")

    points.move("player-0", scope={"region": "us"})  # The season's points go along.
    points.end_season(1)
    server.advance("5m")  # The grace for matches that were still running.
    pay_rewards(points)
    pay_rewards(points)
    print(f"paid {len(paid)} rewards, up to event {last_event}")

    last_season = points.board("season", periods_ago=1)
    standing = last_season.rank("player-0")
    in_us = points.board("season", scope={"region": "us"}, periods_ago=1).rank("player-0")
    print(f"player-0 finished {standing.rank} of {standing.total}, and {in_us.rank} in us")
    print(f"the top 10% took {last_season.score_at(90)} points")
    for region in regions.board("season", periods_ago=1).top():
        print(f"the best 50 of {region.player} took {region.score}")
