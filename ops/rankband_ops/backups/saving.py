"""Writing a backup, from a running cluster or from stopped nodes."""

import contextlib
import json
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from rankband.errors import Error, NotFound, Unavailable, quoted
from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband.transport import Keys
from rankband_coordinator.catalog.period_lifecycle import archived_spans
from rankband_node.archives import names
from rankband_node.archives.comparing import Summary
from rankband_node.backups.rows import FrozenLedger
from rankband_node.backups.service import folder_of
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.rows import Table
from rankband_node.settings import Settings
from rankband_ops.backups.archives import TableCopy
from rankband_ops.backups.bounded_map import bounded_map
from rankband_ops.backups.folder import BackupFolder, Contents, File
from rankband_ops.transfer.progress import Progress


class Source(Protocol):
    """A cluster as it was at one cut."""

    contents: Contents  # With no files yet.
    erased: Collection[bytes]
    rows: int | None  # About how many there are.

    def batches(self, partition: int) -> AsyncIterator[tuple[Table, list[Keys]]]:
        """Every row that is to be kept, a few megabytes at a time."""

    async def manifest(self, definition: Definition, span: Span) -> dict[str, Any] | None:
        """An archived period's manifest as it is now, or None if it has expired since the cut."""

    async def file(self, name: str) -> bytes:
        """Raises `NotFound` if it is gone."""


Opener = Callable[[str], contextlib.AbstractAsyncContextManager[Source]]  # Takes the backup's id.


async def batches_of(frozen: FrozenLedger) -> AsyncIterator[tuple[Table, list[Keys]]]:
    """For a source that has the tables in this process."""
    for table in Table:
        start = b""
        while True:
            pieces, start = await offload(partial(frozen.read, table, start, Settings()))
            yield table, pieces
            if not start:
                break


async def back_up(open_source: Opener, folder: BackupFolder, progress: Progress) -> Contents:
    await offload(folder.check_empty)
    backup = secrets.token_hex(8)
    try:
        async with open_source(backup) as source:
            contents = await _Saving(source, folder, progress).copy()
        await offload(partial(folder.seal, contents))
    except BaseException:
        with contextlib.suppress(Error):
            await offload(partial(folder.discard, backup))
        raise
    return contents


@dataclass(frozen=True)
class _Period:
    definition: Definition
    span: Span


class _Saving:
    def __init__(self, source: Source, folder: BackupFolder, progress: Progress) -> None:
        self._source = source
        self._folder = folder
        self._progress = progress
        self._id = source.contents.id
        self._files: list[File] = []
        self._rows = 0
        self._expired_us: dict[int, int] = {}  # For leaderboards that have lost a period meanwhile.
        self._thinned: set[bytes] = set()  # The archived periods that had an erased player.

    async def copy(self) -> Contents:
        contents, catalog = self._source.contents, self._source.contents.catalog
        await bounded_map(range(len(contents.cut)), self._copy_partition)
        periods = (_Period(d, span) for d in catalog.definitions for span in archived_spans(d))
        await bounded_map(periods, self._copy_period)
        definitions = [
            d.with_timeline(expired_us=self._expired_us[d.id]) if d.id in self._expired_us else d
            for d in catalog.definitions
        ]
        catalog = replace(catalog, definitions=definitions).with_stale_teams(self._thinned)
        return replace(contents, catalog=catalog, files=self._files)

    async def _copy_partition(self, partition: int) -> None:
        written = Counter[Table]()
        async for table, pieces in self._source.batches(partition):
            if pieces:
                place = self._id, partition, table, written[table]
                self._files.append(await offload(partial(self._folder.put_rows, *place, pieces)))
                written[table] += 1
                self._rows += sum(map(len, pieces))
                self._progress("saving", self._rows, self._source.rows)

    async def _copy_period(self, period: _Period) -> None:
        """An erasure may replace its files at any time. Then it starts again on the new ones."""
        definition, span = period.definition, period.span
        self._progress("saving archives", self._rows, None)
        manifest = await self._source.manifest(definition, span)
        while manifest:
            if any(map(int.__gt__, manifest["cut"], self._source.contents.cut)):
                raise Unavailable(
                    f"period {span.id} of {quoted(definition.name)} was amended during the backup; "
                    "run it again"
                )
            try:
                files = await self._copy_revision(definition, span, manifest)
            except NotFound:
                tried, manifest = manifest, await self._source.manifest(definition, span)
                if manifest == tried:
                    raise
            else:
                self._files += files
                return
        self._expired_us[definition.id] = max(self._expired_us.get(definition.id, 0), span.end_us)

    async def _copy_revision(
        self, definition: Definition, span: Span, manifest: dict[str, Any]
    ) -> list[File]:
        folder, erased = (
            folder_of(definition, span),
            () if definition.teams else self._source.erased,
        )

        async def put(name: str, data: bytes) -> File:
            arguments = self._id, f"{folder}/{name}", data
            return await offload(partial(self._folder.put_archive_file, *arguments))

        files = []
        copies = {t: TableCopy(t, erased) for t in (names.RANKS, names.INDEX)}
        for table, copy in copies.items():
            for listed in manifest[table]["files"]:
                data = await self._source.file(path := f"{folder}/{listed['name']}")
                files.append(await put(*await offload(partial(copy.add, path, data, listed))))
        if copies[names.INDEX].has_left_out:
            self._thinned.add(span.prefix)
        copied = {
            **manifest,
            "cut": [],  # Positions mean nothing in another cluster.
            **copies[names.RANKS].summary(Summary.from_manifest(manifest)).to_manifest(),
            **{table: copy.listing for table, copy in copies.items()},
        }
        return [*files, await put(names.manifest_name(names.FIRST), json.dumps(copied).encode())]
