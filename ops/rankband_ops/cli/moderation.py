"""The commands about one player or one submit: `retract`, `ban`, `history` and the like."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from rankband_ops.cli.command import Cli, command
from rankband_ops.cli.display import Display
from rankband_ops.cli.options import Name, Period, Player, Reason, Window, flag, option
from rankband_ops.cli.output import Rows, complain, without_empty_columns

if TYPE_CHECKING:
    import rankband
    from rankband import Event

_MatchId = Annotated[str, option("M", "The submit's match id.", "--match-id")]
_Size = Annotated[int, option("N", "The most to show, up to 1,000.", "-n")]


@command("retract")
def retract(cli: Cli, name: Name, player: Player, match_id: _MatchId, reason: Reason = "") -> None:
    """Take one submit back, as if it had never been made."""
    import rankband
    from rankband_ops.cautions import final_periods

    with cli.leaderboard(name) as leaderboard:
        changed = leaderboard.retract(player, match_id, reason=reason)
        _print_outcome("retracted", changed, player, match_id, cli)
        with contextlib.suppress(rankband.Error):  # The retraction stands, whatever fails here.
            periods = _periods_of(leaderboard, player, match_id)
            for final in final_periods(leaderboard.definition(), periods):
                flags = f"--window={final['window']} --period={final['period']}"
                complain(f"a final period keeps the score; see `rankband disqualify {flags}`")


def _periods_of(
    leaderboard: "rankband.Leaderboard", player: str, match_id: str
) -> Mapping[str, str]:
    """Those that a submit counted in, by window."""
    from rankband.limits import LISTED

    before = None
    while events := leaderboard.history(player, before=before, size=LISTED):
        for event in (each for each in events if each.match_id == match_id):
            if event.periods:
                return event.periods
        before = events[-1].id
    return {}


@command("held approve")
def approve(cli: Cli, name: Name, player: Player, match_id: _MatchId, reason: Reason = "") -> None:
    """Let a held submit count, with its original time."""
    with cli.leaderboard(name) as leaderboard:
        changed = leaderboard.approve(player, match_id, reason=reason)
    _print_outcome("approved", changed, player, match_id, cli)


@command("held reject")
def reject(cli: Cli, name: Name, player: Player, match_id: _MatchId, reason: Reason = "") -> None:
    """Decide that a held submit never counts."""
    with cli.leaderboard(name) as leaderboard:
        changed = leaderboard.reject(player, match_id, reason=reason)
    _print_outcome("rejected", changed, player, match_id, cli)


@command("ban")
def ban(cli: Cli, name: Name, player: Player, reason: Reason = "") -> None:
    """Hide a player from a leaderboard's open boards, and reject their submits."""
    import asyncio

    with cli.leaderboard(name) as leaderboard:
        changed = leaderboard.ban(player, reason=reason)
    sentence = f"banned {player}" if changed else f"{player} was already banned"
    cli.print({"player": player, "changed": changed}, sentence)
    asyncio.run(_warn_if_unknown(cli, name, player))


async def _warn_if_unknown(cli: Cli, name: str, player: str) -> None:
    from rankband.errors import Error, quoted
    from rankband.limits import DEFAULT_TIMEOUT_SECONDS
    from rankband_ops.cautions import has_played, near_match

    with contextlib.suppress(Error):  # The ban stands, whatever fails here.
        async with cli.connect_aio() as client:
            if not await has_played(client, name, player, DEFAULT_TIMEOUT_SECONDS):
                meant = await near_match(client, name, player, DEFAULT_TIMEOUT_SECONDS)
                hint = f"did you mean {quoted(meant)}?" if meant else "check the id"
                complain(f"{quoted(player)} has no recent score on {quoted(name)}; {hint}")


@command("unban")
def unban(cli: Cli, name: Name, player: Player, reason: Reason = "") -> None:
    """Put a banned player back on the boards that are still open."""
    with cli.leaderboard(name) as leaderboard:
        changed = leaderboard.unban(player, reason=reason)
    sentence = f"unbanned {player}" if changed else f"{player} was not banned"
    cli.print({"player": player, "changed": changed}, sentence)


@command("disqualify")
def disqualify(
    cli: Cli,
    name: Name,
    player: Player,
    window: Window = None,
    period: Period = None,
    reason: Reason = "",
) -> None:
    """Take a player off all boards of one period, open or final. By default, the current one."""
    import rankband

    with cli.leaderboard(name) as leaderboard:
        found, is_absent = leaderboard.board(window, period=period).period(), False
        with contextlib.suppress(rankband.Error):  # A read that fails must not stop the order.
            is_absent = not leaderboard.standings(player, found.window, period=period)
        changed = leaderboard.disqualify(player, window, period=period, reason=reason)
    sentence = f"disqualified {player}" if changed else f"{player} was already disqualified"
    _print_in_period(f"{sentence} from", player, found, changed, cli)
    if changed and is_absent:
        complain(f"{player} had no entry in that period; check the id, --window and --period")


