"""The coordinator's work on the archive: final periods, dumps, and removing what has expired."""

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rankband.calls.gather import settle, unwrap
from rankband.definition import Definition
from rankband.errors import NotFound, quoted
from rankband.keys import Marks
from rankband.periods import Span
from rankband.times import SECOND_US, parse_duration
from rankband.wire.methods import document
from rankband_coordinator import journal, records, timeline
from rankband_coordinator.state import Catalog, ClusterState
from rankband_node.archive import dumps, names
from rankband_node.archive.comparing import Moderated, Summary, check_found
from rankband_node.archive.fetching import fetch, sorted_contents
from rankband_node.archive.manifest import (
    has_manifest,
    read_manifest,
    revision_in_force,
    write_manifest,
)
from rankband_node.archive.reviser import Reviser
from rankband_node.archive.store import ArchiveStore
from rankband_node.archive.turns import Turns
from rankband_node.archive.writer import Writer
from rankband_node.duties import Job, Work
from rankband_node.host import Host
from rankband_node.ledger.rows import Table
from rankband_node.offload import offload
from rankband_node.peer_methods import OPEN_ARCHIVE
from rankband_node.sorted_set import View
from rankband_node.storage.shelf import Shelf

_ENDS_AT_ONCE = 32  # After an outage, so many are archived for each write to the map.


