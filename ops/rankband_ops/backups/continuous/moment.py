"""Restoring to a moment. A base and its logs are made into a whole backup, which is restored."""

import asyncio
import contextlib
import hashlib
import json
import tempfile
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty

from rankband.errors import NotFound, Unavailable
from rankband.model.cut import Cut
from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband.transport import Keys, Router
from rankband_coordinator.tasks import first_cause
from rankband_node.archives import names
from rankband_node.backups.rows import FrozenLedger
from rankband_node.backups.service import folder_of
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.rows import Table
from rankband_node.settings import Settings
from rankband_node.storage.disk import Damaged, LocalDisk
from rankband_node.storage.run_store import RunStore, Storage
from rankband_ops.backups import restoring
from rankband_ops.backups.bounded_map import CALL_SECONDS
from rankband_ops.backups.continuous.catalog import catalog_at
from rankband_ops.backups.continuous.coverage import Stretch, stretch_with, stretches_in
from rankband_ops.backups.continuous.folder import Base, ContinuousFolder, Erased
from rankband_ops.backups.continuous.replay import Replay
from rankband_ops.backups.continuous.tables import Tables
from rankband_ops.backups.folder import BackupFolder, Contents
from rankband_ops.backups.saving import back_up, batches_of
from rankband_ops.transfer.progress import Progress
from rankband_protos.internal import methods

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Moment:
    time_us: int
    stretch: Stretch
    base: Base
    contents: Contents  # The base's.
    erasures: Sequence[Erased]  # Those in the logs from the base on.
    erased_later: Collection[str]  # In later generations.
    is_before_a_gap: bool

    @classmethod
    def find(cls, folder: ContinuousFolder, time_us: int | None) -> "Moment":
        """By default the last. Blocks."""
        stretches = restorable(folder, skips_damaged=True)
        time_us = stretches[-1].end_us if time_us is None else time_us
        stretch = stretch_with(stretches, time_us)
        base, own = stretch.base_at(time_us), stretch.generation
        later = [each for each in folder.generations() if each.number > own.number]
        erased = {erasure.player for each in later for erasure in each.erasures()}
        erasures = list(own.erasures(base.first_log))
        return cls(time_us, stretch, base, base.folder.contents(), erasures, erased, bool(later))

    @property
    def erased(self) -> set[str]:
        return {*self.erased_later, *(each.player for each in self.erasures)}

    @property
    def id(self) -> str:
        """The same whenever the rows are, so that a restore that was cut short can go on."""
        parts = json.dumps([self.contents.id, self.time_us, sorted(self.erased)])
        return hashlib.sha256(parts.encode()).hexdigest()[:16]


def restorable(folder: ContinuousFolder, *, skips_damaged: bool = False) -> list[Stretch]:
    if stretches := stretches_in(folder, skips_damaged=skips_damaged):
        return stretches
    raise NotFound(f"the backup in {folder.location} has no whole base yet")


async def check(stretch: Stretch, progress: Progress) -> None:
    """Reads every file, and checks that each log goes on where the last one ended."""
    for base in stretch.bases:
        await restoring.check(base.folder, await offload(base.folder.contents), progress)
    await offload(lambda: list(stretch.generation.erasures()))
    replay = Replay(await offload(stretch.bases[0].folder.contents), stretch.end_us)
    for number in range(stretch.bases[0].first_log, stretch.last_log + 1):
        for _ in replay.take(await offload(partial(stretch.generation.log, number))):
            pass


async def restore(router: Router, moment: Moment, progress: Progress) -> tuple[Contents, Cut]:
    await restoring.check_target(router, replace(moment.contents, id=moment.id))
    async with rebuilt(moment, progress) as (folder, contents):
        cut = await restoring.restore(router, folder, contents, progress)
    progress("writing archives", contents.rows, None)
    await _until_archived(router)
    return contents, cut


async def _until_archived(router: Router) -> None:
    """Before that, a period may lack its amendments. It waits as long as the cluster is healthy."""
    loop = asyncio.get_running_loop()
    healthy_at = loop.time()
    while True:
        status = json.loads((await router.perform(methods.STATUS, Empty(), CALL_SECONDS)).json)
        if not status["periods"]:
            return
        if not status["problems"]:
            healthy_at = loop.time()
        elif loop.time() > healthy_at + CALL_SECONDS:
            raise Unavailable(
                f"everything is loaded, but {status['periods'][0]}, and {status['problems'][0]}; "
                "mend that, and the cluster finishes by itself"
            )
        await asyncio.sleep(_POLL_SECONDS)


