"""Looking at a board's bands, and choosing where to split them."""

from rankband.calls.pages import require_exact
from rankband.calls.reading import Reading, Walk
from rankband.calls.router import Router
from rankband.errors import InvalidArgument
from rankband.results import BandInfo
from rankband.scores import Score


async def list_bands(router: Router, reading: Reading) -> list[BandInfo]:
    ranges = reading.ranges()
    walks = [Walk(*range_, take=1, backward=last) for range_ in ranges for last in (False, True)]
    tally = await reading.count([*(start for start, _ in ranges), reading.end], walks)
    before = tally.before.tolist()

    def score(keys: list[bytes]) -> Score | None:
        marks = (key[len(reading.board) :][: reading.marks.mark_bytes] for key in keys)
        return next(iter(reading.marks.decode(b"".join(marks))[0]), None)

    return [
        BandInfo(
            id=band.id,
            entries=before[index + 1] - before[index],
            nodes=[router.address_of(reading.map, node) for node in band.nodes],
            best_score=score(tally.walked[2 * index]),
            worst_score=score(tally.walked[2 * index + 1]),
        )
        for index, band in enumerate(reading.bands)
    ]


async def even_boundaries(reading: Reading, count: int) -> list[bytes]:
    """The keys that cut the board into `count` parts of equal size."""
    total = (await reading.count()).total
    if total < count:
        raise InvalidArgument(f"a board of {total} entries cannot be split into {count} bands")
    boundaries = [await reading.key_at(total * part // count) for part in range(1, count)]
    require_exact(reading)
    return boundaries
