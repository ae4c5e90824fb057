"""`rankband history` and `held list`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_leaderboard
from rankband_ops.command.options import DEFAULT_ADDRESS, Address, Json, Name, Player
from rankband_ops.command.output import print_json, print_table, printable, without_empty_columns

if TYPE_CHECKING:
    from rankband import Event

_Size = Annotated[int, typer.Option("-n", metavar="N", help="The most to show, up to 1,000.")]


def history(
    name: Name,
    player: Player,
    size: _Size = 100,
    before: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on from the last event of an earlier list.")
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Show a player's submits and what moderators did, the newest first."""
    with open_leaderboard(address, name) as leaderboard:
        events = leaderboard.history(player, before=before, size=size)
    if as_json:
        print_json([event.to_json() for event in events])
    elif events:
        _print_table(events, size, "--before", hidden=("player",))
    else:
        print(printable(f"{player} has no {'earlier ' * bool(before)}history"))


def list_held(
    name: Name,
    size: _Size = 100,
    after: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Go on from the last submit of an earlier list."),
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the submits that await review, the oldest first."""
    with open_leaderboard(address, name) as leaderboard:
        events = leaderboard.held(after=after, size=size)
    if as_json:
        print_json([event.to_json() for event in events])
    elif events:
        _print_table(events, size, "--after", hidden=("event", "status", "improved"))
    else:
        print(f"no {'later ' * bool(after)}submit is held")


def _print_table(events: Sequence["Event"], size: int, flag: str, hidden: Sequence[str]) -> None:
    rows = [_row(event) | dict.fromkeys(hidden) for event in events]
    print_table(without_empty_columns(rows), numbers={"score"})
    if len(events) == size:
        print(f"there may be more: add {flag}={events[-1].id}")


def _row(event: "Event") -> dict[str, object]:
    from rankband.scores import format_score

    return {
        "received": event.time,
        "event": event.kind,
        "player": event.player,
        "match_id": event.match_id,
        "score": None if event.score is None else format_score(event.score),
        "subscores": event.subscores,
        "scope": event.scope,
        "period": None if event.kind == "submit" else event.periods,
        "at": event.at,
        "status": event.status,
        "improved": event.improved,
        "rule": event.rule,
        "rollback": event.rollback,
        "by": event.by,
        "reason": event.reason or None,
    }
