"""Looking at a board's bands, and choosing their boundaries."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from google.protobuf.empty_pb2 import Empty

from rankband.errors import InvalidArgument, Moved, counted, quoted
from rankband.reads.reading import Reading, Walk, require_exact
from rankband.results import BandInfo
from rankband.transport.router import Router
from rankband_protos.internal import methods

_BUCKETS = 16


class Shape(NamedTuple):
    """Between `start` and `end`, bands are to begin at these keys and nowhere else."""

    start: bytes
    end: bytes
    boundaries: list[bytes]


async def list_bands(router: Router, reading: Reading) -> list[BandInfo]:
    status = json.loads((await router.ask(methods.STATUS, Empty())).json)
    loads = {band["id"]: band for band in status["bands"]}
    if any(band.id not in loads for band in reading.bands):
        raise Moved("the bands have just changed")
    ranges, board = reading.ranges(), reading.board
    walks = [Walk(*range_, take=1, backward=last) for range_ in ranges for last in (False, True)]
    walked = (await reading.count(walks=walks)).walked
    marks = [[key[len(board) :][: reading.marks.mark_bytes] for key in keys] for keys in walked]
    ends = [best + worst for best, worst in zip(marks[::2], marks[1::2], strict=True)]
    edges = [
        [start, *_score_edges(board, each), end]
        for (start, end), each in zip(ranges, ends, strict=True)
    ]
    before = iter((await reading.count(edge for each in edges for edge in each)).before)
    infos = []
    for band, band_ends, band_edges in zip(reading.bands, ends, edges, strict=True):
        buckets = [b - a for a, b in pairwise([next(before) for _ in band_edges])]
        scores = reading.marks.decode(b"".join(band_ends))[0]
        infos.append(
            BandInfo(
                id=band.id,
                entries=sum(buckets),
                nodes=[router.address_of(reading.map, node) for node in band.nodes],
                best_score=scores[0] if scores else None,
                worst_score=scores[-1] if scores else None,
                distribution=buckets if scores else [],
                **{name: loads[band.id][name] for name in ("held", "writes", "reads", "lag")},
            )
        )
    return infos


def _score_edges(board: bytes, marks: list[bytes]) -> list[bytes]:
    """Bounds that divide the scores from the first mark's to the last's into equal spans."""
    best, worst = (int.from_bytes(mark[:8]) for mark in (marks[0], marks[-1])) if marks else (0, 0)
    span = worst - best + 1
    count = min(_BUCKETS, span)
    return [board + (best + span * part // count).to_bytes(8) for part in range(1, count)]


async def split(reading: Reading, at_score: object, into: int | None) -> Shape:
    if into is None:
        boundary = reading.board + reading.marks.score_prefix(at_score, "at_score")
        return Shape(boundary, boundary, [boundary])
    total = (await reading.count()).total
    if total < into and into > 1:
        size = counted(total, "entry", "entries")
        raise InvalidArgument(f"a board of {size} cannot be split into {into} bands")
    boundaries = [await reading.key_at(total * part // into) for part in range(1, into)]
    require_exact(reading.protocol)
    return Shape(reading.board, reading.end, boundaries)


async def merge(reading: Reading, band_ids: Sequence[int]) -> Shape:
    own = [band.id for band in reading.bands]
    if not isinstance(band_ids, list | tuple) or not all(band_id in own for band_id in band_ids):
        raise InvalidArgument(
            f"{quoted(band_ids)} are not all among the board's bands, {quoted(own)}"
        )
    places = sorted({own.index(band_id) for band_id in band_ids or own})
    if places[-1] - places[0] >= len(places) or (band_ids and len(places) < 2):
        raise InvalidArgument(
            f"only two or more neighbours can be merged, and the order is {quoted(own)}"
        )
    ranges = reading.ranges()
    return Shape(ranges[places[0]][0], ranges[places[-1]][1], [])
