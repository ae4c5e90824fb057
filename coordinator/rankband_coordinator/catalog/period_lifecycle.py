"""Moving periods through their stages. Pure functions of the state and time."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from rankband.errors import Outdated, quoted
from rankband.model.boards import leaderboard_prefix
from rankband.model.definition import Definition
from rankband.model.periods import (
    ALWAYS_US,
    ARCHIVED,
    FINAL,
    FROZEN,
    LEADERBOARD_BYTES,
    NEVER_US,
    WAITING,
    Late,
    Span,
)
from rankband_coordinator.catalog import leaderboards, settling, teams
from rankband_coordinator.catalog.barrier import Barrier
from rankband_coordinator.metadata.state import Catalog, ClusterState
from rankband_coordinator.metadata.store import Transaction

_MOST_WAITING = 200  # With more late periods than this, later ones wait too.
_KEPT_LATE = 200


def awaits_barrier(definition: Definition) -> bool:
    timeline = definition.timeline
    return timeline.final_us < timeline.closed_us or any(
        late.stage in (WAITING, FROZEN) for late in timeline.late
    )


def due_us(definition: Definition) -> int:
    """When `advanced` next has something to do for it."""
    if definition.timeline.replaying:
        return NEVER_US
    return ALWAYS_US if awaits_barrier(definition) else _timed_us(definition)


def _timed_us(definition: Definition) -> int:
    return min(_closes_us(definition), _seals_us(definition), _expires_us(definition))


def _closes_us(definition: Definition) -> int:
    closes_us = definition.schedule.next_end_us(definition.timeline.closed_us) + definition.grace_us
    return closes_us if closes_us > definition.timeline.as_of_us else ALWAYS_US


def _seals_us(definition: Definition) -> int:
    """History may hold one of a period's submits until its grace and `history` have passed."""
    timeline = definition.timeline
    end_us = definition.schedule.next_end_us(max(timeline.sealed_us, timeline.expired_us))
    if end_us > timeline.archived_us:
        return NEVER_US
    last_submit_us = max(end_us + definition.grace_us, definition.retention.grace_cut_us)
    return definition.retention.history.lapses_us(definition.history_us, last_submit_us)


def _expires_us(definition: Definition) -> int:
    end_us = definition.schedule.next_end_us(definition.timeline.expired_us)
    if end_us > _done_us(definition):
        return NEVER_US
    return definition.retention.retain.lapses_us(definition.retain_us, end_us)


def _is_expiring(known: Catalog, definition: Definition, now_us: int) -> bool:
    end_us = definition.schedule.next_end_us(definition.timeline.expired_us)
    return _expires_us(definition) <= now_us and end_us <= teams.finished_us(known, definition)


def _done_us(definition: Definition) -> int:
    """The periods up to here may leave memory."""
    timeline = definition.timeline
    return (
        min(timeline.final_us, timeline.settled_us)
        if settling.is_unsettled(definition)
        else timeline.final_us
    )


class _Outlook(NamedTuple):
    """What lies ahead for the definitions of one page."""

    first_us: int
    due: list[tuple[int, Definition]]
    archiving: list[Definition]  # These have a period to archive or amend.
    deriving: list[Definition]  # These have leagues to settle, or teams to recount.


def _outlook(definitions: Collection[Definition]) -> _Outlook:
    due, archiving, deriving = [], [], []
    for definition in definitions:
        try:
            if (time_us := due_us(definition)) < NEVER_US:
                due.append((time_us, definition))
            if definition.timeline.amending or has_unarchived(definition):
                archiving.append(definition)
            if (
                settling.is_unsettled(definition)
                or definition.timeline.stale
                or teams.has_backlog(definition)
            ):
                deriving.append(definition)
        except Exception:  # The leaderboard's own job meets this too, and reports it.
            due.append((ALWAYS_US, definition))
    return _Outlook(
        min((time_us for time_us, _ in due), default=NEVER_US), due, archiving, deriving
    )


async def look_ahead(known: Catalog) -> None:
    """Keeps `due`, `archiving` and `pending` from holding the loop after a large change."""
    await known.by_id.prepare(_outlook)


def due(known: Catalog, now_us: int) -> Iterator[Definition]:
    """The definitions for which `advanced` has something to do, or will have after a barrier."""
    pages = (page for page in known.by_id.summaries(_outlook) if page.first_us <= now_us)
    return (definition for page in pages for time_us, definition in page.due if time_us <= now_us)


def archiving(known: Catalog) -> Iterator[Definition]:
    """The definitions that have a period to archive, or an archive to amend."""
    return (each for page in known.by_id.summaries(_outlook) for each in page.archiving)


def deriving(known: Catalog) -> Iterator[Definition]:
    return (each for page in known.by_id.summaries(_outlook) for each in page.deriving)


