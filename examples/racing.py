"""A racing game: lap times on 400 tracks, ghosts, and friends. docs/racing.md explains it."""

import random
from decimal import Decimal

from rankband import Submit
from rankband_ops.testing import Server

TRACKS = [f"track-{number:03d}" for number in range(400)]
DRIVERS = ["ana", "bo", "cy", "di", "ed", "flo", "gus", "hal"]

with Server() as server:
    laps = server.client.create(
        "laps", order="low", decimals=3, windows=["all", "weekly"], scopes=["track"], everyone=False
    )

    # Everyone drives every track once. A lap keeps the name of its ghost replay as its data.
    pick = random.Random(1)
    laps.submit_many(
        Submit(
            driver,
            Decimal(pick.randint(60_000, 90_000)) / 1000,
            scope={"track": track},
            data=f"ghosts/{driver}/{track}".encode(),
        )
        for driver in DRIVERS
        for track in TRACKS
    )

    # The finish line: one call stores the lap and says how far it moved the driver.
    here = {"track": "track-012"}
    receipt = laps.submit("ana", "59.870", match_id="race-1", scope=here, data=b"new", ranks=True)
    for change in receipt.changes:
        print(f"{change.window}: {change.new.score} s, from {change.old.rank} to {change.new.rank}")

    # The friends screen, with the ghosts to race against.
    for entry in laps.board(scope=here).friends(["ana", "bo", "cy"], with_data=True):
        print(entry.rank, entry.player, entry.score, f"(#{entry.board_rank})", entry.data.decode())

    # The profile screen: all the driver's tracks in one call.
    standings = laps.standings("ana", "all")
    records = sum(standing.rank == 1 for standing in standings)
    print(f"ana holds the record on {records} of {len(standings)} tracks")
