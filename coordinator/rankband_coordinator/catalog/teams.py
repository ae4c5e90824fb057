"""How a leaderboard of teams goes along with its source. Pure functions of definitions.

While a period is open, its teams follow their members. One that the source has frozen is
*recounted* from the source's boards instead, if it has changed or was never followed.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import takewhile

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband.model.boards import scope_number
from rankband.model.definition import Definition
from rankband.model.periods import LEADERBOARD_BYTES, NEVER_US, Span
from rankband.model.teams import INHERITED
from rankband_coordinator.metadata.state import Catalog


def _of_teams(definitions: Collection[Definition]) -> list[Definition]:
    return [definition for definition in definitions if definition.teams]


def all_teams(catalog: Catalog) -> list[Definition]:
    return [definition for page in catalog.by_id.summaries(_of_teams) for definition in page]


def teams_of(catalog: Catalog, source: Definition) -> list[Definition]:
    return [each for each in all_teams(catalog) if each.timeline.source_id == source.id]


def source_of(catalog: Catalog, wanted: Definition) -> Definition:
    assert wanted.teams
    if not (source := catalog.by_name.get(wanted.teams.of)):
        raise NotFound(f"teams are of {quoted(wanted.teams.of)}, but there is no such leaderboard")
    if source.teams:
        raise InvalidArgument(f"teams cannot be of {quoted(source.name)}, which is of teams itself")
    return source


def created(catalog: Catalog, wanted: Definition) -> Definition:
    """With all that it takes from its source. It may repeat those options, but not differ."""
    source, plain = source_of(catalog, wanted), Definition(wanted.name)
    if len(teams_of(catalog, source)) >= limits.TEAM_LEADERBOARDS:
        raise InvalidArgument(
            f"a leaderboard is the source of at most {limits.TEAM_LEADERBOARDS} with teams"
        )
    for option in INHERITED:
        if getattr(wanted, option) not in (getattr(plain, option), getattr(source, option)):
            raise InvalidArgument(
                f"teams cannot be combined with {option}: they take it from {quoted(source.name)}"
            )
    _check_scope(wanted, source, InvalidArgument)
    opened = tuple(max(each, source.timeline.expired_us) for each in source.timeline.opened_us)
    return _in_step(replace(wanted, timeline=replace(wanted.timeline, opened_us=opened)), source)


def with_teams(catalog: Catalog, source: Definition) -> list[Definition]:
    """A changed definition, and those of its teams that change along with it."""
    changed = [source]
    for old in teams_of(catalog, source):
        _check_scope(old, source, Conflict)
        changed += [new] if (new := _in_step(old, source)) != old else []
    return changed


def _check_scope(teams: Definition, source: Definition, error: type[Exception]) -> None:
    if teams.teams and not scope_number(source, teams.teams.by):
        raise error(
            f"the teams of {quoted(teams.name)} need leaderboard {quoted(source.name)} to have "
            f"the scope {quoted(teams.teams.by)}"
        )


def _in_step(teams: Definition, source: Definition) -> Definition:
    own, its = teams.timeline, source.timeline
    timeline = replace(
        own,
        source_id=source.id,
        as_of_us=max(own.as_of_us, its.as_of_us),
        opened_us=(*own.opened_us, *its.opened_us[len(own.opened_us) :]),
        season_ends_us=its.season_ends_us,
    )
    options = {option: getattr(source, option) for option in INHERITED}
    removed = replace(teams.removed, windows=source.removed.windows)
    return replace(teams, **options, removed=removed, timeline=timeline)


def with_stale(teams: Definition, periods: Collection[bytes], cause: str) -> Definition:
    """With these periods, by either leaderboard's prefixes, due for a recount."""
    schedule, stale = teams.schedule, dict(teams.timeline.stale)
    for period in sorted(periods):
        span = schedule.of(schedule.leaderboard + period[LEADERBOARD_BYTES:])
        if span.end_us > schedule.opened_us(span.window) and not schedule.is_expired(span):
            stale[span.prefix.hex()] = cause
    return teams.with_timeline(stale=tuple(stale.items()))


def with_backlog(teams: Definition, source: Definition, cause: str) -> Definition:
    """For when following starts afresh: what only the source has frozen is to be recounted."""
    frozen_us, its = teams.timeline.frozen_us, source.timeline
    if teams.schedule.next_end_us(after_us := max(frozen_us, its.expired_us)) <= its.frozen_us:
        teams = teams.with_timeline(backlog_us=(after_us, its.frozen_us))
    waiting = [teams.schedule.leaderboard + period for period in teams.schedule.reach.waiting]
    return with_stale(teams, waiting, cause)


def has_backlog(teams: Definition) -> bool:
    return teams.timeline.backlog_us[0] < teams.timeline.backlog_us[1]


def to_recount(teams: Definition) -> Iterator[list[Span]]:
    """The periods that are due, in groups that `recounted` takes together."""
    schedule, (after_us, until_us) = teams.schedule, teams.timeline.backlog_us
    yield from ([schedule.of(bytes.fromhex(prefix))] for prefix, _ in teams.timeline.stale)
    if has_backlog(teams):
        end_us = min(schedule.next_end_us(after_us), until_us)
        yield list(takewhile(lambda s: s.end_us <= end_us, schedule.ending_after(after_us)))


def recounted(teams: Definition, seen: Definition, spans: Collection[Span]) -> Definition:
    """`seen` is the definition as it was before the recount began."""
    timeline, prefixes = teams.timeline, {span.prefix.hex() for span in spans}
    done = {each for each in seen.timeline.stale if each[0] in prefixes}
    after_us, until_us = timeline.backlog_us
    if timeline.backlog_us == seen.timeline.backlog_us and [*spans] == [*to_recount(seen)][-1]:
        after_us = min(teams.schedule.next_end_us(after_us), until_us)
    return teams.with_timeline(
        stale=tuple(each for each in timeline.stale if each not in done),
        backlog_us=(after_us, until_us) if after_us < until_us else (0, 0),
    )


def freezable_us(teams: Definition, fed_us: int) -> int:
    """They go only as far as they have caught up with their source's final periods."""
    timeline = teams.timeline
    if has_backlog(teams):
        fed_us = min(fed_us, timeline.backlog_us[0])
    is_whole = teams.schedule.next_end_us(fed_us) > timeline.closed_us
    return timeline.closed_us if is_whole else max(fed_us, timeline.frozen_us)


def finished_us(catalog: Catalog, source: Definition) -> int:
    """Its teams are done with the periods up to here, and may yet recount later ones."""
    ends_us = [NEVER_US]
    for each in teams_of(catalog, source):
        schedule, timeline = each.schedule, each.timeline
        spans = [span for span in map(schedule.of, schedule.late) if not schedule.is_final(span)]
        spans += [span for some in to_recount(each) for span in some]
        ends_us += [s.end_us - 1 for s in spans if s.window in schedule.places]
        ends_us.append(schedule.next_end_us(timeline.final_us) - 1)
    return min(ends_us)


def all_with_stale(
    catalog: Catalog, source: Definition, periods: Collection[bytes]
) -> list[Definition]:
    """For periods of a source whose archives have changed."""
    cause = f"revision {catalog.revision}"
    return [with_stale(each, periods, cause) for each in teams_of(catalog, source)]
