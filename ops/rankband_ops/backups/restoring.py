"""Checking a backup, and filling an empty cluster from it. Every step can be done again."""

import contextlib
import json
from functools import partial

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import Conflict, NotFound, Unreachable
from rankband.limits import LONG_TIMEOUT_SECONDS
from rankband.model.cut import Cut
from rankband.transport import Keys, Router, pack_keys
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_node.backups.rows import by_partition
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.rows import Table
from rankband_ops.backups.bounded_map import CALL_SECONDS, bounded_map
from rankband_ops.backups.folder import BackupFolder, Contents, File
from rankband_ops.backups.telling import RestoreStage, Telling
from rankband_ops.transfer.progress import Progress
from rankband_protos.internal import backup_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.v1 import methods as v1
from rankband_protos.v1.leaderboard_pb2 import CatchUpRequest


async def check(folder: BackupFolder, contents: Contents, progress: Progress) -> None:
    """Reads every file."""
    rows, total = 0, contents.rows

    async def read(file: File) -> None:
        nonlocal rows
        await offload(partial(folder.read, contents.id, file))
        rows += file.rows
        progress("checking", rows, total)

    await bounded_map(contents.files, read)


async def check_target(router: Router, contents: Contents) -> None:
    is_amending = any(each.timeline.amending for each in contents.catalog.definitions)
    request = pb.BeginRestoreRequest(
        backup=contents.id, has_archives=bool(contents.archive_files) or is_amending, dry_run=True
    )
    await router.perform(methods.BEGIN_RESTORE, request, CALL_SECONDS)


async def restore(
    router: Router, folder: BackupFolder, contents: Contents, progress: Progress
) -> Cut:
    """Returns a cut that has all the rows."""
    await check_target(router, contents)
    await check(folder, contents, progress)
    request = pb.BeginRestoreRequest(backup=contents.id)
    begun = await router.perform(methods.BEGIN_RESTORE, request, CALL_SECONDS)
    if begun.loading:
        await _Loading(router, folder, contents, begun.revision, progress).run()
        await Telling(router, folder, contents, begun.revision, progress).run()
    barrier = await router.retrying(CALL_SECONDS, lambda: logged_everywhere(router, 0))
    progress("waiting for the bands", contents.rows, None)
    for part in contents.catalog.moved(barrier.cut, contents.time_us).parts():
        load = pb.LoadCatalogRequest(backup=contents.id, catalog=json.dumps(part.to_json()))
        await router.perform(methods.LOAD_CATALOG, load, LONG_TIMEOUT_SECONDS)
    last = pb.FinishRestoreRequest(backup=contents.id, next_id=contents.catalog.next_id)
    await router.perform(methods.FINISH_RESTORE, last, CALL_SECONDS)
    for teams in (each for each in contents.catalog.definitions if each.teams):
        progress("counting teams", contents.rows, None)
        await router.perform(
            v1.CATCH_UP, CatchUpRequest(leaderboard=teams.name), LONG_TIMEOUT_SECONDS
        )
    return Cut(router.known.cluster, barrier.cut).including(router.known)


class _Loading(RestoreStage):
    _rows = 0  # Loaded so far.

    async def run(self) -> None:
        if archived := self.contents.archive_files:
            await bounded_map(_by_folder(archived), self._load_period)
            await self._check_shared(archived[-1].name_in_archive)
        await bounded_map((file for file in self.contents.files if file.table), self._load_rows)

    async def _load_period(self, files: list[File]) -> None:
        router = self.router
        self.progress("restoring archives", 0, None)
        for file in files:
            data = await offload(partial(self.folder.read, self.contents.id, file))
            request = pb.ArchiveFile(name=file.name_in_archive, data=data, revision=self.revision)
            put = partial(router.call_any, await router.map(), 0, methods.LOAD_FILE, request)
            await router.retrying(CALL_SECONDS, put)

    async def _check_shared(self, name: str) -> None:
        router, request = self.router, pb.ArchiveFile(name=name)
        map = await router.map()
        for node in map.nodes.values():
            try:
                with contextlib.suppress(Unreachable):
                    await router.call_node(map, node.id, methods.READ_FILE, request)
            except NotFound:
                raise Conflict(
                    f"all nodes must share one archive, but node {node.address} does not see what "
                    "another has written; mend that, and run the restore again"
                ) from None

    async def _load_rows(self, file: File) -> None:
        table, map = Table(file.table or ""), await self.router.map()
        pieces = await offload(partial(self.folder.read_rows, self.contents.id, file))
        groups = await offload(partial(by_partition, map, table, pieces))
        unwrap(await settle([self._send(table, *group) for group in groups.items()]))
        self._rows += file.rows
        self.progress("restoring", self._rows, self.contents.rows)

    async def _send(self, table: Table, partition: int, pieces: list[Keys]) -> None:
        request = pb.LoadRowsRequest(
            revision=self.revision, partition=partition, table=table, pieces=map(pack_keys, pieces)
        )
        await self.call(partition, methods.LOAD_ROWS, request)


def _by_folder(files: list[File]) -> list[list[File]]:
    """One folder takes one file at a time, and its manifest last, which is how they are listed."""
    folders: dict[str, list[File]] = {}
    for file in files:
        folders.setdefault(file.name.rpartition("/")[0], []).append(file)
    return list(folders.values())
