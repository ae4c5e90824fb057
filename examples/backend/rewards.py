"""Pays the best players of each final week, exactly once. docs/guides/backend.md explains it."""

import contextlib
import os
import sqlite3
import sys

import rankband

COINS = [100, 50, 25]  # For ranks 1, 2 and 3.
SCHEMA = """
    CREATE TABLE IF NOT EXISTS paid (number INTEGER PRIMARY KEY, event TEXT NOT NULL UNIQUE);
    CREATE TABLE IF NOT EXISTS wallets (player TEXT PRIMARY KEY, coins INTEGER NOT NULL);
"""
LAST_PAID = "SELECT (SELECT event FROM paid ORDER BY number DESC LIMIT 1)"
CLAIM = "INSERT INTO paid (event) VALUES (?) ON CONFLICT DO NOTHING"
CREDIT = (
    "INSERT INTO wallets VALUES (?, ?) ON CONFLICT DO UPDATE SET coins = coins + excluded.coins"
)


def pay(xp: rankband.Leaderboard, database: sqlite3.Connection) -> None:
    """It may crash anywhere, and several may run at once."""
    database.executescript(SCHEMA)
    (last_paid,) = database.execute(LAST_PAID).fetchone()
    for event in xp.finals(after=last_paid, follow=False):
        winners = xp.board(period=event.period.id).top(len(COINS), min_cut=event.cut)
        payments = [(entry.player, COINS[entry.rank - 1]) for entry in winners]
        with database:  # One transaction, so the week is noted if and only if it is paid.
            if not database.execute(CLAIM, (event.id,)).rowcount:
                continue  # Another payer came first.
            database.executemany(CREDIT, payments)
        print(f"paid the week of {event.period.id}: {payments}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: rewards.py WALLETS.sqlite")
    with (
        rankband.connect(os.environ.get("RANKBAND_ADDRESS", "127.0.0.1:7400")) as client,
        contextlib.closing(sqlite3.connect(sys.argv[1], timeout=60)) as wallets,
    ):
        pay(client.leaderboard("xp"), wallets)
