"""`rankband demo`."""

import math
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.cli.command import command, until_stopped

if TYPE_CHECKING:
    from rankband_ops.local.demo import Game, Scoreboard

_ROUND_SECONDS = 0.25


@command("demo")
def demo(
    seconds: Annotated[
        float | None, typer.Option(metavar="N", min=0, help="Stop after this long.")
    ] = None,
) -> None:
    """Watch a made-up game on a temporary node, until Ctrl-C."""
    with until_stopped():
        import random

        import rankband
        from rankband_ops.local.cluster import temporary_node
        from rankband_ops.local.demo import Game, show

        with (
            temporary_node() as node,
            rankband.connect(node.address, tls=False, token="") as client,
        ):
            game = Game(client, random.Random())
            show(_rounds(game, math.inf if seconds is None else seconds), node.address)


def _rounds(game: "Game", seconds: float) -> Iterator["Scoreboard"]:
    end = time.monotonic() + seconds
    yield game.play_round()
    while time.monotonic() < end:
        time.sleep(_ROUND_SECONDS)
        yield game.play_round()