def advanced(
    known: Catalog,
    definition: Definition,
    now_us: int,
    barrier: Barrier | None,
    *,
    may_seal: bool = True,
) -> Definition:
    """No period may be sealed under a rollback, which could yet amend it."""
    if barrier and definition.revision <= barrier.revision:
        definition = _frozen(_finalized(definition, barrier), barrier)
    timeline = definition.timeline
    if _closes_us(definition) <= now_us:
        closed_us = max(now_us, timeline.as_of_us) - definition.grace_us
        as_of_us = max(timeline.as_of_us, closed_us)
        definition = definition.with_timeline(closed_us=closed_us, as_of_us=as_of_us)
    if may_seal and _seals_us(definition) <= now_us:
        sealed_us = min(
            timeline.archived_us, definition.forgets_before_us(now_us) - definition.grace_us
        )
        definition = definition.with_timeline(sealed_us=sealed_us)
    if _is_expiring(known, definition, now_us):
        kept_us = definition.retention.retain.kept_us(definition.retain_us, now_us)
        expired_us = min(
            _done_us(definition), teams.finished_us(known, definition), now_us - kept_us
        )
        definition = definition.with_timeline(expired_us=expired_us)
    return definition


def _finalized(definition: Definition, barrier: Barrier) -> Definition:
    """What every partition has frozen is final."""
    timeline = definition.timeline
    if timeline.final_us == timeline.frozen_us and all(e.stage != FROZEN for e in timeline.late):
        return definition
    numbers = itertools.count(max((each.number for each in timeline.late), default=0) + 1)
    late = tuple(
        Late(each.prefix, FINAL, timeline.frozen_us, next(numbers))
        if each.stage == FROZEN
        else each
        for each in timeline.late
    )
    return definition.with_timeline(final_us=timeline.frozen_us, final_cut=barrier.cut, late=late)


def _frozen(definition: Definition, barrier: Barrier) -> Definition:
    """What every partition has closed is frozen, unless it has held submits."""
    schedule, timeline = definition.schedule, definition.timeline
    until_us = timeline.closed_us
    if definition.teams:
        if not (fed_us := barrier.fed_us.get(definition.id)):
            return definition
        until_us = teams.freezable_us(definition, fed_us)
    waiting = {*barrier.held, *map(bytes.fromhex, dict(timeline.stale))}
    held = [schedule.of(p) for p in sorted(waiting) if p.startswith(schedule.leaderboard)]
    held = [span for span in held if span.window in schedule.places]
    late = [
        each._replace(stage=FROZEN)
        if each.stage == WAITING and schedule.of(bytes.fromhex(each.prefix)) not in held
        else each
        for each in timeline.late
    ]
    new = [Late(s.prefix.hex()) for s in held if timeline.frozen_us < s.end_us <= until_us]
    if len(schedule.reach.waiting) + len(new) > _MOST_WAITING:
        return definition.with_timeline(late=tuple(late))
    kept = [each for each in late[:-_KEPT_LATE] if not _is_like_the_rest(definition, each)]
    all_late = (*kept, *late[-_KEPT_LATE:], *new)
    return definition.with_timeline(frozen_us=until_us, late=all_late)


def _is_like_the_rest(definition: Definition, late: Late) -> bool:
    schedule = definition.schedule
    span = schedule.of(bytes.fromhex(late.prefix))
    is_gone = span.end_us <= definition.timeline.gone_us
    return schedule.is_expired(span) or late.stage == (ARCHIVED if is_gone else FINAL)


def unarchived(definition: Definition) -> Iterator[Span]:
    """The final periods that are still in memory: the late ones, and then the rest in order."""
    schedule, timeline = definition.schedule, definition.timeline
    late = (schedule.of(prefix) for prefix, each in schedule.late.items() if each.stage == FINAL)
    done_us = _done_us(definition)
    yield from (span for span in late if span.end_us <= done_us and not schedule.is_expired(span))
    if timeline.gone_us < timeline.final_us:
        spans = (
            s for s in schedule.ending_after(timeline.gone_us) if s.prefix not in schedule.late
        )
        yield from itertools.takewhile(
            lambda s: schedule.is_final(s) and s.end_us <= done_us, spans
        )


def has_unarchived(definition: Definition) -> bool:
    timeline = definition.timeline
    is_behind = definition.schedule.next_end_us(timeline.gone_us) <= timeline.final_us
    return bool(is_behind or timeline.late) and any(unarchived(definition))


def archived_spans(definition: Definition) -> Iterator[Span]:
    schedule, timeline = definition.schedule, definition.timeline
    spans = schedule.ending_after(timeline.expired_us)
    return filter(
        schedule.is_archived, itertools.takewhile(lambda s: s.end_us <= timeline.final_us, spans)
    )


def archived(
    state: ClusterState, written: Iterable[tuple[Definition, Sequence[Span]]]
) -> Transaction | None:
    """Takes as many as fit. Each has the first of its `unarchived`, with all that end alike."""
    changed = (
        new
        for seen, spans in written
        if (old := state.catalog.by_id.get(seen.id)) and (new := _archived(old, seen, spans)) != old
    )
    return leaderboards.redefine(state, changed)


