"""The leaderboard or board that a command's options name."""

import contextlib
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from rankband_ops.command.options import parse_pairs

if TYPE_CHECKING:
    from rankband import Board, Leaderboard


@contextlib.contextmanager
def open_leaderboard(address: str, name: str) -> Iterator["Leaderboard"]:
    import rankband

    with rankband.connect(address) as client:
        yield client.leaderboard(name)


@contextlib.contextmanager
def open_board(
    address: str,
    name: str,
    window: str | None,
    period: str | None,
    periods_ago: int,
    at: datetime | None,
    scope: list[str] | None,
) -> Iterator["Board"]:
    values = parse_pairs(scope, "--scope")
    with open_leaderboard(address, name) as leaderboard:
        yield leaderboard.board(window, scope=values, period=period, periods_ago=periods_ago, at=at)


def scope_cell(scope: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in scope.items()) or "everyone"
