"""The coordinator's work on the archive: final periods, dumps, and removing what has expired."""

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rankband.concurrency.batching import settle, unwrap
from rankband.errors import NotFound, quoted
from rankband.model.definition import Definition
from rankband.model.keys import Marks
from rankband.model.periods import Span
from rankband.model.times import SECOND_US, parse_duration
from rankband_coordinator.catalog import period_lifecycle
from rankband_coordinator.metadata.state import Catalog, ClusterState
from rankband_coordinator.reconciler import Failures, Job, Jobs, Share, Work
from rankband_node.archives import dumps, names
from rankband_node.archives.comparing import Moderated, Summary, check_found
from rankband_node.archives.fetching import fetch, fetch_small, sorted_contents
from rankband_node.archives.manifest import (
    has_manifest,
    read_manifest,
    revision_in_force,
    write_manifest,
)
from rankband_node.archives.reviser import Reviser
from rankband_node.archives.store import ArchiveStore, BoundedExecutor
from rankband_node.archives.writer import Contents, Writer
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.rows import Table
from rankband_node.storage.run_store import RunStore
from rankband_node.storage.sorted_set import View
from rankband_protos.internal.methods import OPEN_ARCHIVE
from rankband_protos.internal.peer_pb2 import OpenArchiveRequest

_ENDS_AT_ONCE = 32  # After an outage, so many are archived for each write to the map.
_PERIODS_AT_ONCE = 256  # In one fetch, beyond which no other leaderboard's are added.
_NAMED_IN_JOURNAL = 3


class _Due(NamedTuple):
    """The periods of one leaderboard that come into force together."""

    definition: Definition
    folders: dict[Span, str]


class _Chores(NamedTuple):
    """Of the definitions of one page."""

    expiring: list[Definition]
    dumping: list[tuple[Definition, int]]  # Each with its `dump_every` in microseconds.


def _chores(definitions: Collection[Definition]) -> _Chores:
    return _Chores(
        [each for each in definitions if each.timeline.expired_us or each.removed.windows],
        [(each, _every_us(each)) for each in definitions if each.dump_every],
    )


def _expiry_of(definition: Definition) -> int:
    """A number that grows whenever some of its archives become due for removal."""
    return definition.timeline.expired_us + len(definition.removed.windows)


def _every_us(definition: Definition) -> int:
    return parse_duration(definition.dump_every, "dump_every") * SECOND_US


