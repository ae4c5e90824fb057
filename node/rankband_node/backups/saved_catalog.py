"""What a backup takes from the map's store, and how a restore puts it back. Pure functions.

A restore writes the definitions last. Until then its rows belong to no leaderboard, so nothing can
read, change, fold or archive them, and a leaderboard that exists is whole.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NotRequired, Self, TypedDict

from rankband import limits
from rankband.admin.definitions import foreign_definition
from rankband.errors import Conflict, InvalidArgument
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import check_whole, converted
from rankband.model.definition import Definition
from rankband.model.periods import Timeline
from rankband_coordinator.catalog import imports, leaderboards, teams
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.definitions import Definitions
from rankband_coordinator.metadata.import_records import Imports
from rankband_coordinator.metadata.records import Counter, Merge, Restore, RollbackJob, SigningKeys
from rankband_coordinator.metadata.state import Catalog, ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_coordinator.report import Reports, primary_report
from rankband_node.moderation.erasure import erasures
from rankband_node.moderation.rollback import rollbacks

NOT_RESTORING = "the cluster is not being restored, or another run has got further"

_PART_CHARACTERS = limits.DOCUMENT_VALUES // 2  # Of JSON, which has fewer values than characters.


class _Catalog(TypedDict):
    next_id: int
    definitions: list[dict[str, Any]]
    signing_keys: dict[str, dict[str, str]]
    rollbacks: list[RollbackJob]
    imports: NotRequired[dict[str, Imports]]  # Since format 2 of backups.
    merges: NotRequired[list[Merge]]  # So is this.


@dataclass(frozen=True)
class SavedCatalog:
    next_id: int
    definitions: Sequence[Definition]  # In order of id.
    secrets: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)  # By name.
    rollbacks: Sequence[RollbackJob] = ()
    imports: Mapping[str, Imports] = field(default_factory=dict)  # By name.
    merges: Sequence[Merge] = ()  # Those that were under way.

    @classmethod
    def of(cls, state: ClusterState) -> Self:
        by_id = state.catalog.by_id
        secrets = {d.name: keys for d in by_id.values() if (keys := state.secrets_of(d.id))}
        jobs = [
            replace(job, players=job.players and [p for p in job.players if p not in state.erasing])
            for job in state.rollbacks.values()
            if job.leaderboard in by_id
        ]
        imported = {d.name: kept for d in by_id.values() if (kept := state.imports_of(d.id)).items}
        merges = [
            m for m in state.unfinished_merges if not {m.player, m.into} & state.erasing.keys()
        ]
        definitions = [by_id[id_] for id_ in sorted(by_id)]
        return cls(state.catalog.next_id, definitions, secrets, jobs, imported, merges)

    def to_json(self) -> dict[str, Any]:
        return {
            "next_id": self.next_id,
            "definitions": [definition.to_json() for definition in self.definitions],
            "signing_keys": self.secrets,
            "rollbacks": [asdict(job) for job in self.rollbacks],
            "imports": {name: asdict(kept) for name, kept in self.imports.items()},
            "merges": [asdict(merge) for merge in self.merges],
        }

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        saved = converted(value, _Catalog, "the catalog")
        definitions = sorted(map(_whole_definition, saved["definitions"]), key=lambda d: d.id)
        imported = saved.get("imports", {})
        for kept in imported.values():
            kept.check()
        return cls(
            saved["next_id"],
            definitions,
            saved["signing_keys"],
            saved["rollbacks"],
            imported,
            saved.get("merges", ()),
        )

    def moved(self, cut: tuple[int, ...], time_us: int) -> Self:
        """For a cluster that has all the rows at `cut`, and must assign times after `time_us`."""
        definitions = [
            definition.with_timeline(
                as_of_us=max(definition.timeline.as_of_us, time_us),
                final_cut=cut if definition.timeline.final_cut else (),
            )
            for definition in self.definitions
        ]
        return replace(self, definitions=definitions)

    @property
    def catalog(self) -> Catalog:
        return Catalog(next_id=self.next_id, by_id=Definitions().changed(self.definitions))

    def with_stale_teams(self, periods: Collection[bytes]) -> Self:
        """For periods of their sources that have lost an erased player's entries."""
        definitions = []
        for each in self.definitions:
            source = leaderboard_prefix(each.timeline.source_id)
            own = [period for period in periods if period.startswith(source)] if each.teams else ()
            definitions.append(teams.with_stale(each, own, "erasure") if own else each)
        return replace(self, definitions=definitions)

    def parts(self) -> Iterator[Self]:
        """Each fits in a request. They must be restored in this order."""
        definitions: list[Definition] = []
        jobs: list[RollbackJob] = []
        room = _PART_CHARACTERS
        items: list[Definition | RollbackJob] = [*self.definitions, *self.rollbacks]
        for item in items:
            size = len(records.encode(item))
            if isinstance(item, Definition) and item.name in self.imports:
                size += len(records.encode(self.imports[item.name]))
            if (room := room - size) < 0:
                yield self._part(definitions, jobs)
                definitions, jobs, room = [], [], _PART_CHARACTERS - size
            if isinstance(item, Definition):
                definitions.append(item)
            else:
                jobs.append(item)
        yield replace(self._part(definitions, jobs), merges=self.merges)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            parts[0].next_id,
            [definition for part in parts for definition in part.definitions],
            {name: keys for part in parts for name, keys in part.secrets.items()},
            [job for part in parts for job in part.rollbacks],
            {name: kept for part in parts for name, kept in part.imports.items()},
            parts[-1].merges,
        )

    def _part(self, definitions: list[Definition], jobs: list[RollbackJob]) -> Self:
        secrets = {d.name: self.secrets[d.name] for d in definitions if d.name in self.secrets}
        kept = {d.name: self.imports[d.name] for d in definitions if d.name in self.imports}
        return replace(
            self, definitions=definitions, secrets=secrets, rollbacks=jobs, imports=kept, merges=()
        )


