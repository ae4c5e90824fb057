"""A service that decides held submits from match telemetry. docs/guides/review.md explains it."""

import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from rankband import Conflict, Event, Leaderboard, NotFound
from rankband_ops.testing import Server

POINTS_PER_KILL = 100
KILLS_PER_MINUTE = 10  # No human makes more.
PATIENCE = timedelta(hours=1)  # A held submit keeps its period from becoming final.


def judge(held: Event, telemetry: sqlite3.Connection, now: datetime) -> tuple[bool, str] | None:
    """Whether the submit counts, and why. None while its telemetry may yet come."""
    query = "SELECT kills, minutes FROM matches WHERE match_id = ? AND player = ?"
    if not (row := telemetry.execute(query, (held.match_id, held.player)).fetchone()):
        return (False, "no telemetry came") if now - held.time > PATIENCE else None
    kills, minutes = row
    if held.score != kills * POINTS_PER_KILL:
        return False, f"{kills} kills do not make {held.score} points"
    return kills <= minutes * KILLS_PER_MINUTE, f"{kills} kills in {minutes} minutes"


def all_held(leaderboard: Leaderboard) -> Iterator[Event]:
    """It pages, so that those left undecided do not hide the later ones."""
    after = None
    while page := leaderboard.held(after=after):
        yield from page
        after = page[-1].id


def review(leaderboard: Leaderboard, telemetry: sqlite3.Connection, now: datetime) -> None:
    """One round. It keeps no state, so it may crash anywhere, and several may run at once."""
    for held in all_held(leaderboard):
        if not (verdict := judge(held, telemetry, now)):
            print(f"{held.player}: waiting for the telemetry of {held.match_id}")
            continue
        counts, reason = verdict
        decide = leaderboard.approve if counts else leaderboard.reject
        try:
            decide(held.player, held.match_id, reason=reason)
        except (Conflict, NotFound) as error:  # Such as when a moderator came first.
            print(f"{held.player}: {error}")
        else:
            print(f"{held.player}: {'approved' if counts else 'rejected'}, {reason}")


def main() -> None:
    telemetry = sqlite3.connect(":memory:")  # The studio's own, which its game servers fill.
    telemetry.execute("CREATE TABLE matches (match_id, player, kills, minutes)")
    insert = "INSERT INTO matches VALUES ('m-1', ?, ?, 12)"

    with Server(datetime(2026, 3, 8, 23, 30, tzinfo=UTC)) as server:
        arena = server.client.create(
            "arena", windows=["daily"], rules={"high": "hold score > 3000"}
        )
        scores = {"ana": 1200, "bo": 4100, "cy": 9900, "di": 25000, "ed": 4100, "flo": 8000}
        for player, score in scores.items():
            arena.submit(player, score, match_id="m-1")
        day = arena.board(period="2026-03-08")

        def show_a_round() -> None:
            print(f"-- {server.now:%H:%M}")
            review(arena, telemetry, server.now)
            server.advance("1s")  # Returns once a period that can become final has.
            entries = ", ".join(f"{entry.player} {entry.score}" for entry in day.top(10))
            print(f"March 8 is {'final' if day.period().final else 'not final'}: {entries}")

        telemetry.executemany(insert, [("ana", 12), ("cy", 9), ("di", 250), ("ed", 41)])
        show_a_round()

        server.advance("45m")  # The day is over when bo's telemetry comes.
        telemetry.execute(insert, ("bo", 41))
        show_a_round()

        server.advance("30m")
        show_a_round()


if __name__ == "__main__":
    main()
