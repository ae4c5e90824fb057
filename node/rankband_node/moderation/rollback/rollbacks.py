"""Beginning, cancelling, undoing and ending rollbacks. Pure functions of the state and the time."""

from collections.abc import Collection
from dataclasses import replace

from rankband import limits
from rankband.errors import Busy, Conflict, InvalidArgument, NotFound, Outdated, quoted
from rankband.model.calendars import EARLIEST_US, LATEST_US
from rankband.model.checks import encode_text
from rankband.model.definition import Definition
from rankband.model.times import from_us
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.catalog.period_lifecycle import amending
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import RollbackJob
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction


def key_of(job_id: str) -> str:
    return records.ROLLBACKS + job_id


def of_leaderboard(state: ClusterState, leaderboard: int) -> list[RollbackJob]:
    """The newest first."""
    return [job for job in state.rollbacks.values() if job.leaderboard == leaderboard][::-1]


def begin(state: ClusterState, name: str, job: RollbackJob, now_us: int) -> Transaction | None:
    """Only checks a dry run."""
    definition = leaderboards.find(state, name)
    if job.id in state.rollbacks:
        return None
    if definition.id != job.leaderboard:
        raise Outdated(f"leaderboard {quoted(name)} has been deleted")
    leaderboards.check_has_players(definition, "rollbacks")
    _check_filter(job)
    if job.since_us >= job.until_us:
        raise InvalidArgument("until must be later than since")
    if job.min_steps is not None and job.max_steps is not None and job.min_steps > job.max_steps:
        raise InvalidArgument("min_score is above max_score")
    if job.since_us < _horizon_us(definition, now_us):
        raise InvalidArgument(
            f"a rollback reaches back only as far as {_reach(definition, now_us)}"
        )
    if job.state == "dry run":
        return None
    jobs = _idle_jobs(state, definition)
    players = job.players and [p for p in job.players if p not in state.erasing]
    time_us = max([now_us, *(other.time_us + 1 for other in jobs)])
    begun = _put(state, replace(job, players=players, time_us=time_us))
    return replace(begun, delete=tuple(key_of(old.id) for old in jobs[limits.ROLLBACKS - 1 :]))


def _check_filter(job: RollbackJob) -> None:
    if len(job.players or ()) > limits.ROLLBACK_PLAYERS:
        raise InvalidArgument(f"a rollback names at most {limits.ROLLBACK_PLAYERS:,} players")
    for player in job.players or ():
        encode_text(player, "a player id")
    encode_text("-" if job.match_id is None else job.match_id, "a match id")
    if not all(EARLIEST_US <= time_us < LATEST_US for time_us in (job.since_us, job.until_us)):
        raise InvalidArgument("since and until must be in the years 1970 to 7999")


def undo(
    state: ClusterState, name: str, job_id: str, amend: bool, by: str, reason: str, now_us: int
) -> Transaction | None:
    """A rollback that was undone without `amend` can be undone again with it."""
    definition, job = _find(state, name, job_id)
    if job.state in ("undoing", "undone") and (job.amend or not amend):
        return None
    _idle_jobs(state, definition)
    if job.submits and job.oldest_us < _horizon_us(definition, now_us):
        raise Conflict(
            f"rollback {job.id} can no longer be undone: some of its submits are older than "
            f"{_reach(definition, now_us)}"
        )
    undoing = job.entering("undoing", now_us)
    return _put(state, replace(undoing, amend=job.amend or amend, by=by, reason=reason))


def cancel(
    state: ClusterState, name: str, job_id: str, by: str, reason: str, now_us: int
) -> Transaction | None:
    """History is not forgotten while a rollback runs, so all that it took can be restored."""
    _, job = _find(state, name, job_id)
    if job.state == "done":
        raise Conflict(f"rollback {job.id} has already ended; undo it instead")
    undoing = replace(job.entering("undoing", now_us), by=by, reason=reason)
    return _put(state, undoing) if job.state == "running" else None


def _find(state: ClusterState, name: str, job_id: str) -> tuple[Definition, RollbackJob]:
    definition, job = leaderboards.find(state, name), state.rollbacks.get(job_id)
    if not job or job.leaderboard != definition.id:
        raise NotFound(f"leaderboard {quoted(name)} has no rollback {quoted(job_id)}")
    return definition, job


def busy(state: ClusterState) -> set[int]:
    """The leaderboards that have a rollback under way."""
    return {job.leaderboard for job in state.unfinished_rollbacks}


def _idle_jobs(state: ClusterState, definition: Definition) -> list[RollbackJob]:
    jobs = of_leaderboard(state, definition.id)
    for running in (job for job in state.unfinished_rollbacks if job.leaderboard == definition.id):
        raise Busy(f"rollback {running.id} is still going on")
    return jobs


def _horizon_us(definition: Definition, now_us: int) -> int:
    return max(now_us - definition.history_us, definition.retention.forgotten_us)


def _reach(definition: Definition, now_us: int) -> str:
    horizon_us = _horizon_us(definition, now_us)
    if horizon_us == definition.retention.forgotten_us:
        return (
            f"{from_us(horizon_us)}: history is {definition.history} now, "
            "but earlier submits were not kept"
        )
    return f"history, which is {definition.history}: to {from_us(horizon_us)}"


def end(
    state: ClusterState,
    swept: RollbackJob,
    amended: Collection[bytes],
    cut: tuple[int, ...],
    now_us: int,
) -> Transaction | None:
    """`amended` are the periods whose archives need a new revision. `cut` has all its changes."""
    job, definition = state.rollbacks.get(swept.id), state.catalog.by_id.get(swept.leaderboard)
    if not (job and definition and (job.state, job.amend) == (swept.state, swept.amend)):
        return None
    ended = swept.entering("done" if job.state == "running" else "undone", now_us)
    ended = replace(ended, players=job.players)
    if not (job.amend and swept.final_periods):
        return _put(state, ended)
    final_cut = tuple(map(max, cut, definition.timeline.final_cut or cut))
    changed = amending(definition, amended, f"{job.id} {job.state}")
    changed = changed.with_timeline(final_cut=final_cut)
    return _put(state, ended).joined(leaderboards.redefine(state, [changed]))


def _put(state: ClusterState, job: RollbackJob) -> Transaction:
    return Transaction(state.revisions(key_of(job.id)), {key_of(job.id): records.encode(job)})


def tidy(state: ClusterState) -> Transaction | None:
    """Forgets the rollbacks of deleted leaderboards."""
    orphans = [j.id for j in state.rollbacks.values() if j.leaderboard not in state.catalog.by_id]
    return Transaction(delete=tuple(map(key_of, orphans[: limits.ROLLBACKS]))) if orphans else None
