"""The client library of rankband, a sharded leaderboard database with exact ranks."""

from rankband import aio
from rankband.blocking import Board, Client, Cluster, Leaderboard, connect
from rankband.definition import Definition
from rankband.errors import (
    Conflict,
    Error,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Rejected,
    Unavailable,
)
from rankband.results import (
    BandInfo,
    Change,
    ChangedEntry,
    Entry,
    FriendEntry,
    Page,
    Receipt,
    Standing,
    Submit,
)

__all__ = [
    "BandInfo",
    "Board",
    "Change",
    "ChangedEntry",
    "Client",
    "Cluster",
    "Conflict",
    "Definition",
    "Entry",
    "Error",
    "FriendEntry",
    "InvalidArgument",
    "Leaderboard",
    "NotFound",
    "Page",
    "PermissionDenied",
    "Receipt",
    "Rejected",
    "Standing",
    "Submit",
    "Unavailable",
    "aio",
    "connect",
]
