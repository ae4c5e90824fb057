"""The client library of rankband, a sharded leaderboard database with exact ranks."""

from rankband import aio
from rankband.access import NewToken, TokenInfo
from rankband.blocking import Board, Client, Cluster, Leaderboard, connect
from rankband.definition import Definition
from rankband.errors import (
    Conflict,
    Error,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Rejected,
    Unauthenticated,
    Unavailable,
)
from rankband.results import (
    BandInfo,
    BoardInfo,
    BoardList,
    BoardStanding,
    Change,
    ChangedEntry,
    Entry,
    Final,
    FriendEntry,
    Page,
    Period,
    RankUpdate,
    Receipt,
    Standing,
    Submit,
)

__all__ = [
    "BandInfo",
    "Board",
    "BoardInfo",
    "BoardList",
    "BoardStanding",
    "Change",
    "ChangedEntry",
    "Client",
    "Cluster",
    "Conflict",
    "Definition",
    "Entry",
    "Error",
    "Final",
    "FriendEntry",
    "InvalidArgument",
    "Leaderboard",
    "NewToken",
    "NotFound",
    "Page",
    "Period",
    "PermissionDenied",
    "RankUpdate",
    "Receipt",
    "Rejected",
    "Standing",
    "Submit",
    "TokenInfo",
    "Unauthenticated",
    "Unavailable",
    "aio",
    "connect",
]
