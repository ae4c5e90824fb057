"""The board that a command's options name."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rankband_ops.command.options import parse_pairs

if TYPE_CHECKING:
    from rankband import Board


@contextlib.contextmanager
def open_board(
    address: str, name: str, window: str | None, period: str | None, scope: list[str] | None
) -> Iterator["Board"]:
    import rankband

    values = parse_pairs(scope, "--scope")
    with rankband.connect(address) as client:
        yield client.leaderboard(name).board(window, scope=values, period=period)