class Archivist:
    def __init__(self, host: Host, store: ArchiveStore, scratch: Path) -> None:
        self._host = host
        self._store = store
        self._scratch = scratch
        self._reviser = Reviser(host, store, scratch)
        self._turn = asyncio.Lock()
        self._looks = BoundedExecutor(store, 1)
        self._checked: dict[str, Summary] = {}  # Folders that are right, and not yet in force.
        self._swept: dict[int, int] = {}  # Each leaderboard's `_expiry_of`; under 0, the deleted.
        self._dumped: dict[int, int] = {}

    async def erase(self, players: Sequence[bytes]) -> None:
        async with self._turn:
            state = await self._host.metadata.mapped()
            cluster = state.map.cluster if state.map else ""
            await self._sweep_deleted(cluster, state.catalog)
            for definition in state.catalog.by_id.values():
                if not definition.teams:
                    await self._reviser.erase(cluster, definition, players)
            await offload(partial(self._store.remove_old_versions, cluster))

    def jobs(self, state: ClusterState) -> Jobs:
        return self._look(state)

    async def _look(self, state: ClusterState) -> list[Job]:
        await period_lifecycle.look_ahead(state.catalog)
        await state.catalog.by_id.prepare(_chores)
        return list(self._due(state.map.cluster, state.catalog)) if state.map else []

    def _due(self, cluster: str, catalog: Catalog) -> Iterator[Job]:
        def alone(what: str, run: Work) -> Job:
            return Job(what, partial(self._in_turn, run))

        if self._swept.get(0, 0) != catalog.next_id - 1 - len(catalog.by_id):
            yield alone("remove old archives", partial(self._sweep_deleted, cluster, catalog))
        archive, dump, now_us = self._archive_all, self._dump_all, self._host.clock()
        for definition in period_lifecycle.archiving(catalog):
            name, schedule = quoted(definition.name), definition.schedule
            if not definition.timeline.amending or period_lifecycle.has_unarchived(definition):
                yield Job(f"archive {name}", Share(archive, definition.id))
            for period in map(bytes.fromhex, dict(definition.timeline.amending)):
                if schedule.is_gone(period):
                    span = schedule.of(period)
                    what = (
                        f"amend {definition.schedule.names[span.window]} period {span.id} of {name}"
                    )
                    yield alone(what, partial(self._amend, cluster, definition, span))
        for chores in catalog.by_id.summaries(_chores):
            for definition in chores.expiring:
                if self._swept.get(definition.id) != _expiry_of(definition):
                    sweep = partial(self._sweep_expired, cluster, definition)
                    yield alone(f"expire {quoted(definition.name)}", sweep)
            for definition, every_us in chores.dumping:
                if self._dumped.get(definition.id) != now_us - now_us % every_us:
                    yield Job(f"dump {quoted(definition.name)}", Share(dump, definition.id))

    async def _in_turn(self, run: Work) -> None:
        async with self._turn:
            await run()

    def _newest(self, ids: Sequence[int]) -> tuple[str, list[Definition]]:
        """The cluster's id, and the leaderboards as they are now. A job may have waited long."""
        state = self._host.metadata.state
        found = filter(None, map(state.catalog.by_id.get, ids))
        return state.cluster.id if state.cluster else "", list(found)

    async def _archive_all(self, ids: Sequence[int], failures: Failures) -> None:
        async with self._turn:
            cluster, definitions = self._newest(ids)
            batch: list[_Due] = []
            for definition in definitions:
                with failures.of(definition.id):
                    if folders := _unarchived(cluster, definition):
                        batch.append(_Due(definition, folders))
                if sum(len(due.folders) for due in batch) >= _PERIODS_AT_ONCE:
                    await self._archive(batch, failures)
                    batch = []
            await self._archive(batch, failures)

    async def _archive(self, batch: Sequence[_Due], failures: Failures) -> None:
        """Small periods come first, so that none waits for a large one."""
        new: list[_Due] = []
        for definition, folders in batch:
            with failures.of(definition.id):
                absent = await self._looks.take(partial(self._absent, folders))
                new += [_Due(definition, absent)] if absent else []
        small = await self._fetch_small(new, failures)
        large = {d.id for d, folders in new if any(s.prefix not in small for s in folders)}
        together = [due for due in batch if due.definition.id not in large]
        for group in (together, *([due] for due in batch if due.definition.id in large)):
            for definition, folders in group:
                if definition.id not in failures:
                    with failures.of(definition.id):
                        for span, folder in folders.items():
                            await self._write_or_check(definition, span, folder, small)
            await self._bring_into_force([d for d in group if d.definition.id not in failures])

    def _absent(self, folders: dict[Span, str]) -> dict[Span, str]:
        return {s: folder for s, folder in folders.items() if not has_manifest(self._store, folder)}

    async def _fetch_small(
        self, batch: Sequence[_Due], failures: Failures
    ) -> dict[bytes, Contents]:
        """Fetches nothing until the archive has taken a write."""
        for place, (definition, folders) in enumerate(batch):
            with failures.of(definition.id):
                await self._try_writing(next(iter(folders.values())))
            if definition.id not in failures:
                wanted = [(due.definition, span) for due in batch[place:] for span in due.folders]
                return await fetch_small(self._host, wanted)
        return {}

    async def _bring_into_force(self, written: Sequence[_Due]) -> None:
        if not written:
            return
        host, done = self._host, [(due.definition, list(due.folders)) for due in written]
        # An archive in a folder that only this node sees would be lost with this node.
        request = OpenArchiveRequest(leaderboard=done[-1][0].id, period=done[-1][1][-1].prefix)
        nodes = host.metadata.state.staying
        unwrap(await settle([host.peers.call(node, OPEN_ARCHIVE, request) for node in nodes]))
        while period_lifecycle.archived(host.metadata.state, done):
            await host.commit_as_leader(lambda state: period_lifecycle.archived(state, done))
        for folder in (folder for due in written for folder in due.folders.values()):
            del self._checked[folder]
        lines = [f"archived {quoted(d.name)} up to period {spans[-1].id}" for d, spans in done]
        if len(lines) > _NAMED_IN_JOURNAL:
            lines = [f"{lines[0]}, and the periods of {len(lines) - 1} other leaderboards"]
        await host.note(*lines)

    async def _write_or_check(
        self, definition: Definition, span: Span, folder: str, small: dict[bytes, Contents]
    ) -> None:
        """A folder that is whole is never overwritten, as it may be another's only copy."""

        def manifest_in_force() -> dict[str, Any]:
            revision = revision_in_force(self._store, folder, definition.timeline.rewrites)
            return read_manifest(self._store, folder, revision)

        if is_new := not await self._looks.take(partial(has_manifest, self._store, folder)):
            await self._write(definition, {span: folder}, small, final=True)
        manifest = await self._looks.take(manifest_in_force)
        if not is_new and self._checked.get(folder) != Summary.from_manifest(manifest):
            await self._check(definition, span, folder, manifest)
        self._checked[folder] = Summary.from_manifest(manifest)

    async def _check(
        self, definition: Definition, span: Span, folder: str, manifest: dict[str, Any]
    ) -> None:
        host, stop, patches = self._host, threading.Event(), View([])

        async def fill(run_store: RunStore) -> Sequence[int]:
            nonlocal patches
            await fetch(host, run_store, definition, [span])
            cut = await fetch(host, run_store, definition, [span], patches=True)
            patches = run_store.sets[Table.PATCHES].view()
            return cut

        async with sorted_contents(host, self._scratch, fill) as contents:
            erased = host.metadata.state.erased_in(definition)
            ledger = contents.entries, Moderated(patches, erased, Marks(definition).mark_bytes)
            await offload(partial(check_found, self._store, folder, manifest, *ledger, stop), stop)

    async def _amend(self, cluster: str, definition: Definition, span: Span) -> None:
        if definition.schedule.is_archived(span):
            await self._try_writing(names.period_folder(cluster, definition, span))
        await self._reviser.amend(cluster, definition, span.prefix.hex())

    async def _try_writing(self, folder: str) -> None:
        await self._looks.take(partial(self._store.try_writing, folder))

    async def _write(
        self,
        definition: Definition,
        folders: dict[Span, str],
        small: dict[bytes, Contents],
        *,
        final: bool,
    ) -> Sequence[int]:
        """All from one cut, which it returns."""
        stop, settings = threading.Event(), self._host.storage.settings

        async def write(span: Span, fetched: Contents) -> None:
            contents = replace(fetched, cut=definition.timeline.final_cut) if final else fetched
            writer = Writer(self._store, settings, definition, contents, stop)
            await offload(partial(writer.write, folders[span], span, with_index=final), stop)

        if all(span.prefix in small for span in folders):
            for span in folders:
                await write(span, fetched := small[span.prefix])
            return fetched.cut
        await self._try_writing(next(iter(folders.values())))
        fill = partial(fetch, self._host, definition=definition, spans=list(folders))
        async with sorted_contents(self._host, self._scratch, fill) as fetched:
            for span in folders:
                await write(span, fetched)
        return fetched.cut

    async def _dump_all(self, ids: Sequence[int], failures: Failures) -> None:
        async with self._turn:
            store, now_us = self._store, self._host.clock()
            cluster, definitions = self._newest(ids)
            dumping = [definition for definition in definitions if definition.dump_every]
            batch: list[_Due] = []
            for definition in dumping:
                with failures.of(definition.id):
                    dump = _dump_folder(cluster, definition, now_us)
                    folders = _live(dump, definition, now_us)
                    if folders and not await self._looks.take(partial(has_manifest, store, dump)):
                        await offload(partial(store.remove, dump))
                        batch.append(_Due(definition, folders))
            small = await self._fetch_small(batch, failures)
            for definition, folders in (due for due in batch if due.definition.id not in failures):
                with failures.of(definition.id):
                    cut = await self._write(definition, folders, small, final=False)
                    dump = _dump_folder(cluster, definition, now_us)
                    await offload(partial(write_manifest, store, dump, {"cut": cut}))
            for definition in (each for each in dumping if each.id not in failures):
                with failures.of(definition.id):
                    parent = names.dumps_folder(cluster, definition)
                    await offload(partial(dumps.remove_oldest, store, parent))
                    self._dumped[definition.id] = now_us - now_us % _every_us(definition)

    async def _sweep_deleted(self, cluster: str, catalog: Catalog) -> None:
        def doomed() -> list[str]:
            found = ((name, names.leaderboard_in(name)) for name in self._store.names(cluster))
            return [n for n, id_ in found if id_ and id_ < catalog.next_id and id_ not in live]

        live = set(catalog.by_id)
        for name in await self._looks.take(doomed):
            await offload(partial(self._store.remove, f"{cluster}/{name}"))
        self._swept = {id_: at for id_, at in self._swept.items() if id_ in live}
        self._dumped = {id_: at for id_, at in self._dumped.items() if id_ in live}
        self._swept[0] = catalog.next_id - 1 - len(catalog.by_id)

    async def _sweep_expired(self, cluster: str, definition: Definition) -> None:
        schedule = definition.schedule

        def sweep(window: int) -> None:
            folder = names.window_folder(cluster, definition, window)
            for name in self._store.names(folder):
                with contextlib.suppress(NotFound):  # What is not a period's is not ours.
                    if schedule.is_expired(schedule.named(window, names.period_in(name))):
                        self._store.remove(f"{folder}/{name}")

        for window in range(len(schedule.names)):
            await offload(partial(sweep, window))
        parent = names.dumps_folder(cluster, definition)
        await offload(partial(dumps.remove_expired, self._store, parent, definition))
        self._swept[definition.id] = _expiry_of(definition)


def _unarchived(cluster: str, definition: Definition) -> dict[Span, str]:
    by_end = itertools.groupby(period_lifecycle.unarchived(definition), lambda span: span.end_us)
    spans = (span for _, alike in itertools.islice(by_end, _ENDS_AT_ONCE) for span in alike)
    return {span: names.period_folder(cluster, definition, span) for span in spans}


def _dump_folder(cluster: str, definition: Definition, now_us: int) -> str:
    name = names.dump_name(now_us - now_us % _every_us(definition))
    return f"{names.dumps_folder(cluster, definition)}/{name}"


def _live(dump: str, definition: Definition, now_us: int) -> dict[Span, str]:
    """The periods that a dump has, each with its folder."""
    schedule, now_us = definition.schedule, max(now_us, definition.timeline.as_of_us)
    spans = (schedule.at(window, now_us) for window in definition.schedule.places)
    return {
        span: f"{dump}/{names.window_name(definition, span.window)}"
        for span in spans
        if span.start_us <= now_us and not schedule.is_final(span)
    }
