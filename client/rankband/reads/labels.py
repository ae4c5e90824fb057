"""What an entry is told beyond its place: its tier, its zone in a league, and a dense rank."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from rankband import limits
from rankband.errors import InvalidArgument
from rankband.model.boards import division_of
from rankband.model.definition import Definition
from rankband.reads.reading import Reading, Walk
from rankband.results import Entry, Standing


def label(
    definition: Definition,
    board: bytes,
    entries: Sequence[Entry],
    total: int,
    places: Iterable[int] = (),
    dense_ranks: Iterable[int] = (),
) -> None:
    """`places` are the ordinal ranks, if the entries have shared ones.

    A tier goes by the shared rank where a dense one is wanted, and a zone always by the place.
    """
    definition.tier_rules.name(entries, total)
    if (leagues := definition.leagues) and (division := division_of(definition, board)) is not None:
        for entry, place in zip(entries, places or [e.rank for e in entries], strict=True):
            entry.zone = leagues.zone(division, place, total)
    for entry, rank in zip(entries, dense_ranks, strict=False):
        if isinstance(entry, Standing):
            entry._shared_rank = entry.rank
        entry.rank = rank


async def dense_ranks(reading: Reading, board: bytes, probes: Sequence[bytes]) -> list[int]:
    """One more than the distinct points before each probe, which is a board and points."""
    width = len(board) + reading.marks.points_bytes
    walk = Walk(board, max(probes), limits.DENSE_SCORES + 1, distinct=width)
    (better,) = (await reading.count(walks=[walk])).walked
    if len(better) > limits.DENSE_SCORES:
        raise InvalidArgument(
            f"a dense rank needs at most {limits.DENSE_SCORES:,} distinct scores to be better; "
            "use ties='shared'"
        )
    return [bisect_left(better, probe) + 1 for probe in probes]
