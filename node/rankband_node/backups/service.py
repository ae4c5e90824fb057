"""The calls that read a cluster for a backup, and that fill an empty one from a backup."""

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from google.protobuf.empty_pb2 import Empty

from rankband.errors import Busy, Conflict, InvalidArgument, NotFound, Unavailable, quoted
from rankband.model.checks import checked_text, encode_text, parse_json
from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband.transport import pack_keys, unpack_keys
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import StoreUnavailable, Transaction
from rankband_node.archives import names
from rankband_node.archives.manifest import read_manifest, revision_in_force
from rankband_node.archives.store import ArchiveStore, ArchiveUnavailable
from rankband_node.backups import saved_catalog, telling
from rankband_node.backups.rows import FrozenLedger, check_pieces, load, table_named
from rankband_node.backups.saved_catalog import SavedCatalog
from rankband_node.concurrency.retained import Retained
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.rows import Table
from rankband_node.moderation.merge import merges
from rankband_node.replication.partitions import Partitions
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import backup_pb2 as pb
from rankband_protos.internal import methods

_FOLDER = re.compile(r"[\w+-]+/[\w+-]+/[\w+-]+", re.ASCII)
Result = TypeVar("Result")


def folder_of(definition: Definition, span: Span) -> str:
    return names.period_folder("", definition, span).removeprefix("/")


def check_name(name: str) -> None:
    folder, _, file = name.rpartition("/")
    if not (_FOLDER.fullmatch(folder) and names.revision_in(file)):
        raise InvalidArgument(f"{quoted(name)} is not the name of a file in an archive")


@dataclass(frozen=True)
class ArchiveFiles:
    """The files of a cluster's archived periods, by their names below its folder. Calls block."""

    store: ArchiveStore
    cluster: str

    def manifest(self, definition: Definition, span: Span) -> dict[str, Any]:
        """The manifest of the revision in force."""
        folder = names.period_folder(self.cluster, definition, span)
        revision = revision_in_force(self.store, folder, definition.timeline.rewrites)
        return read_manifest(self.store, folder, revision)

    def read(self, name: str) -> bytes:
        check_name(name)
        folder, _, file = f"{self.cluster}/{name}".rpartition("/")
        if file not in self.store.names(folder):
            raise NotFound(f"the archive has no file {folder}/{file}")
        with self.store.open(f"{folder}/{file}") as source:
            return source.read()

    def put(self, name: str, data: bytes) -> None:
        check_name(name)
        self.store.put(f"{self.cluster}/{name}", data)


class _Service:
    def __init__(self, host: Host, partitions: Partitions, archive: ArchiveStore | None) -> None:
        self._host = host
        self._metadata = host.metadata
        self._partitions = partitions
        self._archive = archive

    async def _with_files(self, use: Callable[[ArchiveFiles], Result]) -> Result:
        state = await self._metadata.mapped()
        if not (self._archive and state.cluster):
            raise ArchiveUnavailable(f"{state.name_of(self._host.node_id)} has no --archive")
        files = ArchiveFiles(self._archive, state.cluster.id)
        return await offload(lambda: use(files))


