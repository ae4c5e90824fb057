"""A racing game: lap times on 400 tracks, ghosts, and friends. See docs/guides/racing.md."""

import random
from decimal import Decimal

from rankband import Profile, Submit
from rankband_ops.testing import Server

TRACKS = [f"track-{number:03d}" for number in range(400)]
DRIVERS = ["ana", "bo", "cy", "di", "ed", "flo", "gus", "hal"]
CUP = [("ana", "1:31.2"), ("ana", "1:29.9"), ("ana", "2:40"), ("bo", "1:28.4"), ("guest-7", "1:33")]

with Server() as server:
    times = {"order": "low", "decimals": 3, "unit": "seconds"}
    laps = server.client.create(
        "laps", **times, windows=["all", "weekly"], scopes=["track"], everyone=False
    )
    server.client.set_profiles({driver: Profile(f"{driver.title()} GT") for driver in DRIVERS})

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
    receipt = laps.submit("ana", "0:59.870", match_id="race-1", scope=here, data=b"new", ranks=True)
    for change in receipt.changes:
        print(f"{change.window}: {change.new.score} s, from {change.old.rank} to {change.new.rank}")

    # The friends screen, with the ghosts to race against.
    for e in laps.board(scope=here).friends(["ana", "bo", "cy"], with_data=True, with_profile=True):
        print(e.rank, e.profile.name, e.score, f"(#{e.board_rank})", e.data.decode())

    # The driver's own page: all 400 tracks in one call.
    standings = laps.standings("ana", "all")
    records = sum(standing.rank == 1 for standing in standings)
    print(f"ana holds the record on {records} of {len(standings)} tracks")

    # A cup adds up each driver's two best laps. One of bo's was driven before signing in.
    cup = server.client.create("cup", **times, keep="best 2")
    cup.submit_many(Submit(driver, time) for driver, time in CUP)
    cup.merge_players("guest-7", into="bo")
    for entry in cup.board().top(with_profile=True):
        print(f"cup: {entry.rank} {entry.profile.name} {entry.score} s")
