"""The calls that list leaderboards and read their boards."""

import contextlib
from dataclasses import asdict
from functools import partial
from typing import Any

from rankband import limits
from rankband.aio import Client
from rankband.errors import Unavailable
from rankband.model.checks import check_whole
from rankband.model.definition import Definition
from rankband.results import Page, Period
from rankband_ops.cli.output import entry_json, score_text
from rankband_ops.console.calls.arguments import READ_SECONDS, Arguments

MOST_ENTRIES = 100  # On a page.

_NAMES_SECONDS = 2.0  # A board can be read while a partition is down, and its profiles cannot.
_NEIGHBOURS = 2
_FEW_BOARDS = 10  # Asked for first, as usage and rates count what is asked for.


async def leaderboards(client: Client, _: Arguments) -> object:
    definitions = await client.leaderboards(timeout=READ_SECONDS)
    teams: dict[str, list[str]] = {}
    for each in definitions:
        if each.teams:
            teams.setdefault(each.teams.of, []).append(each.name)
    return [
        {
            "name": each.name,
            "windows": each.windows,
            "scope_keys": each.scope_keys,
            "key_sets": [[]] * each.everyone + [s.split("+") for s in each.board_scopes],
            "teams": each.teams and asdict(each.teams),
            "leagues": each.leagues and asdict(each.leagues),
            "teams_in": teams.get(each.name, []),
        }
        for each in definitions
    ]


async def choices(client: Client, given: Arguments) -> object:
    """The periods of a window, and the scopes that have entries in one of them."""
    leaderboard, window = given.leaderboard(client), given.window or None
    periods = await leaderboard.periods(window, size=limits.LISTED, timeout=READ_SECONDS)
    listing = partial(leaderboard.boards, window, period=given.period or None, timeout=READ_SECONDS)
    if (boards := await listing(size=_FEW_BOARDS)).next:
        boards = await listing()
    return {
        "periods": list(map(_period_json, periods)),
        "scopes": [board.scope for board in boards],
        "has_more": boards.next is not None,
    }


async def top(client: Client, given: Arguments) -> object:
    check_whole("size", given.size, 1, MOST_ENTRIES)
    definition = await given.definition(client)
    period = await given.board(client).period(timeout=READ_SECONDS)
    # By its id, so that the entries are of this period even if it ends meanwhile.
    board = given.leaderboard(client).board(period.window, period=period.id, scope=given.scope)
    page = await board.page(start=given.start, size=given.size, timeout=READ_SECONDS)
    return await _page_json(client, definition, page) | {"period": _period_json(period)}


async def around(client: Client, given: Arguments) -> object:
    definition, board = await given.definition(client), given.board(client)
    page = await board.around(given.player, _NEIGHBOURS, timeout=READ_SECONDS)
    league = definition.leagues and await given.leaderboard(client).league(
        given.player, period=given.period or None, timeout=READ_SECONDS
    )
    return await _page_json(client, definition, page) | {"league": league and league.id}


async def _page_json(client: Client, definition: Definition, page: Page) -> dict[str, Any]:
    entries = [
        entry_json(entry)
        | {
            "score": score_text(entry.score, definition.unit),
            "tier": entry.tier,
            "zone": entry.zone,
        }
        for entry in page
    ]
    await add_names(client, entries)
    return {"entries": entries, "total": page.total, "exact": page.exact}


async def add_names(client: Client, rows: list[dict[str, Any]]) -> None:
    with contextlib.suppress(Unavailable):
        profiles = await client.profiles([row["player"] for row in rows], timeout=_NAMES_SECONDS)
        for row, profile in zip(rows, profiles, strict=True):
            row["name"] = profile and profile.name


def _period_json(period: Period) -> dict[str, Any]:
    start, end = (time and time.isoformat() for time in (period.start, period.end))
    return asdict(period) | {"start": start, "end": end}
