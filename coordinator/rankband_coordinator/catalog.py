"""Changes to the set of leaderboards. Each function returns None if there is nothing to do."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from rankband import limits
from rankband.definition import Definition
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband_coordinator import records
from rankband_coordinator.records import Counter
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction

_MOST_AT_ONCE = 100
_MOST_BYTES = 2**20


def find(state: ClusterState, name: str) -> Definition:
    if definition := state.catalog.by_name.get(name):
        return definition
    raise NotFound(f"there is no leaderboard named {quoted(name)}")


def create(state: ClusterState, wanted: Definition, now_us: int) -> Transaction | None:
    catalog = state.catalog
    if existing := catalog.by_name.get(wanted.name):
        if existing.origin != wanted.fingerprint() and (
            differences := existing.differences(wanted)
        ):
            has = ", ".join(f"{option}={getattr(existing, option)!r}" for option in differences)
            raise Conflict(f"leaderboard {quoted(wanted.name)} already exists with {has}")
        return None
    if len(catalog.by_id) >= limits.LEADERBOARDS or catalog.next_id > limits.LEADERBOARD_IDS:
        raise InvalidArgument(
            f"a cluster holds at most {limits.LEADERBOARDS:,} leaderboards, "
            f"and can create {limits.LEADERBOARD_IDS:,} in its life"
        )
    created = replace(wanted, id=catalog.next_id, origin=wanted.fingerprint())
    return _edit(state, catalog.next_id + 1, _record_of(_opened(created, now_us)))


def update(
    state: ClusterState, name: str, options: Mapping[str, Any], now_us: int
) -> Transaction | None:
    existing = find(state, name)
    updated = existing.updated(options)
    return None if updated == existing else redefine(state, [_opened(updated, now_us)])


def _opened(definition: Definition, now_us: int) -> Definition:
    """A new window begins with the first period that can still take a submit."""
    timeline = definition.timeline
    since_us = max(now_us - definition.grace_us, timeline.closed_us)
    opened = (*timeline.opened_us, *[since_us] * len(definition.windows))[: len(definition.windows)]
    return replace(definition, timeline=replace(timeline, opened_us=opened))


def redefine(state: ClusterState, definitions: Iterable[Definition]) -> Transaction | None:
    """Takes as many as surely fit in a transaction."""
    put: dict[str, bytes] = {}
    for definition in definitions:
        put |= _record_of(definition)
        if len(put) >= _MOST_AT_ONCE or sum(map(len, put.values())) >= _MOST_BYTES:
            break
    return _edit(state, state.catalog.next_id, put) if put else None


def _record_of(definition: Definition) -> dict[str, bytes]:
    return {records.LEADERBOARDS + definition.name: records.encode(definition)}


def delete(state: ClusterState, leaderboard_id: int) -> Transaction | None:
    existing = state.catalog.by_id.get(leaderboard_id)
    return _edit(state, state.catalog.next_id, {}, drop=existing) if existing else None


def _edit(
    state: ClusterState,
    next_id: int,
    defined: Mapping[str, bytes],
    drop: Definition | None = None,
) -> Transaction:
    put = {records.CATALOG: records.encode(Counter(next_id)), **defined}
    deleted = (records.LEADERBOARDS + drop.name,) if drop else ()
    return Transaction(state.revisions(records.CATALOG), put, deleted)
