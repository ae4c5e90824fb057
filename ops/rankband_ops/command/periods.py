"""`rankband periods`, `boards`, `finals` and `season end`."""

import sys
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from rankband_ops.command.boards import open_leaderboard, scope_cell
from rankband_ops.command.options import (
    DEFAULT_ADDRESS,
    Address,
    At,
    Json,
    Name,
    Period,
    PeriodsAgo,
    Window,
    time_option,
)
from rankband_ops.command.output import print_result, print_table, show_time
from rankband_ops.command.signals import until_stopped

if TYPE_CHECKING:
    import rankband


def list_periods(
    name: Name,
    window: Window = None,
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many periods.")] = 20,
    before: Annotated[
        str | None, typer.Option(metavar="ID", help="List those before this period.")
    ] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List a window's periods that can be read, the newest first."""
    with open_leaderboard(address, name) as leaderboard:
        periods = leaderboard.periods(window, before=before, size=n)
    if periods and not as_json:
        print_table(list(map(asdict, periods)))
    else:
        print_result(list(map(_period_json, periods)), "no periods", as_json)


def list_boards(
    name: Name,
    window: Window = None,
    period: Period = None,
    periods_ago: PeriodsAgo = 0,
    at: At = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the boards of one period that have entries."""
    with open_leaderboard(address, name) as leaderboard:
        listed = leaderboard.boards(window, period=period, periods_ago=periods_ago, at=at)
        boards = list(listed)
        while listed.next is not None:
            # Naming the period keeps the list in it, should another begin meanwhile.
            listed = leaderboard.boards(window, period=boards[0].period, after=listed.next)
            boards += listed
    if boards and not as_json:
        rows = [
            {
                "window": b.window,
                "period": b.period,
                "board": scope_cell(b.scope),
                "entries": b.total,
            }
            for b in boards
        ]
        print_table(rows, numbers={"entries"})
    else:
        print_result(list(map(asdict, boards)), "no boards", as_json)


def finals(
    name: Name,
    after: Annotated[
        str | None, typer.Option(metavar="ID", help="The last event that you have dealt with.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Wait for more until Ctrl-C, a line for each.")
    ] = False,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """List the events of periods becoming final, the oldest first."""
    if follow:
        with until_stopped(), open_leaderboard(address, name) as leaderboard:
            for event in leaderboard.finals(after=after):
                period = event.period
                sentence = f"{event.id}: period {period.id} of {period.window} is final"
                print_result(_final_json(event), sentence, as_json)
                sys.stdout.flush()
        return
    with open_leaderboard(address, name) as leaderboard:
        events = list(leaderboard.finals(after=after, follow=False))
    if events and not as_json:
        print_table(
            [
                {"id": e.id, "window": e.period.window, "period": e.period.id, "end": e.period.end}
                for e in events
            ]
        )
    else:
        print_result(list(map(_final_json, events)), "no events", as_json)


def end_season(
    name: Name,
    period: Annotated[
        str, typer.Option(metavar="ID", help="The season. Naming it makes a repeat harmless.")
    ],
    at: Annotated[datetime | None, time_option("A later time. By default, now.")] = None,
    address: Address = DEFAULT_ADDRESS,
    as_json: Json = False,
) -> None:
    """End a season, now or at a later time. The next one starts then."""
    with open_leaderboard(address, name) as leaderboard:
        season = leaderboard.end_season(period, at=at)
    sentence = f"the end of season {season.id} is {season.end and show_time(season.end)}"
    print_result(_period_json(season), sentence, as_json)


def _period_json(period: "rankband.Period") -> dict[str, object]:
    return {
        key: value.isoformat(timespec="microseconds") if isinstance(value, datetime) else value
        for key, value in asdict(period).items()
    }


def _final_json(event: "rankband.Final") -> dict[str, object]:
    return {"id": event.id, "period": _period_json(event.period), "cut": event.cut}
