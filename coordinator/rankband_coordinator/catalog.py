"""Changes to the set of leaderboards. Each function returns None if there is nothing to do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rankband import limits
from rankband.definition import Definition
from rankband.errors import Conflict, InvalidArgument, NotFound, quoted
from rankband_coordinator import records
from rankband_coordinator.records import Counter
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction


def find(state: ClusterState, name: str) -> Definition:
    if definition := state.catalog.by_name.get(name):
        return definition
    raise NotFound(f"there is no leaderboard named {quoted(name)}")


def create(state: ClusterState, wanted: Definition) -> Transaction | None:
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
    return _edit(
        state,
        catalog.next_id + 1,
        define=replace(wanted, id=catalog.next_id, origin=wanted.fingerprint()),
    )


def update(state: ClusterState, name: str, options: Mapping[str, Any]) -> Transaction | None:
    existing = find(state, name)
    updated = existing.updated(options)
    return None if updated == existing else _edit(state, state.catalog.next_id, define=updated)


def delete(state: ClusterState, leaderboard_id: int) -> Transaction | None:
    existing = state.catalog.by_id.get(leaderboard_id)
    return _edit(state, state.catalog.next_id, drop=existing) if existing else None


def _edit(
    state: ClusterState,
    next_id: int,
    define: Definition | None = None,
    drop: Definition | None = None,
) -> Transaction:
    put = {records.CATALOG: records.encode(Counter(next_id))}
    if define:
        put[records.LEADERBOARDS + define.name] = records.encode(define)
    deleted = (records.LEADERBOARDS + drop.name,) if drop else ()
    return Transaction(state.revisions(records.CATALOG), put, deleted)