@contextlib.asynccontextmanager
async def rebuilt(
    moment: Moment, progress: Progress
) -> AsyncIterator[tuple[BackupFolder, Contents]]:
    """A whole backup of the moment, in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="rankband-restore-") as scratch:
        folder = BackupFolder(f"{scratch}/backup")
        source = partial(_replayed, moment, Path(scratch, "tables"), progress)
        yield folder, await back_up(source, folder, progress)


@contextlib.asynccontextmanager
async def _replayed(
    moment: Moment, scratch: Path, progress: Progress, _: str
) -> AsyncIterator["_Replayed"]:
    storage = Storage(LocalDisk(), Settings())
    run_store = await offload(lambda: RunStore(storage, scratch, Table))
    try:
        async with asyncio.TaskGroup() as tasks:
            merging = tasks.create_task(run_store.keep_merging())
            source = _Replayed(moment, Tables(run_store))
            await source.fill(progress)
            merging.cancel()
    except ExceptionGroup as failures:
        raise first_cause(failures) from None
    yield source
    await offload(lambda: storage.disk.remove(scratch))


class _Replayed:
    """The source of a backup. All its rows are given as those of the first partition."""

    _frozen: FrozenLedger  # Made by `fill`.

    def __init__(self, moment: Moment, tables: Tables) -> None:
        self._moment, self._tables = moment, tables
        self._files = {file.name_in_archive: file for file in moment.contents.archive_files}
        self.contents = moment.contents
        self.erased: Collection[bytes] = {player.encode() for player in moment.erased}
        self.rows: int | None = None

    async def fill(self, progress: Progress) -> None:
        moment, tables, base = self._moment, self._tables, self._moment.contents
        rows = 0
        for file, table in ((file, file.table) for file in base.files):
            if table:
                read = partial(moment.base.folder.read_rows, base.id, file)
                tables.load(table, await offload(read))
                await tables.catch_up()
                progress("reading the base", rows := rows + file.rows, base.rows)
        replay, changes = Replay(base, moment.time_us), []
        for number in range(moment.base.first_log, moment.stretch.last_log + 1):
            log = await offload(partial(moment.stretch.generation.log, number))
            for record in replay.take(log):
                tables.replay(record, replay.catalog)
                rows += sum(map(len, record.edits.values()))
            changes += [log.metadata] if log.metadata.changes else []
            await tables.catch_up()
            progress("replaying the logs", rows, None)
            if replay.is_complete:
                break
        gone = self._erased_for_good(replay.cut)
        for player in gone:
            tables.remove(player, replay.catalog)
        saved = catalog_at(
            moment.time_us, base, replay.catalog, changes, tables.patched, moment.erased
        )
        saved = replace(saved, merges=tables.settle_merges(replay.catalog, gone))
        saved = saved.with_stale_teams(tables.thinned)
        self.contents = Contents(moment.id, base.cluster, replay.cut, moment.time_us, saved)
        views = {table: tables.view(table) for table in Table}
        self._frozen = FrozenLedger(0, views, saved.catalog, gone)

    def _erased_for_good(self, cut: Sequence[int]) -> set[bytes]:
        """All but those whose erasure was over by the cut, and who may have played again since."""
        erasures = self._moment.erasures
        is_over = {e.player: e.is_last and e.position <= cut[e.partition] for e in erasures}
        players = *self._moment.erased_later, *(p for p, over in is_over.items() if not over)
        return {player.encode() for player in players}

    async def batches(self, partition: int) -> AsyncIterator[tuple[Table, list[Keys]]]:
        if partition == 0:
            async for table, pieces in batches_of(self._frozen):
                # Several partitions can have the same row for a counter of seats.
                yield table, list(map(np.unique, pieces)) if table is Table.COUNTERS else pieces

    async def manifest(self, definition: Definition, span: Span) -> dict[str, Any] | None:
        name = f"{folder_of(definition, span)}/{names.manifest_name(names.FIRST)}"
        return dict(json.loads(await self.file(name)))

    async def file(self, name: str) -> bytes:
        if not (file := self._files.get(name)):
            raise Damaged(f"the base lacks the archive's file {name}")
        return await offload(partial(self._moment.base.folder.read, self._moment.contents.id, file))
