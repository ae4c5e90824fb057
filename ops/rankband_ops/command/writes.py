"""`rankband submit` and `remove`."""

import os
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    Json,
    Name,
    Player,
    Scope,
    parse_pairs,
)
from rankband_ops.command.output import print_json, print_result, print_table

if TYPE_CHECKING:
    from rankband import Receipt


def submit(
    name: Name,
    player: Player,
    score: Annotated[str, typer.Argument(metavar="SCORE", help="Such as 1200, -5 or 59.98.")],
    match_id: Annotated[
        str | None, typer.Option(metavar="M", help="A submit counts once for its match id.")
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2026-03-08T18:30:00Z. By default, now."),
    ] = None,
    scope: Scope = None,
    subscores: Annotated[
        list[int] | None,
        typer.Option("--subscore", metavar="N", help="One for each that the leaderboard has."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Kept with the entry; at most 1 KiB.")
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Submit one result."""
    import rankband

    result = rankband.Submit(
        player,
        score,
        match_id=match_id,
        at=None if at is None else _parse_time(at),
        scope=parse_pairs(scope, "--scope"),
        subscores=subscores,
        data=None if data is None else os.fsencode(data),
    )
    with rankband.connect(address) as client:
        (receipt,) = client.leaderboard(name).submit_many([result])
    if receipt.status == "unknown" and receipt.match_id:
        advice = f"to count it once, send it again with --match-id={receipt.match_id}"
        raise rankband.Unavailable(f"{receipt.error}; {advice}")
    if receipt.error:
        raise receipt.error
    _print_receipt(receipt, as_json)


def remove(
    name: Name, player: Player, address: Address = DEFAULT_ADDRESS, as_json: Json = False
) -> None:
    """Drop a player's entries from all of a leaderboard's boards."""
    import rankband

    with rankband.connect(address) as client:
        removed = client.leaderboard(name).remove(player)
    sentence = f"removed {player}" if removed else f"{player} had no entry"
    print_result({"player": player, "removed": removed}, sentence, as_json)


def _parse_time(text: str) -> datetime:
    try:
        if (time := datetime.fromisoformat(text)).tzinfo:
            return time
    except ValueError:
        pass
    expected = "a time with its zone, such as 2026-03-08T18:30:00Z"
    raise typer.BadParameter(f"expected {expected}, not {text!r}", param_hint="--at")


def _print_receipt(receipt: "Receipt", as_json: bool) -> None:
    from rankband.scores import format_score
    from rankband_ops.command.entries import entry_json

    if as_json:
        fields = ("status", "improved", "player", "match_id", "cut")
        changes = [
            {
                "window": change.window,
                "scope": change.scope,
                "old": change.old and entry_json(change.old),
                "new": entry_json(change.new),
            }
            for change in receipt.changes
        ]
        print_json({field: getattr(receipt, field) for field in fields} | {"changes": changes})
        return
    rows = [
        {
            "board": [f"{key}={value}" for key, value in change.scope.items()] or "everyone",
            "old": change.old and format_score(change.old.score),
            "new": format_score(change.new.score),
        }
        for change in receipt.changes
    ]
    print(receipt.status if rows else f"{receipt.status}; no entry changed")
    print_table(rows, numbers={"old", "new"})
