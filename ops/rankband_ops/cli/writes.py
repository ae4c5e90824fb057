"""`rankband submit` and `remove`."""

import os
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.display import Display
from rankband_ops.cli.options import (
    Name,
    Player,
    Reason,
    Scope,
    argument,
    flag,
    option,
    parse_pairs,
    time_option,
)
from rankband_ops.cli.output import entry_json, print_json, print_table, printable, scope_cell

if TYPE_CHECKING:
    from rankband import Receipt


@command("submit")
def submit(
    cli: Cli,
    name: Name,
    player: Player,
    score: Annotated[str, argument("SCORE", "Such as 1200, -5, 59.98 or 1:23.456.")],
    match_id: Annotated[str | None, option("M", "A submit counts once for its match id.")] = None,
    at: Annotated[
        datetime | None, time_option("Such as 2026-03-08T18:30:00Z. By default, now.")
    ] = None,
    scope: Scope = None,
    subscores: Annotated[
        list[str] | None, option("S", "One for each that the leaderboard has.", "--subscore")
    ] = None,
    data: Annotated[str | None, option("TEXT", "Kept with the entry; at most 1 KiB.")] = None,
    windows: Annotated[
        list[str] | None, option("W", "Count only here. Repeatable.", "--window")
    ] = None,
    signature: Annotated[
        str | None, option("KEY_ID:HEX", "The game server's. Needs --match-id and --at.")
    ] = None,
    ranks: Annotated[bool, flag("--ranks", "Show the old and new ranks.")] = False,
) -> None:
    """Submit one result."""
    import secrets

    import rankband

    values = parse_pairs(scope, "--scope")
    if signature is not None and (match_id is None or at is None):
        problem = "it covers the match id and the time, so give --match-id and --at"
        raise typer.BadParameter(problem, param_hint="--signature")
    sent_id = secrets.token_hex(12) if match_id is None else match_id
    # This reads the definition. If no node answers, nothing was sent and no advice is needed.
    with cli.displaying(name) as (leaderboard, display):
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
    if cli.as_json:
        print_json(_receipt_json(receipt))
    else:
        _print_receipt(receipt, ranks, display)


@command("remove")
def remove(cli: Cli, name: Name, player: Player, reason: Reason = "") -> None:
    """Drop a player's entries from all of a leaderboard's open boards."""
    with cli.leaderboard(name) as leaderboard:
        removed = leaderboard.remove(player, reason=reason)
    sentence = f"removed {player}" if removed else f"{player} had no entry"
    cli.print({"player": player, "removed": removed}, sentence)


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


def _print_receipt(receipt: "Receipt", ranks: bool, display: Display) -> None:
    timed = any(change.window != "all" for change in receipt.changes)
    rows = [
        {
            **({"window": change.window, "period": change.period} if timed else {}),
            "board": scope_cell(change.scope),
            "old": change.old and display.score(change.old.score),
            "new": display.score(change.new.score),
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
