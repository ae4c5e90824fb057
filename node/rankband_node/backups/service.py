"""The calls that read a cluster for a backup, and that fill an empty one from a backup."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from rankband.errors import Busy, Conflict, NotFound, Unavailable
from rankband.text import encode_text
from rankband.wire.packing import pack_keys, unpack_keys
from rankband_coordinator import backups, journal, records
from rankband_coordinator.backups import SavedCatalog
from rankband_coordinator.store import StoreUnavailable
from rankband_node.archive.store import ArchiveStore, ArchiveUnavailable
from rankband_node.backups import methods, telling
from rankband_node.backups.files import ArchiveFiles
from rankband_node.backups.rows import FrozenLedger, check_pieces, load, table_named
from rankband_node.host import Host
from rankband_node.ledger.rows import Table
from rankband_node.offload import offload
from rankband_node.pins import Pins
from rankband_node.replication.partitions import Partitions
from rankband_node.services.dispatch import Dispatcher
from rankband_protos.internal import backup_pb2 as pb

Result = TypeVar("Result")


class _Service:
    def __init__(self, host: Host, partitions: Partitions, archive: ArchiveStore | None) -> None:
        self._host = host
        self._mirror = host.mirror
        self._partitions = partitions
        self._archive = archive

    async def _with_files(self, use: Callable[[ArchiveFiles], Result]) -> Result:
        state = await self._mirror.mapped()
        if not (self._archive and state.cluster):
            raise ArchiveUnavailable(f"{state.name_of(self._host.node_id)} has no --archive")
        files = ArchiveFiles(self._archive, state.cluster.id)
        return await offload(lambda: use(files))


class BackupService(_Service):
    """It goes by the node's copy of the map, so a backup can be made while etcd is away."""

    def __init__(self, host: Host, partitions: Partitions, archive: ArchiveStore | None) -> None:
        super().__init__(host, partitions, archive)
        self._pins: Pins[FrozenLedger] = Pins(host.storage.settings)
        self._parts: Pins[list[SavedCatalog]] = Pins(host.storage.settings)

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.PIN_LEDGER, self._pin)
        dispatcher.add_json(methods.KEEP_PIN, self._keep)
        dispatcher.add_json(methods.READ_CATALOG, self._catalog)
        dispatcher.add_json(methods.READ_MANIFEST, self._manifest)
        dispatcher.add(methods.READ_ROWS, self._rows)
        dispatcher.add(methods.READ_FILE, self._file)

    async def _pin(self, backup: str, partition: int) -> dict[str, int]:
        """Pins whose `changed` is that of the catalog make a cut that agrees with it."""
        encode_text(backup, "a backup's id")
        primary = self._partitions.primary(partition)
        await primary.barrier(self._mirror.state.catalog.revision)
        state, ledger = self._mirror.state, primary.ledger
        if ledger.catalog.revision != state.catalog.revision:
            raise Busy("the definitions keep changing")
        views = {table: ledger.view(table) for table in Table}
        frozen = FrozenLedger(ledger.position, views, ledger.catalog, state.erased_ids)
        self._pins.put(f"{backup} {partition}", frozen)
        return {
            "position": ledger.position,
            "time_us": max(self._host.clock(), ledger.time_us),
            "changed": backups.last_change(state),
            "rows": sum(view.size for view in views.values()),
        }

    async def _keep(self, backup: str, partition: int, keep: bool) -> None:
        (self._pins.get if keep else self._pins.drop)(f"{backup} {partition}")

    async def _catalog(self, revision: int, part: int) -> dict[str, Any]:
        """It has what was just defined through another node, unless etcd is away."""
        if not (part or self._mirror.trouble):
            with contextlib.suppress(StoreUnavailable):
                await self._mirror.current(records.CATALOG)
        state = await self._mirror.reach(revision)
        if state.restoring:
            raise Conflict(f"the cluster holds only a part of backup {state.restoring}")
        changed = (
            revision if part and self._parts.get(str(revision)) else backups.last_change(state)
        )
        if not (parts := self._parts.get(str(changed))):
            parts = await offload(lambda: list(SavedCatalog.of(state).parts()))
            self._parts.put(str(changed), parts)
        return {
            "changed": changed,
            "parts": len(parts),
            "catalog": parts[part % len(parts)].to_json(),
            "erasing": [] if part else list(state.erasing),
        }

    async def _rows(self, request: pb.ReadRowsRequest) -> pb.ReadRowsReply:
        frozen = self._pins.get(f"{request.backup} {request.partition}")
        if not frozen or frozen.position != request.position:
            raise Unavailable("a node restarted, or the backup paused for too long; run it again")
        table, settings = table_named(request.table), self._host.storage.settings
        pieces, following = await offload(lambda: frozen.read(table, request.start, settings))
        return pb.ReadRowsReply(pieces=map(pack_keys, pieces), next=following)

    async def _manifest(self, id: int, period: bytes, revision: int) -> dict[str, Any] | None:
        """None if the period has expired."""
        if not (definition := (await self._mirror.reach(revision)).catalog.by_id.get(id)):
            raise NotFound("a leaderboard was deleted during the backup; run it again")
        if definition.schedule.is_expired(span := definition.schedule.of(period)):
            return None
        return await self._with_files(lambda files: files.manifest(definition, span))

    async def _file(self, request: pb.ArchiveFile) -> pb.ArchiveFile:
        return pb.ArchiveFile(data=await self._with_files(lambda files: files.read(request.name)))


