"""The coordinator's work on archives that are already written: amendments and erasures."""

import contextlib
import threading
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankband.errors import NotFound, Outdated, quoted
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.keys import END_OF_KEYS, Marks
from rankband.model.periods import Span
from rankband.transport import Keys
from rankband_coordinator.catalog import period_lifecycle
from rankband_coordinator.metadata import records
from rankband_node.archives import names
from rankband_node.archives.columns import DATA, KEY, PLAYER, from_binary
from rankband_node.archives.fetching import add_entries, fetch, sorted_contents
from rankband_node.archives.manifest import (
    has_manifest,
    read_manifest,
    remove_others,
    revision_in_force,
)
from rankband_node.archives.names import Revision
from rankband_node.archives.reader import ArchivedTable, Archives
from rankband_node.archives.store import ArchiveStore
from rankband_node.archives.writer import Writer
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.entry_overlay import PATCHES
from rankband_node.ledger.extras import PLAIN, data_of
from rankband_node.ledger.rows import Table, no_entry
from rankband_node.storage.run_store import RunStore
from rankband_node.storage.sorted_set import Level, View

Rows = tuple[list[bytes], list[bytes]]  # Of entries, and of their extras.


class Reviser:
    def __init__(self, host: Host, store: ArchiveStore, scratch: Path) -> None:
        self._host = host
        self._store = store
        self._scratch = scratch

    async def amend(self, cluster: str, definition: Definition, period: str) -> None:
        due = [each for each in definition.timeline.amending if each[0] == period]
        span = definition.schedule.of(bytes.fromhex(period))
        if definition.schedule.is_archived(span):
            await self._revise(cluster, definition.id, span, ())
            line = f"amended the archive of period {span.id} of {quoted(definition.name)}"
            await self._host.note(line)
        await self._host.commit_as_leader(
            lambda state: period_lifecycle.amended(state, definition.id, due)
        )

    async def erase(self, cluster: str, definition: Definition, players: Sequence[bytes]) -> None:
        """Rewrites the archives that have any of them, and removes such dumps."""
        store = self._store
        for span in await offload(partial(self._spans_in_store, cluster, definition)):
            folder = names.period_folder(cluster, definition, span)
            is_whole = await offload(partial(has_manifest, store, folder))
            if is_whole and not definition.schedule.is_expired(span):
                await self._revise(cluster, definition.id, span, players)
            else:
                await offload(partial(store.remove, folder))
        dumps = names.dumps_folder(cluster, definition)
        for name in filter(names.is_dump, await offload(partial(store.names, dumps))):
            if await offload(partial(self._may_name, f"{dumps}/{name}", players)):
                await offload(partial(store.remove, f"{dumps}/{name}"))

    def _spans_in_store(self, cluster: str, definition: Definition) -> list[Span]:
        spans = []
        for window in range(len(definition.schedule.names)):
            for name in self._store.names(names.window_folder(cluster, definition, window)):
                with contextlib.suppress(NotFound):
                    spans.append(definition.schedule.named(window, names.period_in(name)))
        return spans

    def _may_name(self, dump: str, players: Sequence[bytes]) -> bool:
        if not has_manifest(self._store, dump):
            return True
        archives, wanted = Archives(self._store), pa.array([p.decode() for p in players])
        windows = (name for name in self._store.names(dump) if not names.is_manifest(name))
        return any(
            pc.any(pc.is_in(archives.read(file, group, [PLAYER])[PLAYER], wanted)).as_py()
            for window in windows
            for file, group, *_ in archives.table(f"{dump}/{window}", names.RANKS, 0).groups
        )

    async def _revise(self, cluster: str, id_: int, span: Span, erased: Sequence[bytes]) -> None:
        """Leaves out the `erased`. With none, it applies the ledger's patches."""
        metadata, store = self._host.metadata, self._store
        state = await metadata.current(records.COORDINATOR)
        definition = state.catalog.by_id.get(id_)
        if not (definition and state.coordinator and state.coordinator.node == self._host.node_id):
            raise Outdated("the leaderboard was deleted, or another node is the coordinator")
        folder = names.period_folder(cluster, definition, span)
        rewrites = definition.timeline.rewrites
        old = await offload(partial(revision_in_force, store, folder, rewrites))
        await offload(partial(remove_others, store, folder, old, state.revision))
        index = await offload(partial(Archives(store).table, folder, names.INDEX, rewrites))
        if erased and not await offload(partial(index.rows_of, erased)):
            return
        new, stop = Revision(rewrites + 1, state.revision), threading.Event()
        before = await offload(partial(read_manifest, store, folder, old))

        async def fill(run_store: RunStore) -> Sequence[int]:
            cut = before["cut"]
            if not erased:
                cut = await fetch(self._host, run_store, definition, [span], patches=True)
            await self._refill(run_store, index, Marks(definition).mark_bytes, set(erased))
            return list(cut)

        async with sorted_contents(self._host, self._scratch, fill) as contents:
            writer = Writer(store, self._host.storage.settings, definition, contents, stop, new)
            await offload(partial(writer.write, folder, span, with_index=True), stop)
        await self._host.commit_as_leader(lambda s: period_lifecycle.rewritten(s, id_, new.number))
        await offload(partial(remove_others, store, folder, new, state.revision))

    async def _refill(
        self, run_store: RunStore, index: ArchivedTable, mark_bytes: int, erased: Collection[bytes]
    ) -> None:
        patches, patch_extras = (run_store.sets[table].view() for table in PATCHES)
        archives = Archives(self._store)

        def unchanged(file: str, group: int) -> Rows:
            table = archives.read(file, group, None)
            rows = from_binary(table[KEY]).tolist()
            slots = [row[:-mark_bytes] for row in rows]
            found = zip(rows, slots, table[DATA].to_pylist(), patches.find(slots), strict=True)
            kept = [
                (row, data and slot + data + PLAIN)
                for row, slot, data, patch in found
                if not patch and slot.partition(SEPARATOR)[0] not in erased
            ]
            return [row for row, _ in kept], [extra for _, extra in kept if extra]

        reads = [partial(unchanged, file, group) for file, group, *_ in index.groups]
        size = self._host.storage.settings.row_group_keys
        pieces = patches.pieces(b"", END_OF_KEYS, size)
        for read in (*reads, *(partial(_patched, p, patch_extras, mark_bytes) for p in pieces)):
            entries, extras = await offload(read)
            await add_entries(
                run_store, {Table.ENTRIES: Level.of(entries), Table.EXTRAS: Level.of(extras)}
            )


def _patched(patches: Keys, extras: View, mark_bytes: int) -> Rows:
    rows = patches[~np.strings.endswith(patches, no_entry(mark_bytes))].tolist()
    slots = [row[:-mark_bytes] for row in rows]
    found = zip(slots, data_of(slots, extras.find), strict=True)
    return rows, [slot + data + PLAIN for slot, data in found if data]
