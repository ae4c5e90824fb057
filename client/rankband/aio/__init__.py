"""The rankband client for asyncio: the same API as `rankband`, with calls that are awaited."""

from rankband.aio.board import Board
from rankband.aio.client import Client, connect
from rankband.aio.cluster import Cluster
from rankband.aio.leaderboard import Leaderboard, League

__all__ = ["Board", "Client", "Cluster", "Leaderboard", "League", "connect"]
