"""Saying what a step moves, in an operator's terms."""

from collections.abc import Collection

from rankband.errors import counted, quoted
from rankband.model.boards import leaderboard_prefix
from rankband_coordinator.metadata.records import Relocation
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.balance.piece import Piece
from rankband_coordinator.report import Reports, primary_report

_NAMED = 3


def cargo_of(
    state: ClusterState, reports: Reports, band_ids: Collection[int], relocation: Relocation | None
) -> str:
    """Such as "2,000 entries (0.1 MiB) of 'arena' and 'laps'"."""
    if relocation:
        nbytes = primary_report(reports, state.partitions[relocation.partition]).nbytes
        return f"1 in {len(state.partitions)} players of every leaderboard ({_size(nbytes)})"
    if not (bands := [band for band in state.bands if band.id in band_ids]):
        return "nothing"
    pieces, start, end = [Piece.of(band, reports) for band in bands], bands[0].start, bands[-1].end
    names = [
        quoted(definition.name)
        for id_, definition in sorted(state.catalog.by_id.items())
        if leaderboard_prefix(id_) < end and leaderboard_prefix(id_ + 1) > start
    ]
    if len(names) > _NAMED:
        names[_NAMED - 1 :] = [f"{len(names) - _NAMED + 1:,} other leaderboards"]
    whose = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "no leaderboard"
    entries = counted(int(sum(piece.entries for piece in pieces)), "entry", "entries")
    return f"{entries} ({_size(sum(piece.nbytes for piece in pieces))}) of {whose}"


def _size(nbytes: float) -> str:
    return f"{nbytes / 2**20:,.1f} MiB"
