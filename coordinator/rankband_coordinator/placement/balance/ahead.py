"""Splitting a busy window's next period before it starts, as the current one is split."""

from collections.abc import Iterator

from rankband.errors import InvalidArgument, quoted
from rankband.model.keys import after_prefix
from rankband.model.map import Band
from rankband.model.periods import LEADERBOARD_BYTES, Span
from rankband.model.times import SECOND_US
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.balance.layout import Layout
from rankband_coordinator.placement.hosts import Placement, hosts_for
from rankband_coordinator.placement.steps import Proposal

_MOST_BANDS = 16
_MARGIN_US = 900 * SECOND_US  # Before a reset and after it; at most a quarter of the period.


def is_reserved(layout: Layout, band: Band) -> bool:
    """Its start lies in a period that is yet to show its load."""
    span = _period_around(layout.state, band)
    return span is not None and _is_young(span, layout.time_us)


def split_ahead(layout: Layout) -> Iterator[Proposal]:
    state, tuning, now_us = layout.state, layout.tuning, layout.time_us
    divided: dict[Span, list[Band]] = {}
    for band in state.bands:
        if (span := _period_around(state, band)) and span.start_us <= now_us < span.end_us:
            divided.setdefault(span, []).append(band)
    for span, bands in divided.items():
        definition = state.catalog.by_id[int.from_bytes(span.prefix[:LEADERBOARD_BYTES])]
        name, schedule = definition.name, definition.schedule
        pieces = [layout.pieces[band.id] for band in bands if band.id in layout.pieces]
        busy = (
            sum(piece.entries for piece in pieces) >= tuning.least_entries
            or sum(piece.writes for piece in pieces) >= tuning.least_load
        )
        # A season can be ended at any moment.
        seasonal = definition.schedule.names[span.window] == "season"
        soon = seasonal or span.end_us - _margin_us(span) <= now_us
        following = schedule.prefix_after(span)
        if not (busy and soon and following and layout.may_split) or _is_young(span, now_us):
            continue
        home, *others = (
            state.map.bands_between(following, after_prefix(following)) if state.map else ()
        )
        if others or not (piece := layout.pieces.get(home.id)):
            continue
        chosen = bands[:: -(-len(bands) // (_MOST_BANDS - 1))]
        parts = piece.split([following + band.start[len(span.prefix) :] for band in chosen])
        hosts = [node for node in hosts_for(state, home) if layout.has_room(node, piece.nbytes)]
        if len(hosts) >= layout.replicas:
            placement = Placement(state, (band.nodes for band in state.bands))
            new = [part.on(placement.complete([], layout.replicas, hosts)) for part in parts]
            reason = (
                f"split the period after {span.id} of {quoted(name)} in {len(new)} ahead of time"
            )
            yield layout.reband([piece], new, reason)


def _period_around(state: ClusterState, band: Band) -> Span | None:
    definition = state.catalog.by_id.get(int.from_bytes(band.start[:LEADERBOARD_BYTES]))
    if not definition:
        return None
    try:
        span = definition.schedule.of(band.start)
    except InvalidArgument:  # The key is the edge of a leaderboard.
        return None
    return span if len(band.start) > len(span.prefix) else None


def _margin_us(span: Span) -> int:
    return min(_MARGIN_US, (span.end_us - span.start_us) // 4)


def _is_young(span: Span, now_us: int) -> bool:
    return now_us < span.start_us + _margin_us(span)
