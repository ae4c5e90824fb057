"""What the command and the console check, so that a moderator's decision does not mislead."""

import contextlib
import unicodedata
from collections.abc import Iterator, Mapping

from rankband.aio import Client
from rankband.aio.client import session_of
from rankband.errors import InvalidArgument, NotFound
from rankband.model.checks import checked_text
from rankband.model.definition import Definition
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.moderation_pb2 import HistoryRequest


async def has_played(client: Client, name: str, player: str, timeout: float) -> bool:
    request = HistoryRequest(leaderboard=name, player=checked_text(player, "a player id"), size=1)
    return (await session_of(client).router.perform(v1.HISTORY, request, timeout)).has_played


async def near_match(client: Client, name: str, player: str, timeout: float) -> str | None:
    """Another spelling of the id, under which somebody has played."""
    for spelling in dict.fromkeys(spellings_of(player)):
        with contextlib.suppress(InvalidArgument):  # No id can be spelled so.
            if await has_played(client, name, spelling, timeout):
                return spelling
    return None


def spellings_of(player: str) -> Iterator[str]:
    """What an id may have been before it was pasted or typed.

    >>> next(spellings_of(' "p21"\u200b'))
    'p21'
    """
    plain = "".join(c for c in player if unicodedata.category(c) != "Cf").strip().strip("'\"`,")
    for text in (
        plain,
        player.strip(),
        *(unicodedata.normalize(f, plain) for f in ("NFKC", "NFD")),
    ):
        yield from (text, text.lower(), text.upper(), text.capitalize())


def final_periods(definition: Definition, periods: Mapping[str, str]) -> list[dict[str, str]]:
    """Those of a submit's periods that a retraction no longer changes."""
    schedule, final = definition.schedule, []
    for window, period in periods.items():
        with contextlib.suppress(InvalidArgument, NotFound):  # The window has been removed.
            span = schedule.named(schedule.window_named(window), period)
            if not (schedule.reach.includes(span) or schedule.is_expired(span)):
                final.append({"window": window, "period": period})
    return final
