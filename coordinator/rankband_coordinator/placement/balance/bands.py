"""Splitting, moving, merging and replicating bands.

It does not flap, because each rule leaves a wide margin before its opposite applies, and because
evening out takes only steps that lower one measure of unevenness.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

from rankband.model.map import Band
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.balance.ahead import is_reserved
from rankband_coordinator.placement.balance.layout import Layout, keeps_zones, swapped
from rankband_coordinator.placement.balance.piece import Piece
from rankband_coordinator.placement.balance.required import pin_edges
from rankband_coordinator.placement.hosts import hosts_for
from rankband_coordinator.placement.steps import Proposal

_MOST_PARTS = 8
_LEAST_GAIN = 0.004
_STARVED = 0.6  # A node under this share of the mean is given some, even if none is over.
_MERGED_LIMIT = 1 / 4  # Of the size and the write rate at which a band is split.
_MERGED_SHARE = 0.3  # Of a node's mean. Larger bands would be too coarse to even nodes out.


def relieve(layout: Layout) -> Iterator[Proposal]:
    """Bands that are too large or too hot for any node."""
    tuning = layout.tuning
    for piece in sorted(layout.pieces.values(), key=lambda piece: -sum(layout.shares(piece))):
        band = piece.band
        size = piece.entries / tuning.most_entries if len(layout.state.hosts) > 1 else 0
        heat = piece.writes / tuning.most_writes if _can_spread(layout, band) else 0
        boundaries = piece.boundaries(
            min(_MOST_PARTS, math.ceil(max(size, heat))), by_load=heat > size
        )
        needed = min(math.ceil(piece.reads / tuning.most_reads), len(hosts_for(layout.state, band)))
        splits = boundaries and layout.may_split
        if splits and (new := layout.place([piece], piece.split(boundaries))):
            why = (
                f"{piece.writes:,.0f} keys change in it each second"
                if heat > size
                else f"it has {piece.entries:,.0f} entries"
            )
            yield layout.reband([piece], new, f"split band {band.id} in {len(new)}: {why}")
        elif needed > len(band.nodes) and (
            new := layout.place([piece], [piece], count=needed, keep=True)
        ):
            why = f"it is read at {piece.reads:,.0f} rows a second"
            yield layout.reband([piece], new, f"give band {band.id} {needed} replicas: {why}")


def _can_spread(layout: Layout, band: Band) -> bool:
    """Otherwise every node would hold every part of it."""
    return len(hosts_for(layout.state, band)) > layout.replicas


def even_out(layout: Layout) -> Iterator[Proposal]:
    """Relieves the busiest node, again and again, by the best move or split of one of its bands."""
    open_nodes = list(layout.state.hosts)
    while open_nodes:
        node = max(open_nodes, key=lambda node: max(layout.ratios(node)))
        starved = any(max(layout.ratios(other)) < _STARVED for other in layout.state.hosts)
        if max(layout.ratios(node)) <= (1 if starved else layout.tuning.tolerance):
            return
        if proposal := _relieve_node(layout, node):
            yield proposal
        else:
            open_nodes.remove(node)


def _relieve_node(layout: Layout, node: str) -> Proposal | None:
    state, (entries, load) = layout.state, layout.ratios(node)
    measure = "load" if load > entries else "entries"
    why = f"{state.name_of(node)} has {max(entries, load):.2f} times the mean {measure}"
    held = [piece for piece in layout.pieces.values() if node in piece.band.nodes]
    # A split copies every replica anew and makes every read ask one more band, so moves come first.
    for options in (_moves(layout, node, held), _splits(layout, held, by_load=load > entries)):
        gains = [
            (gain, piece, new, what)
            for piece, new, what in options
            if (gain := layout.gain([piece], new)) >= _LEAST_GAIN
            and _lowers_peak(layout, node, piece, new)
        ]
        if gains:
            best = max(gain for gain, *_ in gains)
            # Of those that do nearly as well, the one that copies least.
            _, piece, new, what = min(
                (g for g in gains if g[0] >= 0.6 * best), key=lambda g: (g[1].nbytes, -g[0])
            )
            return layout.reband([piece], new, f"{what}: {why}")
    return None


def _lowers_peak(layout: Layout, node: str, piece: Piece, new: list[Piece]) -> bool:
    peak, after = max(layout.ratios(node)), layout.after([piece], new)
    raised = (
        max(ratios) for other, ratios in after.items() if max(ratios) > max(layout.ratios(other))
    )
    return max(after[node]) < peak and max(raised, default=0) < max(peak, layout.tuning.tolerance)


def _moves(
    layout: Layout, node: str, held: list[Piece]
) -> Iterator[tuple[Piece, list[Piece], str]]:
    state = layout.state
    for piece in held:
        nodes = piece.band.nodes
        for target in hosts_for(state, piece.band):
            if (
                target not in nodes
                and keeps_zones(state, nodes, node, target)
                and layout.has_room(target, piece.nbytes)
            ):
                what = f"move band {piece.band.id} to {state.name_of(target)}"
                yield piece, [piece.on(swapped(nodes, node, target))], what


def _splits(
    layout: Layout, held: list[Piece], *, by_load: bool
) -> Iterator[tuple[Piece, list[Piece], str]]:
    tuning = layout.tuning
    for piece in held if layout.may_split else ():
        if (
            piece.load >= tuning.least_load / 2
            if by_load
            else piece.entries >= tuning.least_entries
        ):
            # Into parts that are small beside a node's share, but as few as will do.
            fine = min(_MOST_PARTS, max(2, math.ceil(2 * layout.shares(piece)[by_load])))
            for parts in range(fine, _MOST_PARTS + 1):
                boundaries = piece.boundaries(parts, by_load=by_load)
                new = layout.place([piece], piece.split(boundaries)) if boundaries else None
                if new and layout.gain([piece], new) >= _LEAST_GAIN:
                    yield piece, new, f"split band {piece.band.id} in {len(new)}"
                    break


def tidy(layout: Layout) -> Iterator[Proposal]:
    """Takes back replicas and boundaries that are no longer needed."""
    for piece in list(layout.pieces.values()):
        nodes = piece.band.nodes
        if (
            len(nodes) > layout.replicas
            and piece.reads < (len(nodes) - 1) * layout.tuning.most_reads / 2
        ):
            busiest = max(nodes[layout.replicas :], key=lambda node: max(layout.ratios(node)))
            fewer = [piece.on([node for node in nodes if node != busiest])]
            if _is_harmless(layout, [piece], fewer):
                why = f"reads have fallen to {piece.reads:,.0f} rows a second"
                yield layout.reband(
                    [piece], fewer, f"drop a replica of band {piece.band.id}: {why}"
                )
    for first, second in pairwise(layout.state.bands):
        old = [layout.pieces[band.id] for band in (first, second) if band.id in layout.pieces]
        kept = is_manual(layout.state, second) or is_reserved(layout, second)
        if len(old) == 2 and not kept and (new := _merged(layout, *old)):
            why = f"together they have only {new[0].entries:,.0f} entries"
            yield layout.reband(old, new, f"merge bands {first.id} and {second.id}: {why}")


def is_manual(state: ClusterState, band: Band) -> bool:
    """A boundary that was set by hand is released when its leaderboard is deleted."""
    return band.manual and int.from_bytes(band.start[:LEADERBOARD_BYTES]) in state.catalog.by_id


def _merged(layout: Layout, first: Piece, second: Piece) -> list[Piece] | None:
    tuning, merged = layout.tuning, first.joined(second)
    small = (
        merged.entries <= _MERGED_LIMIT * tuning.most_entries
        and merged.writes <= _MERGED_LIMIT * tuning.most_writes
        and merged.reads <= _MERGED_LIMIT * tuning.most_reads * layout.replicas
    )
    coarse = (
        _can_spread(layout, merged.band)
        and min(max(layout.shares(p)) for p in (first, second)) > 0.01
        and max(layout.shares(merged)) > _MERGED_SHARE
    )
    if not small or coarse or pin_edges(layout.state, merged.band):
        return None
    new = layout.place([first, second], [merged])
    return new if new and _is_harmless(layout, [first, second], new) else None


def _is_harmless(layout: Layout, old: list[Piece], new: list[Piece]) -> bool:
    """No node ends up much heavier than it was, and near to needing relief."""
    comfortable = (1 + layout.tuning.tolerance) / 2
    after = layout.after(old, new)
    return all(
        max(after[node]) <= max(comfortable, max(layout.ratios(node)) + 0.001) for node in after
    )
