"""Remakes docs/console.png, from a made-up game on a real cluster."""

import random
from pathlib import Path

import rankband
from rankband_ops.local.cluster import LocalCluster
from rankband_ops.local.demo import LEADERBOARD, Game
from tests.ops.console.running import chromium, running_console

PICTURE = Path(__file__).parents[3] / "docs" / "console.png"


def play(client):
    """Returns a player near the top."""
    game = Game(client, random.Random(1))
    for _ in range(60):
        leaders = game.play_round().leaders
    client.leaderboard(LEADERBOARD).board().split(into=4)
    return leaders[3].player


def main():
    with (
        LocalCluster(3, partitions=4, replicas=2) as cluster,
        rankband.connect(cluster.addresses, tls=False, token="") as client,
        running_console(cluster.addresses[0]) as console,
        chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1200, "height": 916})
        page.goto(console.link(name=LEADERBOARD, player=play(client)))
        for part in (".band", ".figures", "#health .good", "[aria-label=Top] .foot"):
            page.wait_for_selector(part)
        page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
