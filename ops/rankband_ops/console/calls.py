"""What the page may ask for. Each call is made with its user's client, and answers plain JSON.

Scores are text in their leaderboard's unit, as JavaScript rounds numbers above 2^53.
"""

import contextlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from itertools import pairwise
from typing import Any, Self

import msgspec

from rankband import limits
from rankband.aio import Board, Client, Leaderboard
from rankband.errors import InvalidArgument, Unavailable
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband.model.scores import from_steps, to_steps
from rankband.results import BandInfo, Page, Period
from rankband_ops.cli.output import entry_json, score_text

READ_SECONDS = 5.0  # Enough to give up on a frozen node, and short enough to show an outage.
NAMES_SECONDS = 2.0  # A board can be read while a partition is down, and its profiles cannot.
PAGE_ENTRIES = 10
NEIGHBOURS = 2
LISTED_EVENTS = 25


class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Of any call. What is empty is not given; the client library checks the rest."""

    name: str = ""
    window: str = ""
    period: str = ""
    scope: dict[str, str] = msgspec.field(default_factory=dict)
    start: int = 1
    player: str = ""
    match_id: str = ""
    reason: str = ""
    after: str = ""  # The last event of the list before.

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return msgspec.convert(json.loads(body), cls)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise InvalidArgument(
                f"a call's body must be a JSON object of its arguments: {error}"
            ) from None

    def leaderboard(self, client: Client) -> Leaderboard:
        return client.leaderboard(self.name)

    async def definition(self, client: Client) -> Definition:
        return await self.leaderboard(client).definition(timeout=READ_SECONDS)

    def board(self, client: Client) -> Board:
        window, period = self.window or None, self.period or None
        return self.leaderboard(client).board(window, period=period, scope=self.scope)

    def required_reason(self) -> str:
        if not self.reason.strip():
            raise InvalidArgument("give a reason; it is kept in the player's history")
        return self.reason


async def _leaderboards(client: Client, _: Arguments) -> object:
    return [
        {
            "name": each.name,
            "windows": each.windows,
            "scope_keys": each.scope_keys,
            "teams": each.teams and asdict(each.teams),
        }
        for each in await client.leaderboards(timeout=READ_SECONDS)
    ]


async def _choices(client: Client, given: Arguments) -> object:
    """The periods of a window, and the scopes that have entries in one of them."""
    leaderboard, window = given.leaderboard(client), given.window or None
    periods = await leaderboard.periods(window, size=limits.LISTED, timeout=READ_SECONDS)
    boards = await leaderboard.boards(window, period=given.period or None, timeout=READ_SECONDS)
    return {"periods": list(map(_period_json, periods)), "scopes": [b.scope for b in boards]}


async def _top(client: Client, given: Arguments) -> object:
    definition, board = await given.definition(client), given.board(client)
    period = await board.period(timeout=READ_SECONDS)
    page = await board.page(start=given.start, size=PAGE_ENTRIES, timeout=READ_SECONDS)
    shown = await _page_json(client, definition, page)
    return shown | {"period": _period_json(period), "size": PAGE_ENTRIES}


async def _around(client: Client, given: Arguments) -> object:
    definition, board = await given.definition(client), given.board(client)
    page = await board.around(given.player, NEIGHBOURS, timeout=READ_SECONDS)
    league = definition.leagues and await given.leaderboard(client).league(
        given.player, period=given.period or None, timeout=READ_SECONDS
    )
    return await _page_json(client, definition, page) | {"league": league and league.id}


async def _bands(client: Client, given: Arguments) -> object:
    definition = await given.definition(client)
    bands = await given.board(client).bands(timeout=READ_SECONDS)
    lowest_first = bands[::-1] if definition.order == "high" else bands
    return [band_json(band, definition) for band in lowest_first]


async def _history(client: Client, given: Arguments) -> object:
    events = await given.leaderboard(client).history(
        given.player, before=given.after or None, size=LISTED_EVENTS + 1, timeout=READ_SECONDS
    )
    return _events_json(await given.definition(client), events)


async def _held(client: Client, given: Arguments) -> object:
    definition = await given.definition(client)
    held = await given.leaderboard(client).held(
        after=given.after or None, size=LISTED_EVENTS + 1, timeout=READ_SECONDS
    )
    listed = _events_json(definition, held)
    await _add_names(client, listed["events"])
    return listed | {"rules": definition.rules}


async def _status(client: Client, _: Arguments) -> object:
    return await client.cluster().status(timeout=READ_SECONDS)


async def _log(client: Client, _: Arguments) -> object:
    lines = await client.cluster().log(timeout=READ_SECONDS)
    return [{"at": at.isoformat(), "what": what} for at, what in reversed(lines)]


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
    if not definition.teams:
        await _add_names(client, entries)
    return {"entries": entries, "total": page.total, "exact": page.exact}


async def _add_names(client: Client, rows: list[dict[str, Any]]) -> None:
    with contextlib.suppress(Unavailable):
        profiles = await client.profiles([row["player"] for row in rows], timeout=NAMES_SECONDS)
        for row, profile in zip(rows, profiles, strict=True):
            row["name"] = profile and profile.name


def _period_json(period: Period) -> dict[str, Any]:
    start, end = (time and time.isoformat() for time in (period.start, period.end))
    return asdict(period) | {"start": start, "end": end}


def _events_json(definition: Definition, events: list[Event]) -> dict[str, Any]:
    """From one more than a list holds, which tells if another follows."""
    listed = events[:LISTED_EVENTS]
    following = listed[-1].id if len(events) > len(listed) else None
    return {"events": [_event_json(definition, event) for event in listed], "next": following}


def _event_json(definition: Definition, event: Event) -> dict[str, Any]:
    if event.score is None:
        return event.to_json()
    return event.to_json() | {"score": score_text(event.score, definition.unit)}


CALLS: dict[str, Callable[[Client, Arguments], Awaitable[object]]] = {
    "leaderboards": _leaderboards,
    "choices": _choices,
    "top": _top,
    "around": _around,
    "bands": _bands,
    "history": _history,
    "held": _held,
    "status": _status,
    "log": _log,
    "preview": lambda client, _: client.cluster().rebalance(dry_run=True, timeout=READ_SECONDS),
    "rebalance": lambda client, _: client.cluster().rebalance(),
    "approve": lambda c, a: a.leaderboard(c).approve(a.player, a.match_id, reason=a.reason),
    "reject": lambda c, a: a.leaderboard(c).reject(a.player, a.match_id, reason=a.reason),
    "retract": lambda c, a: a.leaderboard(c).retract(
        a.player, a.match_id, reason=a.required_reason()
    ),
    "ban": lambda c, a: a.leaderboard(c).ban(a.player, reason=a.required_reason()),
    "unban": lambda c, a: a.leaderboard(c).unban(a.player, reason=a.required_reason()),
}


def band_json(band: BandInfo, definition: Definition) -> dict[str, Any]:
    """Its `bars` go from the lowest score up. JavaScript could not compute their ends exactly."""
    bars, decimals, unit = [], definition.decimals, definition.unit
    if band.best_score is not None and band.worst_score is not None:
        best, worst = to_steps(band.best_score, decimals), to_steps(band.worst_score, decimals)
        way, span, count = 1 if best <= worst else -1, abs(worst - best) + 1, len(band.distribution)
        edges = [span * part // count for part in range(count + 1)]
        for entries, (start, end) in zip(band.distribution, pairwise(edges), strict=True):
            ends = sorted((best + way * start, best + way * (end - 1)))
            low, high = (score_text(from_steps(steps, decimals), unit) for steps in ends)
            bars.append({"low": low, "high": high, "steps": float(end - start), "entries": entries})
        bars = bars[::way]
    shown = ("id", "entries", "nodes", "held", "lag")
    return {name: value for name, value in asdict(band).items() if name in shown} | {"bars": bars}