def _archived(definition: Definition, seen: Definition, spans: Sequence[Span]) -> Definition:
    timeline, done = definition.timeline, {span.prefix.hex() for span in spans}
    ends_us = (span.end_us for span in spans if span.prefix not in seen.schedule.late)
    late = tuple(e._replace(stage=ARCHIVED) if e.prefix in done else e for e in timeline.late)
    return definition.with_timeline(archived_us=max([timeline.archived_us, *ends_us]), late=late)


def rewritten(state: ClusterState, leaderboard: int, number: int) -> Transaction | None:
    """Brings an archive's new revision into force."""
    definition = state.catalog.by_id.get(leaderboard)
    if not definition or definition.timeline.rewrites != number - 1:
        raise Outdated("another coordinator has rewritten an archive meanwhile")
    return leaderboards.redefine(state, [definition.with_timeline(rewrites=number)])


def amending(definition: Definition, periods: Collection[bytes], cause: str) -> Definition:
    """With these periods' archives due for a new revision. `cause` tells one from the next."""
    due = dict(definition.timeline.amending) | {period.hex(): cause for period in sorted(periods)}
    return definition.with_timeline(amending=tuple(due.items()))


def amended(
    state: ClusterState, leaderboard: int, done: Collection[tuple[str, str]]
) -> Transaction | None:
    if not (definition := state.catalog.by_id.get(leaderboard)):
        return None
    amending = tuple(each for each in definition.timeline.amending if each not in done)
    periods = [bytes.fromhex(period) for period, _ in done]
    stale = teams.all_with_stale(state.catalog, definition, periods)
    return leaderboards.redefine(state, [definition.with_timeline(amending=amending), *stale])


def stale_in_teams(
    state: ClusterState, source: int, periods: Collection[bytes]
) -> Transaction | None:
    """For archived periods whose boards have changed."""
    definition = state.catalog.by_id.get(source)
    return leaderboards.redefine(
        state, teams.all_with_stale(state.catalog, definition, periods) if definition else ()
    )


def pending(
    state: ClusterState, now_us: int, has_archive: bool, held: Collection[bytes]
) -> Iterator[str]:
    """What is due and not yet done, but for what awaits a moderator."""
    known = state.catalog
    busy = {
        d.id: d
        for d in (*due(known, now_us), *deriving(known), *(archiving(known) if has_archive else ()))
    }
    for definition in map(busy.__getitem__, sorted(busy)):
        try:
            yield from _pending(known, definition, now_us, has_archive, held)
        except Exception:  # The job that fails for the same reason is among the status's problems.
            yield f"the periods of {quoted(definition.name)} cannot be worked out"


def _pending(
    known: Catalog, definition: Definition, now_us: int, has_archive: bool, held: Collection[bytes]
) -> Iterator[str]:
    name, schedule, timeline = quoted(definition.name), definition.schedule, definition.timeline
    if timeline.replaying:
        return
    closing = [
        schedule.of(prefix)
        for prefix, late in schedule.late.items()
        if late.stage == FROZEN
        or (late.stage == WAITING and not _is_held(definition, prefix, held))
    ]
    if timeline.final_us < timeline.closed_us or _closes_us(definition) <= now_us:
        closing.append(next(schedule.ending_after(timeline.final_us)))
    if closing:
        yield f"period {closing[0].id} of {name} is final once every partition has closed it"
    elif settling.is_unsettled(definition):
        yield f"the leagues of {name} are being settled"
    elif timeline.stale or teams.has_backlog(definition):
        yield f"the teams of {name} are being recounted"
    elif _seals_us(definition) <= now_us or _is_expiring(known, definition, now_us):
        yield f"a period of {name} is expiring"
    elif has_archive and (waiting := next(unarchived(definition), None)):
        yield f"period {waiting.id} of {name} is being archived"
    elif has_archive and timeline.amending:
        yield f"an archive of {name} is being amended"


def _is_held(definition: Definition, period: bytes, held: Collection[bytes]) -> bool:
    """A period of teams waits for its source's."""
    source = leaderboard_prefix(definition.timeline.source_id or definition.id)
    return source + period[LEADERBOARD_BYTES:] in held


def _irregular(definitions: Collection[Definition]) -> list[Definition]:
    return [each for each in definitions if each.timeline.replaying or each.timeline.late]


def blocked(state: ClusterState, held: Collection[bytes]) -> Iterator[str]:
    """What keeps periods from being final until someone acts."""
    for definition in itertools.chain(*state.catalog.by_id.summaries(_irregular)):
        name, schedule = quoted(definition.name), definition.schedule
        if definition.timeline.replaying:
            yield f"no period of {name} closes until its replay has been run to the end"
        spans = (schedule.of(p) for p in schedule.late if _is_held(definition, p, held))
        for span in (span for span in spans if span.window in schedule.places):
            window, who = schedule.names[span.window], "its source" if definition.teams else "it"
            yield f"{window} period {span.id} of {name} is not final: {who} has held submits"
