"""Ending a season. A pure function of the state and the time."""

from rankband import limits
from rankband.errors import Conflict, InvalidArgument
from rankband.model.calendars import LATEST_US
from rankband.model.times import SECOND_US, from_us
from rankband_coordinator.catalog import leaderboards, teams
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction

_NEARLY_NOW_US = 60 * SECOND_US  # An end that is no further in the past was meant as "now".


def end_season(
    state: ClusterState, name: str, period: object, at_us: int | None, now_us: int
) -> Transaction | None:
    definition = leaderboards.find(state, name)
    leaderboards.check_has_players(definition, "end of a season")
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
    # The season must not be empty, nor count as closed before it has been.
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
    ended = definition.with_timeline(season_ends_us=ends, as_of_us=as_of_us)
    return leaderboards.redefine(state, teams.with_teams(state.catalog, ended))