class RestoreService(_Service):
    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.BEGIN_RESTORE, self._begin)
        dispatcher.add_json(methods.LOAD_CATALOG, self._catalog)
        dispatcher.add_json(methods.FINISH_RESTORE, self._finish)
        dispatcher.add(methods.LOAD_ROWS, self._rows)
        dispatcher.add(methods.TELL_RESTORED, self._tell)
        dispatcher.add(methods.LOAD_FILE, self._file)

    async def _begin(self, backup: str, has_archives: bool, dry_run: bool) -> dict[str, Any]:
        encode_text(backup, "a backup's id")
        await self._mirror.mapped()
        state = await self._mirror.current(records.CATALOG)
        backups.begin_restore(state, backup)
        reports = await self._host.peers.reports(state.staying) if has_archives else {}
        for node in (node for node, report in reports.items() if not report.archive):
            raise Conflict(f"the backup has archives, but {state.name_of(node)} has no --archive")
        if not dry_run:
            state = await self._mirror.change(
                records.CATALOG, lambda state: backups.begin_restore(state, backup)
            )
        return {"revision": state.revision, "loading": backups.is_loading(state)}

    async def _check_loading(self, revision: int) -> None:
        if not backups.is_loading(await self._mirror.reach(revision)):
            raise Conflict(backups.NOT_RESTORING)

    async def _rows(self, request: pb.LoadRowsRequest) -> pb.LoadRowsReply:
        await self._check_loading(request.revision)
        table, pieces = table_named(request.table), list(map(unpack_keys, request.pieces))
        check_pieces(table, pieces)
        primary = self._partitions.primary(request.partition)
        await primary.decide(None, lambda: load(primary.ledger, table, pieces, request.will_tell))
        return pb.LoadRowsReply()

    async def _tell(self, request: pb.TellRequest) -> pb.TellReply:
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

    async def _file(self, request: pb.ArchiveFile) -> pb.ArchiveFile:
        await self._check_loading(request.revision)
        await self._with_files(lambda files: files.put(request.name, request.data))
        return pb.ArchiveFile()

    async def _catalog(self, backup: str, part: dict[str, Any]) -> None:
        """The first definition waits for the bands, so that no read sees a part of a board."""
        saved = await offload(lambda: SavedCatalog.from_json(part))
        if backups.is_loading(state := await self._mirror.current(records.CATALOG)):
            for why in backups.lagging(state, await self._host.peers.reports(state.live)):
                raise Busy(why)
        decide = partial(backups.restore_part, backup=backup, part=saved)
        while decide(state):
            state = await self._mirror.change(records.CATALOG, decide)

    async def _finish(self, backup: str, next_id: int) -> None:
        decide = partial(backups.finish_restore, backup=backup, next_id=next_id)
        if decide(await self._mirror.current(records.CATALOG)):
            await self._mirror.change(records.CATALOG, decide)
            await journal.note(self._mirror, self._host.clock(), [f"restored backup {backup}"])
