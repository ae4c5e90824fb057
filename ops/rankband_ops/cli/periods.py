"""`rankband periods`, `boards`, `finals` and `season end`."""

import sys
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from rankband_ops.cli.command import Cli, command, until_stopped
from rankband_ops.cli.options import Name, PeriodChoice, Window, flag, option, time_option
from rankband_ops.cli.output import scope_cell, show_time

if TYPE_CHECKING:
    import rankband


@command("periods")
def list_periods(
    cli: Cli,
    name: Name,
    window: Window = None,
    n: Annotated[int, option("N", "How many periods.", "-n")] = 20,
    before: Annotated[str | None, option("ID", "List those before this period.")] = None,
) -> None:
    """List a window's periods that can be read, the newest first."""
    with cli.leaderboard(name) as leaderboard:
        periods = leaderboard.periods(window, before=before, size=n)
    cli.print_list(list(map(_period_json, periods)), list(map(asdict, periods)), "no periods")


@command("boards")
def list_boards(cli: Cli, choice: PeriodChoice, name: Name) -> None:
    """List the boards of one period that have entries."""
    with cli.leaderboard(name) as leaderboard:
        listed = leaderboard.boards(**vars(choice))
        boards = list(listed)
        while listed.next is not None:
            # Naming the period keeps the list in it, should another begin meanwhile.
            listed = leaderboard.boards(choice.window, period=boards[0].period, after=listed.next)
            boards += listed
    rows = [
        {"window": b.window, "period": b.period, "board": scope_cell(b.scope), "entries": b.total}
        for b in boards
    ]
    cli.print_list(list(map(asdict, boards)), rows, "no boards", "entries")


@command("finals")
def finals(
    cli: Cli,
    name: Name,
    after: Annotated[str | None, option("ID", "The last event that you have dealt with.")] = None,
    follow: Annotated[
        bool, flag("--follow", "Wait for more until Ctrl-C, a line for each.")
    ] = False,
) -> None:
    """List the events of periods becoming final, the oldest first."""
    if follow:
        with until_stopped(), cli.leaderboard(name) as leaderboard:
            for event in leaderboard.finals(after=after):
                period = event.period
                sentence = f"{event.id}: period {period.id} of {period.window} is final"
                cli.print(_final_json(event), sentence)
                sys.stdout.flush()
        return
    with cli.leaderboard(name) as leaderboard:
        events = list(leaderboard.finals(after=after, follow=False))
    rows = [
        {"id": e.id, "window": e.period.window, "period": e.period.id, "end": e.period.end}
        for e in events
    ]
    cli.print_list(list(map(_final_json, events)), rows, "no events")


@command("season end")
def end_season(
    cli: Cli,
    name: Name,
    period: Annotated[str, option("ID", "The season. Naming it makes a repeat harmless.")],
    at: Annotated[datetime | None, time_option("A later time. By default, now.")] = None,
) -> None:
    """End a season, now or at a later time. The next one starts then."""
    with cli.leaderboard(name) as leaderboard:
        season = leaderboard.end_season(period, at=at)
    sentence = f"the end of season {season.id} is {season.end and show_time(season.end)}"
    cli.print(_period_json(season), sentence)


def _period_json(period: "rankband.Period") -> dict[str, object]:
    return {
        key: value.isoformat(timespec="microseconds") if isinstance(value, datetime) else value
        for key, value in asdict(period).items()
    }


def _final_json(event: "rankband.Final") -> dict[str, object]:
    return {"id": event.id, "period": _period_json(event.period), "cut": event.cut}