@command("reinstate")
def reinstate(
    cli: Cli,
    name: Name,
    player: Player,
    window: Window = None,
    period: Period = None,
    reason: Reason = "",
) -> None:
    """Put a disqualified player back on a period's boards."""
    with cli.leaderboard(name) as leaderboard:
        found = leaderboard.board(window, period=period).period()
        changed = leaderboard.reinstate(player, window, period=period, reason=reason)
    sentence = f"reinstated {player} in" if changed else f"{player} was not disqualified from"
    _print_in_period(sentence, player, found, changed, cli)


@command("merge-players")
def merge_players(
    cli: Cli,
    name: Name,
    player: Player,
    into: Annotated[str, option("PLAYER", "The id that stays.")],
    reason: Reason = "",
) -> None:
    """Give all that a player has earned in open periods to another id. For good."""
    with cli.leaderboard(name) as leaderboard:
        changed = leaderboard.merge_players(player, into=into, reason=reason)
    sentence = f"merged {player} into {into}" if changed else f"{player} had nothing to merge"
    cli.print({"player": player, "into": into, "changed": changed}, sentence)


@command("erase")
def erase(
    cli: Cli,
    player: Player,
    reason: Reason = "",
    wait: Annotated[
        bool, flag("--wait", "Clean the files now, and return when that is done.")
    ] = False,
) -> None:
    """Hide a player everywhere now, and an hour later remove them from every file. For good."""

    with cli.connect() as client:
        client.erase(player, reason=reason, wait=wait)
    sentence = (
        f"erased {player}"
        if wait
        else f"{player} is hidden; `rankband cluster status` shows the erasure until it has ended"
    )
    cli.print({"player": player, "hidden": True, "scrubbed": wait}, sentence)


def _print_outcome(done: str, changed: bool, player: str, match_id: str, cli: Cli) -> None:
    submit = f"{match_id} of {player}"
    sentence = f"{done} {submit}" if changed else f"{submit} was already {done}"
    cli.print({"player": player, "match_id": match_id, "changed": changed}, sentence)


def _print_in_period(
    sentence: str, player: str, period: "rankband.Period", changed: bool, cli: Cli
) -> None:
    result = {"player": player, "window": period.window, "period": period.id, "changed": changed}
    cli.print(result, f"{sentence} period {period.id} of window {period.window}")


@command("history")
def history(
    cli: Cli,
    name: Name,
    player: Player,
    size: _Size = 100,
    before: Annotated[
        str | None, option("ID", "Go on from the last event of an earlier list.")
    ] = None,
) -> None:
    """Show a player's submits and what moderators did, the newest first."""
    with cli.displaying(name) as (leaderboard, display):
        events = leaderboard.history(player, before=before, size=size)
    rows = [_row(event, display) | {"player": None} for event in events]
    empty = f"{player} has no {'earlier ' * bool(before)}history"
    _print_events(cli, events, rows, size, "--before", empty)


@command("held list")
def list_held(
    cli: Cli,
    name: Name,
    size: _Size = 100,
    after: Annotated[
        str | None, option("ID", "Go on from the last submit of an earlier list.")
    ] = None,
) -> None:
    """List the submits that await review, the oldest first."""
    hidden = dict.fromkeys(("event", "status", "improved"))
    with cli.displaying(name) as (leaderboard, display):
        events = leaderboard.held(after=after, size=size)
        rows = [] if cli.as_json else display.named([_row(e, display) | hidden for e in events])
    _print_events(cli, events, rows, size, "--after", f"no {'later ' * bool(after)}submit is held")


def _print_events(
    cli: Cli, events: Sequence["Event"], rows: Rows, size: int, flag: str, if_empty: str
) -> None:
    listed = [event.to_json() for event in events]
    cli.print_list(listed, without_empty_columns(rows), if_empty, "score")
    if len(events) == size and not cli.as_json:
        print(f"there may be more: add {flag}={events[-1].id}")


def _row(event: "Event", display: Display) -> dict[str, object]:
    from rankband.model.scores import format_score

    return {
        "received": event.time,
        "event": event.kind,
        "player": event.player,
        "match_id": event.match_id,
        "score": display.score(event.score),
        "subscores": list(map(format_score, event.subscores or ())),
        "scope": event.scope,
        "period": None if event.kind == "submit" else event.periods,
        "at": event.at,
        "status": event.status,
        "improved": event.improved,
        "rule": event.rule,
        "rollback": event.rollback,
        "merge": event.merge,
        "by": event.by,
        "reason": event.reason or None,
    }