class BackupService(_Service):
    """This goes by the node's copy of the map, so a backup can be made while etcd is away."""

    def __init__(self, host: Host, partitions: Partitions, archive: ArchiveStore | None) -> None:
        super().__init__(host, partitions, archive)
        self._frozen: Retained[FrozenLedger] = Retained(host.storage.settings)
        self._parts: Retained[list[SavedCatalog]] = Retained(host.storage.settings)

    @rpc(methods.FREEZE_LEDGER, "admin")
    async def freeze(self, request: pb.FreezeRequest) -> pb.FreezeReply:
        encode_text(request.backup, "a backup's id")
        primary = self._partitions.primary(request.partition)
        await self._pause_merges()
        await primary.barrier(self._metadata.state.catalog.revision)
        state, ledger = self._metadata.state, primary.ledger
        if ledger.catalog.revision != state.catalog.revision:
            raise Busy("the definitions keep changing")
        if state.unfinished_merges and len(state.partitions) > 1:
            raise Busy("players are being merged")  # Each partition would be at another step.
        views = {table: ledger.view(table) for table in Table}
        frozen = FrozenLedger(
            ledger.position, views, ledger.catalog, state.erased_ids, request.is_base
        )
        self._frozen.put(f"{request.backup} {request.partition}", frozen)
        return pb.FreezeReply(
            position=ledger.position,
            time_us=max(self._host.clock(), ledger.time_us),
            changed=saved_catalog.last_change(state),
            rows=sum(view.size for view in views.values()),
        )

    async def _pause_merges(self) -> None:
        def decide(state: ClusterState) -> Transaction | None:
            return merges.pause(state, self._host.clock())

        state = self._metadata.state
        if len(state.partitions) > 1 and not self._metadata.trouble and decide(state):
            await self._metadata.change(records.MERGING, decide)

    @rpc(methods.KEEP_FROZEN, "admin")
    async def keep(self, request: pb.FreezeRequest) -> Empty:
        self._frozen.get(f"{request.backup} {request.partition}")
        return Empty()

    @rpc(methods.DROP_FROZEN, "admin")
    async def drop(self, request: pb.FreezeRequest) -> Empty:
        self._frozen.drop(f"{request.backup} {request.partition}")
        return Empty()

    @rpc(methods.READ_CATALOG, "admin")
    async def catalog(self, request: pb.ReadCatalogRequest) -> pb.ReadCatalogReply:
        """The reply has what was just defined through another node, unless etcd is away."""
        revision, part = request.revision, request.part
        if not (part or self._metadata.trouble):
            with contextlib.suppress(StoreUnavailable):
                await self._metadata.current(records.CATALOG)
        state = await self._metadata.reach(revision)
        if state.restoring:
            raise Conflict(f"the cluster holds only a part of backup {state.restoring}")
        changed = (
            revision
            if part and self._parts.get(str(revision))
            else saved_catalog.last_change(state)
        )
        if not (parts := self._parts.get(str(changed))):
            parts = await offload(lambda: list(SavedCatalog.of(state).parts()))
            self._parts.put(str(changed), parts)
        return pb.ReadCatalogReply(
            changed=changed,
            parts=len(parts),
            catalog=json.dumps(parts[part % len(parts)].to_json()),
            erasing=() if part else list(state.erasing),
        )

    @rpc(methods.READ_CHANGES, "admin")
    async def changes(self, request: pb.ReadChangesRequest) -> pb.MetadataChanges:
        state = await self._metadata.reach(request.after)
        reply = pb.MetadataChanges(revision=state.revision, time_us=self._host.clock())
        room, last = self._host.storage.settings.feed_bytes, 0
        for at, key, record in saved_catalog.unlogged(state, request.after or state.revision):
            if room <= 0 and at > last:
                reply.revision, reply.has_more = last, True
                break
            change = reply.changes.add(key=key, value=records.encode(record), revision=(last := at))
            room -= len(change.value)
        return reply

    @rpc(methods.READ_ROWS, "admin")
    async def read_rows(self, request: pb.ReadRowsRequest) -> pb.ReadRowsReply:
        frozen = self._frozen.get(f"{request.backup} {request.partition}")
        if not frozen or frozen.position != request.position:
            raise Unavailable("a node restarted, or the backup paused for too long; run it again")
        table, settings = table_named(request.table), self._host.storage.settings
        pieces, following = await offload(lambda: frozen.read(table, request.start, settings))
        return pb.ReadRowsReply(pieces=map(pack_keys, pieces), next=following)

    @rpc(methods.READ_MANIFEST, "admin")
    async def manifest(self, request: pb.ReadManifestRequest) -> pb.ArchiveFile:
        catalog = (await self._metadata.reach(request.revision)).catalog
        if not (definition := catalog.by_id.get(request.leaderboard)):
            raise NotFound("a leaderboard was deleted during the backup; run it again")
        if definition.schedule.is_expired(span := definition.schedule.of(request.period)):
            return pb.ArchiveFile()
        manifest = await self._with_files(lambda files: files.manifest(definition, span))
        return pb.ArchiveFile(data=json.dumps(manifest).encode())

    @rpc(methods.READ_FILE, "admin")
    async def read_file(self, request: pb.ArchiveFile) -> pb.ArchiveFile:
        return pb.ArchiveFile(data=await self._with_files(lambda files: files.read(request.name)))


