"""The data directories of stopped nodes as the source of a backup, for when etcd is lost."""

import contextlib
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from rankband.errors import Conflict, InvalidArgument, NotFound
from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband.transport import Keys
from rankband_coordinator.catalog.period_lifecycle import archived_spans
from rankband_node import identity as names
from rankband_node.archives.store import ArchiveStore
from rankband_node.backups.rows import FrozenLedger
from rankband_node.backups.saved_catalog import SavedCatalog
from rankband_node.backups.service import ArchiveFiles
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Erasing, Record
from rankband_node.ledger.replica import ReplicaState
from rankband_node.ledger.rows import Table
from rankband_node.settings import Settings
from rankband_node.storage.disk import Damaged, Disk, LocalDisk, locked
from rankband_node.storage.documents import read_document
from rankband_node.storage.run_store import SNAPSHOT, RunStore, Storage
from rankband_node.storage.sorted_set import Level, SortedSet, View
from rankband_node.storage.wal import Wal
from rankband_ops.backups.folder import Contents
from rankband_ops.backups.saving import batches_of

_READ_BYTES = 2**22


@contextlib.asynccontextmanager
async def stopped_nodes(
    folders: Sequence[Path], archive: str, backup: str
) -> AsyncIterator["StoppedNodes"]:
    disk = LocalDisk()
    cluster, partitions = _cluster_of(disk, folders)
    with contextlib.ExitStack() as locks:
        for folder in {folder.resolve() for folder in folders}:
            locks.enter_context(locked(folder / names.LOCK))
        files = ArchiveFiles(ArchiveStore(archive), cluster) if archive else None
        storage = Storage(disk, Settings())
        yield await offload(
            partial(StoppedNodes, storage, folders, partitions, cluster, files, backup)
        )


class _Identity(TypedDict):
    standalone: bool
    cluster: str | None
    partitions: int


def _cluster_of(disk: Disk, folders: Sequence[Path]) -> tuple[str, int]:
    """Its id, and how many partitions it has."""
    clusters: dict[tuple[str, int], Path] = {}
    for folder in folders:
        identity = read_document(disk, folder / names.IDENTITY, names.IDENTITY, _Identity)
        if not (identity and identity["cluster"]):
            raise NotFound(f"{folder} is not the data directory of a cluster's node")
        if identity["standalone"]:
            raise InvalidArgument(f"the node in {folder} needs no etcd: start it and back that up")
        clusters[identity["cluster"], identity["partitions"]] = folder
    if len(clusters) > 1:
        one, other, *_ = clusters.values()
        raise Conflict(f"{one} and {other} belong to different clusters")
    return next(iter(clusters))


class _NoTables:
    """For a ledger of which only the position, the time and the catalog are wanted."""

    @property
    def sets(self) -> dict[str, SortedSet]:
        return {}

    def apply(self, name: str, change: Level) -> None:
        pass


class StoppedNodes:
    """Each partition is read from the log that ends latest, which has all that any committed."""

    def __init__(
        self,
        storage: Storage,
        folders: Sequence[Path],
        partitions: int,
        cluster: str,
        files: ArchiveFiles | None,
        backup: str,
    ) -> None:
        """Reads every log. Blocks."""
        self._storage, self._disk, self._files = storage, storage.disk, files
        self._replicas = [self._latest(folders, n) for n in range(partitions)]
        erased: set[bytes] = set()
        ledgers = [self._replay(replica, erased) for replica in self._replicas]
        self._catalog = max((ledger.catalog for ledger in ledgers), key=lambda c: c.revision)
        definitions = sorted(self._catalog.by_id.values(), key=lambda d: d.id)
        if any(any(archived_spans(definition)) for definition in definitions):
            _ = self._archive  # Before any row is copied.
        cut, time_us = [each.position for each in ledgers], max(each.time_us for each in ledgers)
        saved = SavedCatalog(self._catalog.next_id, definitions)
        self.contents = Contents(backup, cluster, cut, time_us, saved)
        self.erased: Collection[bytes] = erased
        self.rows: int | None = None

    def _latest(self, folders: Sequence[Path], partition: int) -> Path:
        ends = {}
        for replica in (folder / names.PARTITIONS / str(partition) for folder in folders):
            if Wal.exists(self._disk, replica):
                with self._log(replica) as wal:
                    ends[replica] = wal.last
        if not ends:
            raise NotFound(
                f"none of the directories holds partition {partition}; give that of every node"
            )
        return max(ends, key=ends.__getitem__)

    def _log(self, replica: Path) -> contextlib.closing[Wal]:
        def note_torn() -> None:  # In case the node starts on this directory after all.
            replace(ReplicaState.load(self._disk, replica), torn=True).save(self._disk, replica)

        segment_bytes = self._storage.settings.segment_bytes
        return contextlib.closing(Wal(self._disk, replica, segment_bytes, note_torn))

    def _replay(self, replica: Path, erased: set[bytes]) -> Ledger:
        """Without its rows. An erasure stays in the log until the files are scrubbed."""
        snapshot = read_document(self._disk, replica / SNAPSHOT, SNAPSHOT)
        ledger = Ledger(_NoTables(), snapshot and snapshot["state"])
        for position, record in self._records(replica, ledger.position):
            if record.erased:
                erased.add(Erasing.parse(record.erased).player.encode())
            if position > ledger.position:
                ledger.apply(position, record)
        return ledger

    def _records(self, replica: Path, saved: int) -> Iterator[tuple[int, Record]]:
        """All that the log has, which must go on from the snapshot's position."""
        with self._log(replica) as wal:
            if not wal.holds(saved):
                raise Damaged(f"the log in {replica} is damaged: it does not reach its snapshot")
            position = wal.earliest
            while records := wal.read_after(position, _READ_BYTES):
                yield from ((at, Record.decode(payload)) for at, payload in records)
                position = records[-1][0]

    def _freeze(self, partition: int) -> FrozenLedger:
        run_store = RunStore(self._storage, self._replicas[partition], Table)
        saved = Ledger(run_store, run_store.saved_state)
        records = self._records(self._replicas[partition], saved.position)
        tail = [record.edits for position, record in records if position > saved.position]
        views = {}
        for table in Table:
            added = Level.joined([edits[table] for edits in tail if table in edits])
            views[table] = View([*saved.view(table).levels, added])
        # An erasure that is in the log has already taken the player's rows.
        return FrozenLedger(self.contents.cut[partition], views, self._catalog, ())

    async def batches(self, partition: int) -> AsyncIterator[tuple[Table, list[Keys]]]:
        async for batch in batches_of(await offload(partial(self._freeze, partition))):
            yield batch

    @property
    def _archive(self) -> ArchiveFiles:
        if not self._files:
            raise InvalidArgument("the cluster has archives: give the nodes' --archive")
        return self._files

    async def manifest(self, definition: Definition, span: Span) -> dict[str, Any] | None:
        return await offload(partial(self._archive.manifest, definition, span))

    async def file(self, name: str) -> bytes:
        return await offload(partial(self._archive.read, name))
