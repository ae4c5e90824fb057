"""Changes to the set of leaderboards. Each function returns None if there is nothing to do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rankband import limits
from rankband.errors import Conflict, InvalidArgument, NotFound, Unavailable, quoted
from rankband.model.definition import FIXED, Definition
from rankband.model.periods import Timeline
from rankband.model.retention import Retention
from rankband.model.signing import check_key
from rankband.model.times import SECOND_US
from rankband_coordinator.catalog import teams
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.records import Counter, SigningKeys
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction

_MOST_AT_ONCE = 100
_MOST_BYTES = 2**20


def find(state: ClusterState, name: str) -> Definition:
    if definition := state.catalog.by_name.get(name):
        return definition
    check_not_restoring(state)
    raise NotFound(f"there is no leaderboard named {quoted(name)}")


def check_has_players(definition: Definition, what: str) -> None:
    if definition.teams:
        raise InvalidArgument(
            f"{quoted(definition.name)} is a leaderboard of teams, and takes no {what}; "
            f"its entries follow those of {quoted(definition.teams.of)}"
        )


def check_not_restoring(state: ClusterState) -> None:
    """While a restore lasts, a leaderboard that is absent may yet come."""
    if state.restoring:
        raise Unavailable(unfinished_restore(state))


def unfinished_restore(state: ClusterState) -> str:
    return (
        f"the cluster is being restored from backup {state.restoring}; "
        "if that has stopped, run `rankband restore` again"
    )


def create(state: ClusterState, wanted: Definition, now_us: int) -> Transaction | None:
    catalog = state.catalog
    if existing := catalog.by_name.get(wanted.name):
        if existing.origin != wanted.fingerprint() and (
            differences := existing.differences(wanted)
        ):
            has = ", ".join(f"{option}={getattr(existing, option)!r}" for option in differences)
            raise Conflict(f"leaderboard {quoted(wanted.name)} already exists with {has}")
        return None
    _check_room(state)
    created = replace(wanted, id=catalog.next_id, origin=wanted.fingerprint())
    created = teams.created(catalog, created) if created.teams else _opened(created, now_us)
    return _edit(state, catalog.next_id + 1, record_of(created))


def _check_room(state: ClusterState) -> None:
    check_not_restoring(state)
    catalog = state.catalog
    if len(catalog.by_id) >= limits.LEADERBOARDS or catalog.next_id > limits.LEADERBOARD_IDS:
        raise InvalidArgument(
            f"a cluster holds at most {limits.LEADERBOARDS:,} leaderboards, "
            f"and can create {limits.LEADERBOARD_IDS:,} in its life"
        )


def update(
    state: ClusterState, name: str, options: Mapping[str, Any], now_us: int
) -> Transaction | None:
    existing = find(state, name)
    updated = existing.updated(options)
    if updated == existing:
        return None
    updated = replace(updated, retention=updated.retention_after(existing, now_us))
    closed_us = max(
        (t.timeline.closed_us for t in teams.teams_of(state.catalog, existing)), default=0
    )
    return redefine(state, teams.with_teams(state.catalog, _opened(updated, now_us, closed_us)))


def _opened(definition: Definition, now_us: int, teams_closed_us: int = 0) -> Definition:
    """A new window begins with the first period that can still take a submit."""
    timeline = definition.timeline
    since_us = max(now_us - definition.grace_us, timeline.closed_us, teams_closed_us)
    count = len(definition.schedule.names)
    opened = (*timeline.opened_us, *[since_us] * count)[:count]
    return replace(definition, timeline=replace(timeline, opened_us=opened))


def redefine(state: ClusterState, definitions: Iterable[Definition]) -> Transaction | None:
    """Takes as many as surely fit in a transaction."""
    put = at_once(map(record_of, definitions))
    return _edit(state, state.catalog.next_id, put) if put else None


def at_once(writes: Iterable[Mapping[str, bytes]]) -> dict[str, bytes]:
    """The first of these small groups of records: as many as surely fit in a transaction."""
    put: dict[str, bytes] = {}
    for each in writes:
        put |= each
        if len(put) >= _MOST_AT_ONCE or sum(map(len, put.values())) >= _MOST_BYTES:
            break
    return put


def record_of(definition: Definition) -> dict[str, bytes]:
    return {records.LEADERBOARDS + definition.name: records.encode(definition)}


def change_keys(
    state: ClusterState, name: str, add: Sequence[str] | None, drop: str | None
) -> Transaction | None:
    """The definition is written too, so that its revision covers the keys."""
    definition = find(state, name)
    old = state.secrets_of(definition.id)
    secrets = {key_id: secret for key_id, secret in old.items() if key_id != drop}
    if add:
        check_key(*add)
        if secrets.setdefault(*add) != add[1]:
            raise Conflict(f"signing key {quoted(add[0])} already has another secret")
    if len(secrets) > limits.SIGNING_KEYS:
        raise InvalidArgument(f"a leaderboard has at most {limits.SIGNING_KEYS} signing keys")
    put = {f"{records.SIGNING}{definition.id}": records.encode(SigningKeys(secrets))}
    return None if secrets == old else Transaction(put=put).joined(redefine(state, [definition]))


def replay(state: ClusterState, source: Definition, done: bool, now_us: int) -> Transaction | None:
    """Makes or changes a copy of another cluster's leaderboard, with the same periods."""
    existing = state.catalog.by_name.get(source.name)
    if not (existing and existing.timeline.replaying):
        if done:
            return None
        if existing:
            raise Conflict(f"leaderboard {quoted(source.name)} exists; replay needs its name free")
        _check_room(state)
    timeline = Timeline(
        min(source.timeline.as_of_us, now_us + limits.FUTURE_SECONDS * SECOND_US),
        source.timeline.opened_us,
        source.timeline.season_ends_us,
        replaying=not done,
        has_hidden=source.timeline.has_hidden,
        source_id=teams.source_of(state.catalog, source).id if source.teams else 0,
    )
    if done:  # What the original had lost is over here too, so no team is recounted from it.
        lost_us = min(source.timeline.expired_us, now_us)
        timeline = replace(
            timeline, closed_us=lost_us, frozen_us=lost_us, final_us=lost_us, expired_us=lost_us
        )
    if existing and any(o in FIXED for o in existing.differences(source)):
        raise Conflict(f"leaderboard {quoted(source.name)} is being replayed from other events")
    id_ = existing.id if existing else state.catalog.next_id
    # The copy gets entries, and none of the submits that made them.
    copy = replace(source, id=id_, timeline=timeline, retention=Retention(forgotten_us=now_us))
    if existing and not done and len(_growth(copy)) < len(_growth(existing)):
        return None  # The replay was started again, and has entries that need the later one.
    return _edit(state, state.catalog.next_id + (not existing), record_of(copy))


def _growth(definition: Definition) -> tuple[object, ...]:
    ends = definition.timeline.season_ends_us
    return (
        *definition.schedule.names,
        *definition.all_scopes,
        *definition.removed.windows,
        *definition.removed.scopes,
        *ends,
    )


def delete(state: ClusterState, leaderboard_id: int) -> Transaction | None:
    existing = state.catalog.by_id.get(leaderboard_id)
    for derived in teams.teams_of(state.catalog, existing) if existing else ():
        raise Conflict(
            f"the teams of {quoted(derived.name)} are of this leaderboard; delete that first"
        )
    return _edit(state, state.catalog.next_id, {}, drop=existing) if existing else None


def _edit(
    state: ClusterState, next_id: int, defined: Mapping[str, bytes], drop: Definition | None = None
) -> Transaction:
    put = {records.CATALOG: records.encode(Counter(next_id)), **defined}
    deleted: tuple[str, ...] = ()
    if drop:
        by_id = (f"{folder}{drop.id}" for folder in (records.SIGNING, records.IMPORTS))
        deleted = (records.LEADERBOARDS + drop.name, *by_id)
    return Transaction(state.revisions(records.CATALOG), put, deleted)