class RestoreService(_Service):
    @rpc(methods.BEGIN_RESTORE, "admin")
    async def begin(self, request: pb.BeginRestoreRequest) -> pb.BeginRestoreReply:
        backup = checked_text(request.backup, "a backup's id")
        await self._metadata.mapped()
        state = await self._metadata.current(records.CATALOG)
        saved_catalog.begin_restore(state, backup)
        reports = await self._host.peers.reports(state.staying) if request.has_archives else {}
        for node in (node for node, report in reports.items() if not report.archive):
            raise Conflict(f"the backup has archives, but {state.name_of(node)} has no --archive")
        if not request.dry_run:
            state = await self._metadata.change(
                records.CATALOG, lambda state: saved_catalog.begin_restore(state, backup)
            )
        return pb.BeginRestoreReply(
            revision=state.revision, loading=saved_catalog.is_loading(state)
        )

    async def _check_loading(self, revision: int) -> None:
        if not saved_catalog.is_loading(await self._metadata.reach(revision)):
            raise Conflict(saved_catalog.NOT_RESTORING)

    @rpc(methods.LOAD_ROWS, "admin")
    async def load_rows(self, request: pb.LoadRowsRequest) -> Empty:
        await self._check_loading(request.revision)
        table, pieces = table_named(request.table), list(map(unpack_keys, request.pieces))
        check_pieces(table, pieces)
        primary = self._partitions.primary(request.partition)
        await primary.decide(None, lambda: load(primary.ledger, table, pieces))
        return Empty()

    @rpc(methods.TELL_RESTORED, "admin")
    async def tell(self, request: pb.TellRequest) -> pb.TellReply:
        await self._check_loading(request.revision)
        primary = self._partitions.primary(request.partition)
        if request.HasField("given"):
            await offload(lambda: telling.check_given(request.given))
            tell = partial(telling.tell_given, primary.ledger, request.given)
        else:
            rows = min(self._host.storage.settings.row_group_keys, telling.MOST_ROWS)
            place = table_named(request.table), request.start, rows
            tell = partial(telling.tell_next, primary.ledger, *place, request.mark_bytes)
        return pb.TellReply(next=await primary.decide(None, tell))

    @rpc(methods.LOAD_FILE, "admin")
    async def load_file(self, request: pb.ArchiveFile) -> Empty:
        await self._check_loading(request.revision)
        await self._with_files(lambda files: files.put(request.name, request.data))
        return Empty()

    @rpc(methods.LOAD_CATALOG, "admin")
    async def load_catalog(self, request: pb.LoadCatalogRequest) -> Empty:
        """The first definition waits for the bands, so that no read sees a part of a board."""
        saved = await offload(lambda: SavedCatalog.from_json(parse_json(request.catalog)))
        if saved_catalog.is_loading(state := await self._metadata.current(records.CATALOG)):
            for why in saved_catalog.lagging(state, await self._host.peers.reports(state.live)):
                raise Busy(why)
        decide = partial(saved_catalog.restore_part, backup=request.backup, part=saved)
        while decide(state):
            state = await self._metadata.change(records.CATALOG, decide)
        return Empty()

    @rpc(methods.FINISH_RESTORE, "admin")
    async def finish(self, request: pb.FinishRestoreRequest) -> Empty:
        backup, next_id = request.backup, request.next_id
        decide = partial(saved_catalog.finish_restore, backup=backup, next_id=next_id)
        if decide(await self._metadata.current(records.CATALOG)):
            await self._metadata.change(records.CATALOG, decide)
            await self._host.note(f"restored backup {backup}")
        return Empty()