class Archivist:
    def __init__(self, host: Host, store: ArchiveStore, scratch: Path) -> None:
        self._host = host
        self._store = store
        self._scratch = scratch
        self._reviser = Reviser(host, store, scratch)
        self._turn = asyncio.Lock()
        self._looks = Turns(store, 1)
        self._checked: dict[str, Summary] = {}  # Folders that are right, and not yet in force.
        self._swept: dict[int, int] = {}  # Each leaderboard's `expired_us`; under 0, the deleted.
        self._dumped: dict[int, int] = {}
        self._idle: Catalog | None = None  # There is nothing to do for this one.

    async def erase(self, players: Sequence[bytes]) -> None:
        async with self._turn:
            state = await self._host.mirror.mapped()
            cluster = state.map.cluster if state.map else ""
            await self._sweep_deleted(cluster, state.catalog)
            for definition in state.catalog.by_id.values():
                await self._reviser.erase(cluster, definition, players)
            await offload(partial(self._store.remove_old_versions, cluster))

    def jobs(self, state: ClusterState) -> list[Job]:
        return [Job(what, partial(self._in_turn, run)) for what, run in self._due(state)]

    async def _in_turn(self, run: Work) -> None:
        async with self._turn:
            await run()

    def _due(self, state: ClusterState) -> list[tuple[str, Work]]:
        if not state.map or state.catalog is self._idle:
            return []
        cluster, catalog = state.map.cluster, state.catalog
        jobs: list[tuple[str, Work]] = []
        if self._swept.get(0, 0) != catalog.next_id - 1 - len(catalog.by_id):
            jobs.append(("remove old archives", partial(self._sweep_deleted, cluster, catalog)))
        for id_, definition in catalog.by_id.items():
            name, arguments = quoted(definition.name), (cluster, definition)
            if any(timeline.unarchived(definition)):
                jobs.append((f"archive {name}", partial(self._archive, *arguments)))
            for period in dict(definition.timeline.amending):
                if definition.schedule.is_gone(bytes.fromhex(period)):
                    span = definition.schedule.of(bytes.fromhex(period))
                    what = f"amend {definition.windows[span.window]} period {span.id} of {name}"
                    jobs.append((what, partial(self._amend, *arguments, span)))
            if self._swept.get(id_, 0) != definition.timeline.expired_us:
                jobs.append((f"expire {name}", partial(self._sweep_expired, *arguments)))
            if definition.dump_every and self._dumped.get(id_) != self._dump_us(definition):
                jobs.append((f"dump {name}", partial(self._dump, *arguments)))
        if not jobs and not any(d.dump_every for d in catalog.by_id.values()):
            self._idle = catalog
        return jobs

    async def _archive(self, cluster: str, definition: Definition) -> None:
        host = self._host
        by_end = itertools.groupby(timeline.unarchived(definition), lambda span: span.end_us)
        spans = [span for _, alike in itertools.islice(by_end, _ENDS_AT_ONCE) for span in alike]
        folders = {span: names.period_folder(cluster, definition, span) for span in spans}
        for span, folder in folders.items():
            await self._write_or_check(definition, span, folder)
        # An archive in a folder that only this node sees would be lost with this node.
        request = document({"id": definition.id, "period": spans[-1].prefix.hex()})
        nodes = host.mirror.state.staying
        unwrap(await settle([host.peers.call(node, OPEN_ARCHIVE, request) for node in nodes]))
        await host.mirror.change(
            records.CATALOG, lambda state: timeline.archived(state, definition, spans)
        )
        for folder in folders.values():
            del self._checked[folder]
        line = f"archived {quoted(definition.name)} up to period {spans[-1].id}"
        await journal.note(host.mirror, host.clock(), [line])

    async def _write_or_check(self, definition: Definition, span: Span, folder: str) -> None:
        """A folder that is whole is never overwritten, as it may be another's only copy."""

        def manifest_in_force() -> dict[str, Any]:
            revision = revision_in_force(self._store, folder, definition.timeline.rewrites)
            return read_manifest(self._store, folder, revision)

        if is_new := not await self._looks.take(partial(has_manifest, self._store, folder)):
            await self._write(definition, {span: folder}, final=True)
        manifest = await self._looks.take(manifest_in_force)
        if not is_new and self._checked.get(folder) != Summary.from_manifest(manifest):
            await self._check(definition, span, folder, manifest)
        self._checked[folder] = Summary.from_manifest(manifest)

    async def _check(
        self, definition: Definition, span: Span, folder: str, manifest: dict[str, Any]
    ) -> None:
        host, stop, patches = self._host, threading.Event(), View([])

        async def fill(shelf: Shelf) -> Sequence[int]:
            nonlocal patches
            await fetch(host, shelf, definition, [span])
            cut = await fetch(host, shelf, definition, [span], patches=True)
            patches = shelf.sets[Table.PATCHES].view()
            return cut

        async with sorted_contents(host, self._scratch, fill) as contents:
            erased = host.mirror.state.erased_ids
            ledger = contents.entries, Moderated(patches, erased, Marks(definition).mark_bytes)
            await offload(partial(check_found, self._store, folder, manifest, *ledger, stop), stop)

    async def _amend(self, cluster: str, definition: Definition, span: Span) -> None:
        if definition.schedule.is_archived(span):
            await self._try_writing(names.period_folder(cluster, definition, span))
        await self._reviser.amend(cluster, definition, span.prefix.hex())

    async def _try_writing(self, folder: str) -> None:
        await self._looks.take(partial(self._store.try_writing, folder))

    async def _write(
        self, definition: Definition, folders: dict[Span, str], *, final: bool
    ) -> Sequence[int]:
        await self._try_writing(next(iter(folders.values())))
        stop = threading.Event()
        fill = partial(fetch, self._host, definition=definition, spans=list(folders))
        async with sorted_contents(self._host, self._scratch, fill) as fetched:
            contents = replace(fetched, cut=definition.timeline.final_cut) if final else fetched
            writer = Writer(self._store, self._host.storage.settings, definition, contents, stop)
            for span, folder in folders.items():
                await offload(partial(writer.write, folder, span, with_index=final), stop)
        return contents.cut

    def _dump_us(self, definition: Definition) -> int:
        every_us = parse_duration(definition.dump_every, "dump_every") * SECOND_US
        return self._host.clock() // every_us * every_us

    async def _dump(self, cluster: str, definition: Definition) -> None:
        store, schedule, due_us = self._store, definition.schedule, self._dump_us(definition)
        parent = names.dumps_folder(cluster, definition)
        folder, now_us = f"{parent}/{names.dump_name(due_us)}", self._host.clock()
        now_us = max(now_us, definition.timeline.as_of_us)
        spans = (schedule.at(window, now_us) for window in range(len(definition.windows)))
        folders = {
            span: f"{folder}/{names.window_name(definition, span.window)}"
            for span in spans
            if span.start_us <= now_us and not schedule.is_final(span)
        }
        if folders and not await self._looks.take(lambda: has_manifest(store, folder)):
            await offload(lambda: store.remove(folder))
            cut = await self._write(definition, folders, final=False)
            await offload(lambda: write_manifest(store, folder, {"cut": cut}))
        await offload(partial(dumps.remove_oldest, store, parent))
        self._dumped[definition.id] = due_us

    async def _sweep_deleted(self, cluster: str, catalog: Catalog) -> None:
        for name in await self._looks.take(lambda: self._store.names(cluster)):
            id_ = names.leaderboard_in(name)
            if id_ and id_ < catalog.next_id and id_ not in catalog.by_id:
                await offload(partial(self._store.remove, f"{cluster}/{name}"))
        self._swept = {id_: at for id_, at in self._swept.items() if id_ in catalog.by_id}
        self._dumped = {id_: at for id_, at in self._dumped.items() if id_ in catalog.by_id}
        self._swept[0] = catalog.next_id - 1 - len(catalog.by_id)

    async def _sweep_expired(self, cluster: str, definition: Definition) -> None:
        schedule = definition.schedule

        def sweep(window: int) -> None:
            folder = names.window_folder(cluster, definition, window)
            for name in self._store.names(folder):
                with contextlib.suppress(NotFound):  # What is not a period's is not ours.
                    if schedule.is_expired(schedule.named(window, names.period_in(name))):
                        self._store.remove(f"{folder}/{name}")

        for window in range(len(definition.windows)):
            await offload(partial(sweep, window))
        parent = names.dumps_folder(cluster, definition)
        await offload(partial(dumps.remove_expired, self._store, parent, definition))
        self._swept[definition.id] = definition.timeline.expired_us
