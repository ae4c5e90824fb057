"""What a restore to a moment puts into the metadata. Pure functions.

No archive is copied after the base. A period that was archived since is still whole in the base
and the logs, and so is every amendment. The restored cluster writes those archives again.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from rankband.model.definition import Definition
from rankband.model.periods import ARCHIVED, FINAL, Timeline
from rankband_coordinator.catalog.period_lifecycle import amending
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.import_records import MOST_IMPORTS, Imports
from rankband_coordinator.metadata.records import RollbackJob, SigningKeys
from rankband_coordinator.metadata.state import Catalog
from rankband_coordinator.metadata.store import Item
from rankband_node.backups.saved_catalog import SavedCatalog
from rankband_ops.backups.folder import Contents
from rankband_protos.internal.backup_pb2 import MetadataChanges


def catalog_at(
    until_us: int,
    base: Contents,
    logged: Catalog,
    changes: Iterable[MetadataChanges],
    patched: Collection[bytes],
    erased: Collection[str],
) -> SavedCatalog:
    """`patched` has the prefixes of the periods that were amended after the base."""
    before, by_id = {each.id: each for each in base.catalog.definitions}, logged.by_id
    secrets = {n: base.catalog.secrets.get(each.name) for n, each in before.items()}
    imported = {n: base.catalog.imports.get(each.name) for n, each in before.items()}
    jobs = {job.id: job for job in base.catalog.rollbacks}
    for seen in (each for each in changes if each.time_us > base.time_us):
        for change in seen.changes:
            record = records.decode(change.key, Item(change.value, change.revision))
            if isinstance(record, RollbackJob):
                if record.time_us <= until_us:
                    jobs[record.id] = _rollback_at(until_us, record, jobs.get(record.id))
            elif isinstance(record, Imports):
                id_ = int(change.key.removeprefix(records.IMPORTS))
                imported[id_] = _imports_at(until_us, record, imported.get(id_) or Imports())
            elif isinstance(record, SigningKeys) and change.revision <= logged.revision:
                secrets[int(change.key.removeprefix(records.SIGNING))] = record.secrets
    return SavedCatalog(
        logged.next_id,
        [_with_archives_of(before.get(id_), by_id[id_], patched) for id_ in sorted(by_id)],
        {by_id[n].name: keys for n, keys in secrets.items() if keys and n in by_id},
        _rollbacks_without(erased, jobs, by_id),
        {by_id[n].name: kept for n, kept in imported.items() if kept and kept.items and n in by_id},
    )


def _rollback_at(until_us: int, job: RollbackJob, earlier: RollbackJob | None) -> RollbackJob:
    """In the state that it had at the moment. One that was under way then goes on."""
    states = [each for each in job.later_states if each[0] <= until_us]
    if len(states) == len(job.later_states):
        return job
    if earlier and len(earlier.later_states) == len(states):
        return earlier
    return replace(job, state=states[-1][1] if states else "running", later_states=states)


def _imports_at(until_us: int, imports: Imports, earlier: Imports) -> Imports:
    """One that may not have ended by the moment counts as cut short, which is safe to run again."""
    if imports.changed_us <= until_us:
        return imports
    known = {each.id for each in earlier.items}
    begun = [
        replace(each, running=True, whole=each.settled)
        for each in imports.items
        if each.began_us <= until_us and each.id not in known
    ]
    return replace(earlier, items=[*earlier.items, *begun][-MOST_IMPORTS:])


def _rollbacks_without(
    erased: Collection[str], jobs: Mapping[str, RollbackJob], leaderboards: Collection[int]
) -> Sequence[RollbackJob]:
    return [
        replace(job, players=job.players and [p for p in job.players if p not in erased])
        for job in jobs.values()
        if job.leaderboard in leaderboards
    ]


def _with_archives_of(
    base: Definition | None, definition: Definition, patched: Collection[bytes]
) -> Definition:
    """The definition, with only those periods archived that the base has the files of."""
    was, timeline = base.timeline if base else Timeline(), definition.timeline
    schedule = definition.schedule
    amended = [p for p in patched if p.startswith(schedule.leaderboard)]
    amended += map(bytes.fromhex, dict(was.amending))
    due = [period for period in amended if schedule.is_archived(schedule.of(period))]
    # A late period leaves the list some time after it is final.
    late = {each.prefix: each for each in timeline.late}
    for each in (each for each in was.late if each.prefix not in late):
        late[each.prefix] = each._replace(stage=ARCHIVED, after_us=each.after_us or was.frozen_us)
    with_files = {each.prefix for each in was.late if each.stage == ARCHIVED}
    return amending(definition, due, "restore").with_timeline(
        archived_us=was.archived_us,
        expired_us=max(timeline.expired_us, was.expired_us),
        late=tuple(
            each._replace(stage=FINAL) if each.stage == ARCHIVED and p not in with_files else each
            for p, each in late.items()
        ),
    )
