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
from rankband.events import Event, EventBatch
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
from rankband.rollbacks import Move, Rollback
from rankband.signing import sign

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
    "Event",
    "EventBatch",
    "Final",
    "FriendEntry",
    "InvalidArgument",
    "Leaderboard",
    "Move",
    "NewToken",
    "NotFound",
    "Page",
    "Period",
    "PermissionDenied",
    "RankUpdate",
    "Receipt",
    "Rejected",
    "Rollback",
    "Standing",
    "Submit",
    "TokenInfo",
    "Unauthenticated",
    "Unavailable",
    "aio",
    "connect",
    "sign",
]
