"""The calls that read a cluster for a backup, and that fill an empty one from a backup."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from rankband.errors import Busy, Conflict, InvalidArgument, NotFound, Unavailable
from rankband.text import encode_text
from rankband.wire.packing import pack_keys, unpack_keys
from rankband_coordinator import backups, journal, records
from rankband_coordinator.backups import SavedCatalog
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import StoreUnavailable
from rankband_node.archive.store import ArchiveStore, ArchiveUnavailable
from rankband_node.backups import methods
from rankband_node.backups.files import ArchiveFiles
from rankband_node.backups.rows import FrozenLedger, check_pieces, load, table_named
from rankband_node.ledger.rows import Table
from rankband_node.offload import offload
from rankband_node.pins import Pins
from rankband_node.replication.lead import Host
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

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.PIN_LEDGER, self._pin)
        dispatcher.add_json(methods.KEEP_PIN, self._keep)
        dispatcher.add_json(methods.READ_CATALOG, self._catalog)
        dispatcher.add_json(methods.READ_MANIFEST, self._manifest)
        dispatcher.add(methods.READ_ROWS, self._rows)
        dispatcher.add(methods.READ_FILE, self._file)

    async def _pin(self, backup: str, partition: int, revision: int) -> dict[str, int]:
        """Pins whose `changed` is that of the catalog make a cut that agrees with it."""
        encode_text(backup, "a backup's id")
        await self._mirror.reach(revision)
        primary = self._partitions.primary(partition)
        await primary.barrier(self._mirror.state.catalog.revision)
        state, ledger = self._mirror.state, primary.ledger
        if ledger.catalog.revision != state.catalog.revision:
            raise Busy("the leaderboards keep changing")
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

    async def _catalog(self, revision: int | None) -> dict[str, Any]:
        """Without a revision, it only finds one that has what was just done through other nodes."""
        if revision is None:
            with contextlib.suppress(StoreUnavailable):
                for prefix in (records.CATALOG, records.ERASURES):
                    items = (await self._mirror.store.read(prefix)).items.values()
                    await self._mirror.reach(max((i.revision for i in items if i), default=0))
        state = await self._mirror.reach(revision or 0)
        if state.restoring:
            raise Conflict(f"the cluster holds only a part of backup {state.restoring}")
        reply: dict[str, Any] = {"changed": backups.last_change(state)}
        if revision is not None:
            reply["catalog"] = await offload(lambda: SavedCatalog.of(state).to_json())
            reply["erasing"] = list(state.erasing)
        return reply

    async def _rows(self, request: pb.ReadRowsRequest) -> pb.ReadRowsReply:
        frozen = self._pins.get(f"{request.backup} {request.partition}")
        if not frozen or frozen.position != request.position:
            raise Unavailable("a node restarted, or the backup paused for too long; run it again")
        table, settings = table_named(request.table), self._host.storage.settings
        pieces, following = await offload(lambda: frozen.read(table, request.start, settings))
        return pb.ReadRowsReply(pieces=map(pack_keys, pieces), next=following)

    async def _manifest(self, id: int, period: str, revision: int) -> dict[str, Any] | None:
        """None if the period has expired."""
        if not (definition := (await self._mirror.reach(revision)).catalog.by_id.get(id)):
            raise NotFound("a leaderboard was deleted during the backup; run it again")
        if definition.schedule.is_expired(span := definition.schedule.of(bytes.fromhex(period))):
            return None
        return await self._with_files(lambda files: files.manifest(definition, span))

    async def _file(self, request: pb.ArchiveFile) -> pb.ArchiveFile:
        return pb.ArchiveFile(data=await self._with_files(lambda files: files.read(request.name)))


class RestoreService(_Service):
    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.BEGIN_RESTORE, self._begin)
        dispatcher.add_json(methods.FINISH_RESTORE, self._finish)
        dispatcher.add(methods.LOAD_ROWS, self._rows)
        dispatcher.add(methods.LOAD_FILE, self._file)

    async def _begin(self, backup: str, has_archives: bool, dry_run: bool) -> dict[str, Any]:
        encode_text(backup, "a backup's id")
        await self._mirror.mapped()
        state = await self._mirror.current(records.CATALOG)
        backups.begin_restore(state, backup)
        reports = await self._host.peers.reports(state.staying) if has_archives else {}
        for node in (node for node, report in reports.items() if not report.has_archive):
            raise Conflict(f"the backup has archives, but {state.name_of(node)} has no --archive")
        if not dry_run:
            state = await self._mirror.change(
                records.CATALOG, lambda state: backups.begin_restore(state, backup)
            )
        return {"revision": state.revision, "loading": backups.is_loading(state)}

    async def _check_loading(self, revision: int) -> None:
        if not backups.is_loading(await self._mirror.reach(revision)):
            raise Conflict("the cluster is not being restored, or another run has finished that")

    async def _rows(self, request: pb.LoadRowsRequest) -> pb.LoadRowsReply:
        await self._check_loading(request.revision)
        table, pieces = table_named(request.table), list(map(unpack_keys, request.pieces))
        check_pieces(table, pieces)
        primary = self._partitions.primary(request.partition)
        await primary.decide(None, lambda: load(primary.ledger, table, pieces))
        return pb.LoadRowsReply()

    async def _file(self, request: pb.ArchiveFile) -> pb.ArchiveFile:
        await self._check_loading(request.revision)
        await self._with_files(lambda files: files.put(request.name, request.data))
        return pb.ArchiveFile()

    async def _finish(
        self, backup: str, catalog: dict[str, Any], cut: list[int], time_us: int
    ) -> None:
        """`cut` has all the rows."""
        state = await self._mirror.current(records.CATALOG)
        if len(cut) != len(state.partitions):
            raise InvalidArgument("the cut comes from another cluster")
        if backups.is_loading(state):
            await self._check_bands(state)
        saved = await offload(lambda: SavedCatalog.from_json(catalog).moved(tuple(cut), time_us))
        was_restoring = state.restoring == backup
        while state.restoring == backup:
            state = await self._mirror.change(
                records.CATALOG, lambda state: backups.finish_restore(state, backup, saved)
            )
        if was_restoring:
            await journal.note(self._mirror, self._host.clock(), [f"restored backup {backup}"])

    async def _check_bands(self, state: ClusterState) -> None:
        for why in backups.lagging(state, await self._host.peers.reports(state.live)):
            raise Busy(why)
