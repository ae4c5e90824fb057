"""The commands that deal with one player or one submit: `retract`, `ban`, `erase` and the like."""

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_leaderboard
from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    Json,
    Name,
    Period,
    Player,
    Reason,
    Window,
)
from rankband_ops.command.output import complain, print_result

if TYPE_CHECKING:
    import rankband

_MatchId = Annotated[str, typer.Option("--match-id", metavar="M", help="The submit's match id.")]


def retract(
    name: Name,
    player: Player,
    match_id: _MatchId,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Take one submit back, as if it had never been made."""
    with open_leaderboard(address, name) as leaderboard:
        changed = leaderboard.retract(player, match_id, reason=reason)
    _print_outcome("retracted", changed, player, match_id, as_json)


def approve(
    name: Name,
    player: Player,
    match_id: _MatchId,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Let a held submit count, with its original time."""
    with open_leaderboard(address, name) as leaderboard:
        changed = leaderboard.approve(player, match_id, reason=reason)
    _print_outcome("approved", changed, player, match_id, as_json)


def reject(
    name: Name,
    player: Player,
    match_id: _MatchId,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Decide that a held submit never counts."""
    with open_leaderboard(address, name) as leaderboard:
        changed = leaderboard.reject(player, match_id, reason=reason)
    _print_outcome("rejected", changed, player, match_id, as_json)


def ban(
    name: Name,
    player: Player,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Hide a player from a leaderboard's open boards, and reject her submits."""
    with open_leaderboard(address, name) as leaderboard:
        changed = leaderboard.ban(player, reason=reason)
    sentence = f"banned {player}" if changed else f"{player} was already banned"
    print_result({"player": player, "changed": changed}, sentence, as_json)


def unban(
    name: Name,
    player: Player,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Put a banned player back on the boards that are still open."""
    with open_leaderboard(address, name) as leaderboard:
        changed = leaderboard.unban(player, reason=reason)
    sentence = f"unbanned {player}" if changed else f"{player} was not banned"
    print_result({"player": player, "changed": changed}, sentence, as_json)


def disqualify(
    name: Name,
    player: Player,
    window: Window = None,
    period: Period = None,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Take a player off all boards of one period, open or final. By default, the current one."""
    import rankband

    with open_leaderboard(address, name) as leaderboard:
        found, is_absent = leaderboard.board(window, period=period).period(), False
        with contextlib.suppress(rankband.Error):  # A read that fails must not stop the order.
            is_absent = not leaderboard.standings(player, found.window, period=period)
        changed = leaderboard.disqualify(player, window, period=period, reason=reason)
    sentence = f"disqualified {player}" if changed else f"{player} was already disqualified"
    _print_in_period(f"{sentence} from", player, found, changed, as_json)
    if changed and is_absent:
        complain(f"{player} had no entry in that period; check the id, --window and --period")


def reinstate(
    name: Name,
    player: Player,
    window: Window = None,
    period: Period = None,
    reason: Reason = "",
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Put a disqualified player back on a period's boards."""
    with open_leaderboard(address, name) as leaderboard:
        found = leaderboard.board(window, period=period).period()
        changed = leaderboard.reinstate(player, window, period=period, reason=reason)
    sentence = f"reinstated {player} in" if changed else f"{player} was not disqualified from"
    _print_in_period(sentence, player, found, changed, as_json)


def erase(
    player: Player,
    reason: Reason = "",
    wait: Annotated[
        bool, typer.Option("--wait", help="Clean the files now, and return when that is done.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """Hide a player everywhere now, and an hour later remove her from every file. For good."""
    import rankband

    with rankband.connect(address) as client:
        client.erase(player, reason=reason, wait=wait)
    sentence = (
        f"erased {player}"
        if wait
        else f"{player} is hidden; `rankband cluster status` shows the erasure until it has ended"
    )
    print_result({"player": player, "hidden": True, "scrubbed": wait}, sentence, as_json)


def _print_outcome(done: str, changed: bool, player: str, match_id: str, as_json: bool) -> None:
    submit = f"{match_id} of {player}"
    sentence = f"{done} {submit}" if changed else f"{submit} was already {done}"
    print_result({"player": player, "match_id": match_id, "changed": changed}, sentence, as_json)


def _print_in_period(
    sentence: str, player: str, period: "rankband.Period", changed: bool, as_json: bool
) -> None:
    result = {"player": player, "window": period.window, "period": period.id, "changed": changed}
    print_result(result, f"{sentence} period {period.id} of window {period.window}", as_json)
