"""Moving periods through their stages, and ending seasons. Pure functions of the state and time."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from rankband import limits
from rankband.calendars import LATEST_US
from rankband.definition import Definition
from rankband.errors import Conflict, InvalidArgument, quoted
from rankband.periods import ALWAYS_US, NEVER_US, Span
from rankband.times import SECOND_US, from_us
from rankband_coordinator import catalog
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction

_NEARLY_NOW_US = 60 * SECOND_US  # An end that is no further in the past was meant as "now".


class Barrier(NamedTuple):
    """At this cut, every partition has logged the catalog of this revision."""

    revision: int
    cut: tuple[int, ...]


def _with(definition: Definition, **changes: Any) -> Definition:
    return replace(definition, timeline=replace(definition.timeline, **changes))


def awaits_barrier(definition: Definition) -> bool:
    return definition.timeline.final_us < definition.timeline.closed_us


@functools.lru_cache(maxsize=2 * limits.LEADERBOARDS)
def due_us(definition: Definition) -> int:
    """When `advance` next has something to do for it."""
    if awaits_barrier(definition):
        return ALWAYS_US
    return min(_closes_us(definition), _expires_us(definition))


def _closes_us(definition: Definition) -> int:
    closes_us = definition.schedule.next_end_us(definition.timeline.closed_us) + definition.grace_us
    return closes_us if closes_us > definition.timeline.as_of_us else ALWAYS_US


def _expires_us(definition: Definition) -> int:
    end_us = definition.schedule.next_end_us(definition.timeline.expired_us)
    return end_us + definition.retain_us if end_us <= definition.timeline.final_us else NEVER_US


def advance(state: ClusterState, now_us: int, barrier: Barrier | None) -> Transaction | None:
    due = (d for d in state.catalog.by_id.values() if due_us(d) <= now_us)
    changed = (new for old in due if (new := _advanced(old, now_us, barrier)) != old)
    return catalog.redefine(state, changed)


def _advanced(definition: Definition, now_us: int, barrier: Barrier | None) -> Definition:
    timeline = definition.timeline
    if awaits_barrier(definition):
        if barrier and definition.revision <= barrier.revision:
            definition = _with(definition, final_us=timeline.closed_us, final_cut=barrier.cut)
    elif _closes_us(definition) <= now_us:
        closed_us = max(now_us, timeline.as_of_us) - definition.grace_us
        as_of_us = max(timeline.as_of_us, closed_us)
        definition = _with(definition, closed_us=closed_us, as_of_us=as_of_us)
    if _expires_us(definition) <= now_us:
        expired_us = min(definition.timeline.final_us, now_us - definition.retain_us)
        definition = _with(definition, expired_us=expired_us)
    return definition


def unarchived(definition: Definition) -> Iterator[Span]:
    """The final periods that are still in memory, in order."""
    timeline = definition.timeline
    if timeline.gone_us < timeline.final_us:
        spans = definition.schedule.ending_after(timeline.gone_us)
        yield from takewhile(lambda span: span.end_us <= timeline.final_us, spans)


def archived(state: ClusterState, leaderboard: int, until_us: int) -> Transaction | None:
    definition = state.catalog.by_id.get(leaderboard)
    if not definition or definition.timeline.archived_us >= until_us:
        return None
    return catalog.redefine(state, [_with(definition, archived_us=until_us)])


def pending(state: ClusterState, now_us: int, archiving: bool) -> Iterator[str]:
    """What is due and not yet done."""
    for definition in state.catalog.by_id.values():
        name, timeline = quoted(definition.name), definition.timeline
        if awaits_barrier(definition) or _closes_us(definition) <= now_us:
            span = next(definition.schedule.ending_after(timeline.final_us))
            yield f"period {span.id} of {name} is to be final once every partition has closed it"
        elif due_us(definition) <= now_us:
            yield f"a period of {name} is expiring"
        elif archiving and (waiting := next(unarchived(definition), None)):
            yield f"period {waiting.id} of {name} is being archived"


def end_season(
    state: ClusterState, name: str, period: object, at_us: int | None, now_us: int
) -> Transaction | None:
    definition = catalog.find(state, name)
    schedule, timeline = definition.schedule, definition.timeline
    season = schedule.named(schedule.window_named("season"), period)
    now_us, place = max(now_us, timeline.as_of_us), int(season.id) - 1
    if season.end_us <= now_us or season.end_us == at_us:
        return None
    if at_us is not None and not now_us - _NEARLY_NOW_US <= at_us < LATEST_US:
        raise InvalidArgument("a season ends now or at a later time, before the year 8000")
    at_once = at_us is None or at_us <= now_us
    end_us = now_us if at_us is None else max(at_us, now_us)
    if end_us < season.start_us or (end_us == season.start_us and not at_once):
        raise Conflict(f"season {season.id} does not start until {from_us(season.start_us)}")
    # It must not be empty, nor count as closed before it has been.
    opened_us = schedule.opened_us(season.window)
    end_us = max(end_us, 1 + max(season.start_us, timeline.closed_us, opened_us))
    ends = (*timeline.season_ends_us[:place], end_us, *timeline.season_ends_us[place + 1 :])
    if end_us >= min((*ends[place + 1 :], schedule.ends_us)):
        raise Conflict(f"season {season.id} must end before the next one, and the leaderboard, do")
    if season.end_us < min(end_us, now_us + limits.FUTURE_SECONDS * SECOND_US):
        raise Conflict(f"it is too late to put off the end of season {season.id}")
    if len(ends) > limits.SEASONS:
        raise InvalidArgument(f"a leaderboard has at most {limits.SEASONS:,} seasons")
    as_of_us = end_us if at_once else timeline.as_of_us
    return catalog.redefine(state, [_with(definition, season_ends_us=ends, as_of_us=as_of_us)])