def _whole_definition(value: Mapping[str, Any]) -> Definition:
    definition = foreign_definition(value)
    timeline = converted(value["timeline"], Timeline, "a timeline")
    if not all(re.fullmatch(r"([0-9a-f]{2}){1,64}", late.prefix) for late in timeline.late):
        raise InvalidArgument("a timeline has a malformed period")
    return replace(definition, timeline=timeline)


def last_change(state: ClusterState) -> int:
    """The revision of the last write to anything that a backup depends on."""
    keys = (*map(rollbacks.key_of, state.rollbacks), *map(erasures.key_of, state.erasures))
    imported = map(imports.key_of, state.catalog.by_id)
    return max(state.revisions(records.CATALOG, records.MERGING, *keys, *imported).values())


def unlogged(state: ClusterState, after: int) -> list[tuple[int, str, records.Record]]:
    """What a backup keeps and no log has, as far as it has changed since. The oldest first."""
    folders = records.SIGNING, records.IMPORTS, records.ROLLBACKS
    return sorted(each for folder in folders for each in state.written_after(after, folder))


def begin_restore(state: ClusterState, backup: str) -> Transaction | None:
    """None if the restore of this backup has begun already."""
    if state.restoring == backup:
        return None
    if state.restoring:
        raise Conflict(
            f"the cluster is not empty: it holds a part of backup {state.restoring}; "
            "restore that one, or use a new cluster"
        )
    if state.catalog.next_id > 1:
        has = "has leaderboards" if state.catalog.by_id else "has had leaderboards"
        raise Conflict(f"the cluster is not empty: it {has}; a restore needs a new one")
    if state.erasures:
        raise Conflict("the cluster is not empty: a player is being erased in it")
    put = {
        records.RESTORE: records.encode(Restore(backup)),
        records.CATALOG: records.encode(Counter()),
    }
    return Transaction(state.revisions(records.CATALOG), put)


def is_loading(state: ClusterState) -> bool:
    """Whether a restore may still add rows and files."""
    return bool(state.restoring) and state.catalog.next_id == 1


def lagging(state: ClusterState, reports: Reports) -> Iterator[str]:
    """Why a read might still miss some rows. A band that is not serving catches up first."""
    primaries = [primary_report(reports, each) for each in state.partitions.values()]
    yield from (f"partition {each.number} is not serving" for each in primaries if not each.serving)
    logged = sum(each.records for each in primaries)
    for band in state.all_bands:
        copies = [reports[node].band(band.id) for node in band.nodes if node in reports]
        serving = [copy for copy in copies if copy.serving]
        silent = any(node in state.live and node not in reports for node in band.nodes)
        if silent or not serving or any(copy.records < logged for copy in serving):
            yield f"band {band.id} is catching up"


def restore_part(state: ClusterState, backup: str, part: SavedCatalog) -> Transaction | None:
    """The next of the transactions that it takes. None once the store has all of the part."""
    if state.restoring != backup:
        raise Conflict(NOT_RESTORING)
    next_id, by_id = state.catalog.next_id, state.catalog.by_id
    # Partitions purge the rows of lower ids that are not defined, so the counter never runs ahead.
    put = (
        leaderboards.at_once(
            {**leaderboards.record_of(d), **_side_records(d, part), **_counter_record(d.id + 1)}
            for d in part.definitions
            if d.id >= next_id
        )
        or leaderboards.at_once(
            {rollbacks.key_of(job.id): records.encode(job), **_counter_record(next_id)}
            for job in part.rollbacks
            if job.leaderboard in by_id and job.id not in state.rollbacks
        )
        or leaderboards.at_once(
            {records.MERGES + merge.id: records.encode(merge), **_counter_record(next_id)}
            for merge in part.merges
            if merge.id not in state.merges
        )
    )
    return Transaction(state.revisions(records.CATALOG), put) if put else None


def finish_restore(state: ClusterState, backup: str, next_id: int) -> Transaction | None:
    """None if it has ended already."""
    if state.restoring != backup:
        return None
    check_whole("the next id", next_id, state.catalog.next_id, limits.LEADERBOARD_IDS + 1)
    put = _counter_record(next_id)
    return Transaction(state.revisions(records.CATALOG), put, (records.RESTORE,))


def _counter_record(next_id: int) -> dict[str, bytes]:
    return {records.CATALOG: records.encode(Counter(next_id))}


def _side_records(definition: Definition, saved: SavedCatalog) -> dict[str, bytes]:
    """Its signing keys and its imports."""
    put = {}
    if keys := saved.secrets.get(definition.name):
        put[f"{records.SIGNING}{definition.id}"] = records.encode(SigningKeys(keys))
    if kept := saved.imports.get(definition.name):
        put[imports.key_of(definition.id)] = records.encode(kept)
    return put
