"""The chart of a board's scores: bars for each of its bands, or for its archive."""

from itertools import pairwise
from typing import Any

from rankband.aio import Client
from rankband.aio.board import read_with
from rankband.aio.client import session_of
from rankband.model.keys import after_prefix
from rankband.reads.reading import ArchiveReading, Reading, Walk
from rankband_ops.cli.output import score_text
from rankband_ops.console.calls.arguments import READ_SECONDS, Arguments

_BARS = 16
_SCORE_BYTES = 8
_FENCE = 2  # A score is far out if it is this many times the bulk's spread away from the bulk.


async def bands(client: Client, given: Arguments) -> object:
    """The bands and their bars go from the lowest score up."""
    router = session_of(client).router
    await router.retrying(READ_SECONDS, router.fresh_map)

    async def read(reading: Reading) -> list[dict[str, Any]]:
        map, found = reading.map, []
        for band, (start, end) in zip(reading.bands, reading.ranges(), strict=True):
            bars = await _bars(reading, start, end)
            nodes = [
                {"address": router.address_of(map, n), "up": n not in map.away} for n in band.nodes
            ]
            found.append(
                {
                    "id": None if isinstance(reading, ArchiveReading) else band.id,
                    "entries": sum(bar["entries"] for bar in bars),
                    "nodes": nodes,
                    "bars": bars[:: _way(reading)],
                }
            )
        return found[:: _way(reading)]

    await given.definition(client)  # The period may have been archived since the last call.
    return await read_with(given.board(client), read, READ_SECONDS)


def _way(reading: Reading) -> int:
    return -1 if reading.definition.order == "high" else 1


async def _bars(reading: Reading, start: bytes, end: bytes) -> list[dict[str, Any]]:
    """Equal spans over the bulk of the scores, and one bar for those far out at either end.

    Scores are handled as they are in keys: as whole numbers, of which the better is the lower.
    """
    board = reading.board

    def bound(score: int) -> bytes:
        key = board + score.to_bytes(_SCORE_BYTES) if score < 2**64 else after_prefix(board)
        return min(max(key.rstrip(b"\0"), start), end)

    async def scores(*walks: Walk) -> list[int]:
        walked = (await reading.count(walks=walks)).walked
        return [int.from_bytes(key[len(board) :][:_SCORE_BYTES]) for keys in walked for key in keys]

    first, last = (await reading.count([start, end])).before
    if not (count := last - first):
        return []
    margin = max(count // 10, int(count > 3))
    places = 0, margin, count - 1 - margin, count - 1
    best, good, poor, worst = await scores(*(Walk(start, end, 1, skip=n) for n in places))
    reach = _FENCE * (poor - good) + _BARS
    inside = bound(max(best, good - reach)), bound(min(worst, poor + reach) + 1)
    low, high = await scores(Walk(*inside, 1), Walk(*inside, 1, backward=True))
    spans = min(_BARS, high - low + 1)
    bulk = [low + (high - low + 1) * part // spans for part in range(spans + 1)]
    edges = sorted({best, *bulk, worst + 1})
    before = (await reading.count(map(bound, edges))).before
    return [
        {
            **_ends(reading, edge, following - 1),
            "steps": float(following - edge),
            "entries": entries_to - entries_from,
            "is_far": not low <= edge <= high,
        }
        for (edge, following), (entries_from, entries_to) in zip(
            pairwise(edges), pairwise(before), strict=True
        )
    ]


def _ends(reading: Reading, better: int, worse: int) -> dict[str, str]:
    texts = [
        score_text(reading.marks.score_of(score.to_bytes(_SCORE_BYTES)), reading.definition.unit)
        for score in (better, worse)
    ]
    return dict(zip(("low", "high"), texts[:: _way(reading)], strict=True))
