"""Whether the players of closed leagues have their next divisions: whether those are settled."""

from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction


def is_unsettled(definition: Definition) -> bool:
    """It has leagues that have closed, whose players may not have their next divisions yet."""
    timeline = definition.timeline
    return bool(definition.leagues) and (
        definition.schedule.next_end_us(timeline.settled_us) <= timeline.closed_us
    )


def awaits_settling(definition: Definition, span: Span, now_us: int) -> bool:
    timeline = definition.timeline
    has_ended = (
        max(timeline.settled_us, definition.schedule.opened_us(span.window)) < span.end_us <= now_us
    )
    return bool(definition.leagues) and has_ended and not timeline.replaying


def settled(state: ClusterState, seen: Definition) -> Transaction | None:
    definition, until_us = state.catalog.by_id.get(seen.id), seen.timeline.closed_us
    if not definition or definition.timeline.settled_us >= until_us:
        return None
    return leaderboards.redefine(state, [definition.with_timeline(settled_us=until_us)])
