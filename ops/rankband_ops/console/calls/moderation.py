"""The calls that show a player's history and the held submits, and that decide about them."""

import contextlib
from collections.abc import Sequence
from typing import Any

from rankband.admin.messages import event_of
from rankband.aio import Client
from rankband.aio.client import session_of
from rankband.errors import InvalidArgument, NotFound, Unavailable
from rankband.model.checks import checked_text
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband_ops.cautions import final_periods, near_match
from rankband_ops.cli.output import score_text
from rankband_ops.console.calls.arguments import READ_SECONDS, Arguments
from rankband_ops.console.calls.boards import add_names
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.moderation_pb2 import HistoryRequest, ListHeldRequest

LISTED_EVENTS = 25

_MOST_COUNTED = 100


async def history(client: Client, given: Arguments) -> object:
    definition = await given.definition(client)
    name, player = given.name, checked_text(given.player, "a player id")
    request = HistoryRequest(
        leaderboard=name, player=player, before=_id(given.after), size=LISTED_EVENTS + 1
    )
    reply = await session_of(client).router.perform(v1.HISTORY, request, READ_SECONDS)
    listed = _events_json(definition, list(map(event_of, reply.events)))
    leaderboard, window = given.leaderboard(client), given.window or None
    period = await leaderboard.board(window, period=given.period or None).period(
        timeout=READ_SECONDS
    )
    has_played = (
        reply.has_played
        or bool(reply.disqualified)
        or bool(
            await leaderboard.standings(
                player, period.window, period=period.id, timeout=READ_SECONDS
            )
        )
    )
    return listed | {
        "banned": reply.banned,
        "disqualified": [
            dict(zip(("window", "period"), each.rsplit("/", 1), strict=True))
            for each in reply.disqualified
        ],
        "in_view": {"window": period.window, "period": period.id},
        "is_final": period.final,
        "has_played": has_played,
        "meant": None if has_played else await near_match(client, name, player, READ_SECONDS),
    }


def _id(event_id: str) -> str:
    return event_id.encode("ascii", "replace").decode()


async def held(client: Client, given: Arguments) -> object:
    definition = await given.definition(client)
    request = ListHeldRequest(
        leaderboard=given.name, after=_id(given.after), size=LISTED_EVENTS + 1
    )
    reply = await session_of(client).router.perform(v1.LIST_HELD, request, READ_SECONDS)
    listed = _events_json(definition, list(map(event_of, reply.submits)))
    await add_names(client, listed["events"])
    await _add_bests(client, definition, listed["events"])
    return listed | {"rules": definition.rules, "total": reply.total, "keep": definition.keep}


async def waiting(client: Client, _: Arguments) -> object:
    """How many submits are held, on the first leaderboards that have rules."""
    ruled = [each.name for each in await client.leaderboards(timeout=READ_SECONDS) if each.rules]
    counts = []
    for name in ruled[:_MOST_COUNTED]:
        request = ListHeldRequest(leaderboard=name, size=1)
        reply = await session_of(client).router.perform(v1.LIST_HELD, request, READ_SECONDS)
        counts += [(name, reply.total)] if reply.total else []
    return counts


async def _add_bests(
    client: Client, definition: Definition, rows: Sequence[dict[str, Any]]
) -> None:
    """Each player's score so far, on the widest of the boards that the submit is for."""
    leaderboard = client.leaderboard(definition.name)
    keys = [] if definition.everyone else definition.board_scopes[0].split("+")
    with contextlib.suppress(Unavailable):
        for row in (row for row in rows if row.get("periods")):
            window = "all" if "all" in row["periods"] else next(iter(row["periods"]))
            scope = {key: value for key, value in row.get("scope", {}).items() if key in keys}
            board = leaderboard.board(window, period=row["periods"][window], scope=scope)
            with contextlib.suppress(InvalidArgument, NotFound):  # The board is gone.
                found = await board.rank(row["player"], timeout=READ_SECONDS)
                row["best"] = score_text(found.score, definition.unit) if found else "none"


def _events_json(definition: Definition, events: list[Event]) -> dict[str, Any]:
    """From one more than a list holds, which tells if another follows."""
    listed = events[:LISTED_EVENTS]
    following = listed[-1].id if len(events) > len(listed) else None
    return {"events": [_event_json(definition, event) for event in listed], "next": following}


def _event_json(definition: Definition, event: Event) -> dict[str, Any]:
    shown = event.to_json() | {"final": final_periods(definition, event.periods or {})}
    if event.score is not None:
        shown["score"] = score_text(event.score, definition.unit)
    return shown


async def approve(client: Client, given: Arguments) -> object:
    leaderboard = given.leaderboard(client)
    return {"changed": await leaderboard.approve(given.player, given.match_id, reason=given.reason)}


async def reject(client: Client, given: Arguments) -> object:
    leaderboard = given.leaderboard(client)
    return {"changed": await leaderboard.reject(given.player, given.match_id, reason=given.reason)}


async def retract(client: Client, given: Arguments) -> object:
    """A period may have become final while the moderator was typing, so the answer lists them."""
    reason = given.required_reason()
    changed = await given.leaderboard(client).retract(given.player, given.match_id, reason=reason)
    return {
        "changed": changed,
        "final": final_periods(await given.definition(client), given.periods),
    }


async def ban(client: Client, given: Arguments) -> object:
    leaderboard = given.leaderboard(client)
    return {"changed": await leaderboard.ban(given.player, reason=given.required_reason())}


async def unban(client: Client, given: Arguments) -> object:
    leaderboard = given.leaderboard(client)
    return {"changed": await leaderboard.unban(given.player, reason=given.required_reason())}


async def disqualify(client: Client, given: Arguments) -> object:
    changed = await given.leaderboard(client).disqualify(
        given.player, given.window, period=given.period, reason=given.required_reason()
    )
    return {"changed": changed}


async def reinstate(client: Client, given: Arguments) -> object:
    changed = await given.leaderboard(client).reinstate(
        given.player, given.window, period=given.period, reason=given.required_reason()
    )
    return {"changed": changed}
