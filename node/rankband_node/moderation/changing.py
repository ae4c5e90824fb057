"""The periods that wait for moderation to end."""

from itertools import islice, takewhile

from rankband import limits
from rankband_coordinator.metadata.state import ClusterState
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.unfinished import Task, all_unfinished
from rankband_node.moderation.rollback import rollbacks


def periods_being_changed(ledger: Ledger, state: ClusterState) -> set[bytes]:
    """The closed periods that must not become final yet, as moderation is half way through them."""
    busy = {mark.leaderboard for mark in all_unfinished(ledger) if mark.task is not Task.DISQUALIFY}
    periods: set[bytes] = set()
    for definition in filter(None, map(ledger.catalog.by_id.get, busy | rollbacks.busy(state))):
        schedule, timeline = definition.schedule, definition.timeline
        spans = schedule.ending_after(timeline.frozen_us)
        closed = takewhile(lambda span: span.end_us <= timeline.closed_us, spans)  # noqa: B023
        periods.update(span.prefix for span in islice(closed, limits.LISTED))
        periods.update(map(schedule.leaderboard.__add__, schedule.reach.waiting))
    return periods
