"""Checking a backup, and filling an empty cluster from it. Every step can be done again."""

import contextlib
from functools import partial

from rankband.calls.barrier import logged_everywhere
from rankband.calls.gather import settle, unwrap
from rankband.calls.operating import ask
from rankband.calls.router import Router
from rankband.cut import Cut
from rankband.errors import Conflict, NotFound, Unreachable
from rankband.limits import LONG_TIMEOUT_SECONDS
from rankband.wire.packing import Keys, pack_keys
from rankband_node.backups import methods
from rankband_node.backups.rows import by_partition
from rankband_node.ledger.rows import Table
from rankband_node.offload import offload
from rankband_ops.backups.folder import BackupFolder, Contents, File
from rankband_ops.backups.telling import Telling
from rankband_ops.backups.turns import CALL_SECONDS, in_turns
from rankband_ops.files.progress import Progress
from rankband_protos.internal import backup_pb2 as pb


async def check(folder: BackupFolder, contents: Contents, progress: Progress) -> None:
    """Reads every file."""
    rows, total = 0, contents.rows

    async def read(file: File) -> None:
        nonlocal rows
        await offload(partial(folder.read, contents.id, file))
        rows += file.rows
        progress("checking", rows, total)

    await in_turns(contents.files, read)


async def restore(
    router: Router, folder: BackupFolder, contents: Contents, progress: Progress
) -> Cut:
    """Returns a cut that has all the rows."""
    wish = {"backup": contents.id, "has_archives": bool(contents.archive_files)}
    await ask(router, CALL_SECONDS, methods.BEGIN_RESTORE, **wish, dry_run=True)
    await check(folder, contents, progress)
    begun = await ask(router, CALL_SECONDS, methods.BEGIN_RESTORE, **wish, dry_run=False)
    if begun["loading"]:
        await _Loading(router, folder, contents, begun["revision"], progress).run()
        await Telling(router, folder, contents, begun["revision"], progress).run()
    barrier = await router.retrying(CALL_SECONDS, lambda: logged_everywhere(router, 0))
    progress("waiting for the bands", contents.rows, None)
    for part in contents.catalog.moved(barrier.cut, contents.time_us).parts():
        order = {"backup": contents.id, "part": part.to_json()}
        await ask(router, LONG_TIMEOUT_SECONDS, methods.LOAD_CATALOG, **order)
    last = {"backup": contents.id, "next_id": contents.catalog.next_id}
    await ask(router, CALL_SECONDS, methods.FINISH_RESTORE, **last)
    return Cut(router.known.cluster, barrier.cut)


class _Loading:
    def __init__(
        self,
        router: Router,
        folder: BackupFolder,
        contents: Contents,
        revision: int,
        progress: Progress,
    ) -> None:
        self._router = router
        self._folder = folder
        self._contents = contents
        self._revision = revision
        self._progress = progress
        self._rows, self._total = 0, contents.rows

    async def run(self) -> None:
        if archived := self._contents.archive_files:
            await in_turns(_by_folder(archived), self._load_period)
            await self._check_shared(archived[-1].name_in_archive)
        await in_turns((file for file in self._contents.files if file.table), self._load_rows)

    async def _load_period(self, files: list[File]) -> None:
        router = self._router
        self._progress("restoring archives", 0, None)
        for file in files:
            data = await offload(partial(self._folder.read, self._contents.id, file))
            request = pb.ArchiveFile(name=file.name_in_archive, data=data, revision=self._revision)
            put = partial(router.call_any, await router.map(), 0, methods.LOAD_FILE, request)
            await router.retrying(CALL_SECONDS, put)

    async def _check_shared(self, name: str) -> None:
        router, request = self._router, pb.ArchiveFile(name=name)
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
        table, map = Table(file.table or ""), await self._router.map()
        pieces = await offload(partial(self._folder.read_rows, self._contents.id, file))
        groups = await offload(partial(by_partition, map, table, pieces))
        unwrap(await settle([self._send(table, *group) for group in groups.items()]))
        self._rows += file.rows
        self._progress("restoring", self._rows, self._total)

    async def _send(self, table: Table, partition: int, pieces: list[Keys]) -> None:
        router = self._router
        request = pb.LoadRowsRequest(
            revision=self._revision,
            partition=partition,
            table=table,
            pieces=map(pack_keys, pieces),
            will_tell=True,
        )

        async def attempt() -> None:
            await router.call_primary(await router.map(), partition, methods.LOAD_ROWS, request)

        await router.retrying(CALL_SECONDS, attempt)


def _by_folder(files: list[File]) -> list[list[File]]:
    """One folder takes one file at a time, and its manifest last, which is how they are listed."""
    folders: dict[str, list[File]] = {}
    for file in files:
        folders.setdefault(file.name.rpartition("/")[0], []).append(file)
    return list(folders.values())
