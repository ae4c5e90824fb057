"""`rankband rollback` and `rankband rollbacks`."""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.display import Display
from rankband_ops.cli.options import (
    Name,
    Reason,
    Scope,
    argument,
    flag,
    option,
    parse_pairs,
    time_option,
)
from rankband_ops.cli.output import print_json, print_table, printable, scope_cell

if TYPE_CHECKING:
    from rankband import Move, Rollback

_Id = Annotated[str, argument("ID", "The rollback's id.")]
_Amend = Annotated[bool, flag("--amend", "Also change final periods and their archives.")]


@command("rollback")
def rollback(
    cli: Cli,
    name: Name,
    since: Annotated[datetime, time_option("Take submits that were received from this time.")],
    until: Annotated[datetime, time_option("And before this one.")],
    players: Annotated[
        list[str] | None, option("P", "Only this player's. Repeatable.", "--player")
    ] = None,
    match_id: Annotated[str | None, option("M", "Only those with this match id.")] = None,
    scope: Scope = None,
    min_score: Annotated[str | None, option("S", "The lowest to take.")] = None,
    max_score: Annotated[str | None, option("S", "The highest to take.")] = None,
    amend: _Amend = False,
    dry_run: Annotated[bool, flag("--dry-run", "Show who would move, and change nothing.")] = False,
    reason: Reason = "",
) -> None:
    """Retract in bulk. Once begun it goes on, even after Ctrl-C, until `rollbacks cancel`."""
    values = parse_pairs(scope, "--scope")
    with cli.displaying(name) as (leaderboard, display):
        result = leaderboard.rollback(
            since=since,
            until=until,
            players=players or None,
            match_id=match_id,
            scope=values,
            min_score=min_score,
            max_score=max_score,
            amend=amend,
            dry_run=dry_run,
            reason=reason,
        )
        _print_rollback(result, display)


@command("rollbacks undo")
def undo(cli: Cli, name: Name, id: _Id, amend: _Amend = False, reason: Reason = "") -> None:
    """Restore what a rollback retracted."""
    with cli.displaying(name) as (leaderboard, display):
        _print_rollback(leaderboard.undo_rollback(id, amend=amend, reason=reason), display)


@command("rollbacks cancel")
def cancel(cli: Cli, name: Name, id: _Id, reason: Reason = "") -> None:
    """Stop a running rollback, and restore what it has retracted."""
    with cli.displaying(name) as (leaderboard, display):
        _print_rollback(leaderboard.cancel_rollback(id, reason=reason), display)


@command("rollbacks list")
def list_rollbacks(cli: Cli, name: Name) -> None:
    """List a leaderboard's last 100 rollbacks, the newest first."""
    with cli.leaderboard(name) as leaderboard:
        listed = leaderboard.rollbacks()
    columns = ("id", "state", "since", "until", "submits", "amend", "by", "reason")
    rows = [{column: getattr(each, column) for column in columns} for each in listed]
    cli.print_list(list(map(_json, listed)), rows, "no rollbacks", "submits")


def _json(rollback: "Rollback") -> dict[str, object]:
    return asdict(rollback) | {
        "since": rollback.since.isoformat(),
        "until": rollback.until.isoformat(),
        "moves": [asdict(move) | _scores(move) for move in rollback.moves],
    }


def _scores(move: "Move") -> dict[str, object]:
    from rankband.model.scores import format_score

    new = None if move.new_score is None else format_score(move.new_score)
    return {"old_score": format_score(move.old_score), "new_score": new}


def _print_rollback(rollback: "Rollback", display: Display) -> None:
    if display.as_json:
        print_json(_json(rollback))
        return
    timed = any(move.window != "all" for move in rollback.moves)
    rows = [
        {
            **({"window": move.window, "period": move.period} if timed else {}),
            "board": scope_cell(move.scope),
            "rank": move.rank,
            "player": move.player,
            "old_score": display.score(move.old_score),
            "new_score": display.score(move.new_score),
        }
        for move in rollback.moves
    ]
    print_table(display.named(rows), numbers={"rank", "old_score", "new_score"})
    for line in _summary(rollback):
        print(printable(line))


def _summary(rollback: "Rollback") -> list[str]:
    from rankband import limits
    from rankband.errors import counted

    submits = counted(rollback.submits, "submit")
    lines = ["more entries may move than are shown"] * (len(rollback.moves) >= limits.LISTED)
    if rollback.state == "dry run":
        lines.append(f"would retract {submits}; nothing has changed")
    elif rollback.state == "undone":
        lines.append(f"undid rollback {rollback.id}, and restored {submits}")
    else:
        lines.append(f"rollback {rollback.id} retracted {submits}")
    if rollback.refused:
        lines.append(f"players left as they are, as a sum would overflow: {rollback.refused:,}")
    if periods := ", ".join(rollback.final_periods):
        fate = "to amend" if rollback.state == "dry run" else "amended"
        lines.append(
            f"final periods {fate if rollback.amend else 'that only --amend changes'}: {periods}"
        )
    return lines
