"""`rankband submit` and `remove`."""

import os
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_leaderboard, scope_cell
from rankband_ops.command.entries import entry_json
from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    Json,
    Name,
    Player,
    Reason,
    Scope,
    parse_pairs,
    time_option,
)
from rankband_ops.command.output import print_json, print_result, print_table, printable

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
        datetime | None, time_option("Such as 2026-03-08T18:30:00Z. By default, now.")
    ] = None,
    scope: Scope = None,
    subscores: Annotated[
        list[int] | None,
        typer.Option("--subscore", metavar="N", help="One for each that the leaderboard has."),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Kept with the entry; at most 1 KiB.")
    ] = None,
    windows: Annotated[
        list[str] | None,
        typer.Option("--window", metavar="W", help="Count only here. Repeatable."),
    ] = None,
    signature: Annotated[
        str | None,
        typer.Option(metavar="KEY_ID:HEX", help="The game server's. Needs --match-id and --at."),
    ] = None,
    ranks: Annotated[bool, typer.Option("--ranks", help="Show the old and new ranks.")] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Submit one result."""
    import secrets

    import rankband

    values = parse_pairs(scope, "--scope")
    if signature is not None and (match_id is None or at is None):
        problem = "it covers the match id and the time, so give --match-id and --at"
        raise typer.BadParameter(problem, param_hint="--signature")
    sent_id = secrets.token_hex(12) if match_id is None else match_id
    with open_leaderboard(address, name) as leaderboard:
        leaderboard.definition()  # If no node answers, nothing was sent and no advice is needed.
        try:
            receipt = leaderboard.submit(
                player,
                score,
                match_id=sent_id,
                at=at,
                scope=values,
                subscores=subscores,
                data=None if data is None else os.fsencode(data),
                windows=windows,
                signature=signature,
                ranks=ranks,
            )
        except rankband.Unavailable as error:
            advice = f"to count it once, send it again with --match-id={sent_id}"
            raise rankband.Unavailable(f"{error}; {advice}") from None
    if match_id is None and receipt.status == "duplicate":
        receipt.status = "applied"  # Only an earlier attempt of this very call had that id.
    if as_json:
        print_json(_receipt_json(receipt))
    else:
        _print_receipt(receipt, ranks)


def remove(
    name: Name,
    player: Player,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Drop a player's entries from all of a leaderboard's open boards."""
    with open_leaderboard(address, name) as leaderboard:
        removed = leaderboard.remove(player, reason=reason)
    sentence = f"removed {player}" if removed else f"{player} had no entry"
    print_result({"player": player, "removed": removed}, sentence, as_json)


def _receipt_json(receipt: "Receipt") -> dict[str, object]:
    fields = ("status", "improved", "player", "match_id", "cut", "missed", "rule")
    changes = [
        {
            "window": change.window,
            "period": change.period,
            "scope": change.scope,
            "old": change.old and entry_json(change.old),
            "new": entry_json(change.new),
        }
        for change in receipt.changes
    ]
    return {field: getattr(receipt, field) for field in fields} | {"changes": changes}


def _print_receipt(receipt: "Receipt", ranks: bool) -> None:
    from rankband.scores import format_score

    timed = any(change.window != "all" for change in receipt.changes)
    rows = [
        {
            **({"window": change.window, "period": change.period} if timed else {}),
            "board": scope_cell(change.scope),
            "old": change.old and format_score(change.old.score),
            "new": format_score(change.new.score),
            **({"old_rank": change.old and change.old.rank} if ranks else {}),
            **({"new_rank": change.new.rank} if ranks else {}),
        }
        for change in receipt.changes
    ]
    parts: list[str] = [receipt.status] if rows else [receipt.status, "no entry changed"]
    if receipt.status == "held":
        parts = [f"held for review by the rule {receipt.rule}"]
    if receipt.missed:
        parts.append(f"missed {', '.join(receipt.missed)}")
    print(printable("; ".join(parts)))
    print_table(rows, numbers={"old", "new", "old_rank", "new_rank"})
