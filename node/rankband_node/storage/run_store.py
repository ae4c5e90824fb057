"""Sorted sets that live in one folder: their merges, their run files and their snapshot."""

import asyncio
import contextlib
import itertools
import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypedDict

from rankband.concurrency.waiting import Signal
from rankband_node.concurrency.threads import offload
from rankband_node.settings import Settings
from rankband_node.storage import run_file
from rankband_node.storage.disk import Damaged, Disk, Reserve, ensure_folder
from rankband_node.storage.documents import read_document, write_document
from rankband_node.storage.log_writer import LogWriter
from rankband_node.storage.run_file import RunFileBuilder, open_run
from rankband_node.storage.sorted_set import Level, SortedSet
from rankband_node.storage.sorted_set.merge import Filter, merge

log = logging.getLogger(__name__)

SNAPSHOT = "snapshot"
_RETRY_SECONDS = 1.0
_IDLE_SECONDS = 1.0  # Without a new level.
_RUN_NAME = re.compile(rf"[\w-]{{1,100}}{re.escape(run_file.SUFFIX)}", re.ASCII)


class _SavedRun(TypedDict):
    file: str
    removed: bool


class _Snapshot(TypedDict):
    state: Any
    sets: dict[str, list[list[_SavedRun]]]  # The levels of each.
    next_file: int


@dataclass(frozen=True)
class Storage:
    """What all the run stores of a node share."""

    disk: Disk
    settings: Settings
    reserve: Reserve | None = None
    log_writer: LogWriter = field(init=False)
    long_jobs: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    # More threads than these would take the processor from the event loop.
    short_merges: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    # Reading or writing a large catalog keeps the interpreter's lock, and several threads that
    # hand it to each other starve the event loop.
    opening: threading.Lock = field(default_factory=threading.Lock)
    saving_catalog: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        object.__setattr__(self, "log_writer", LogWriter(self.disk))


class RunStore:
    def __init__(self, storage: Storage, folder: Path, names: Iterable[str]) -> None:
        """Maps the runs of the last snapshot, and removes all others. Blocks."""
        self._storage = storage
        self._disk = storage.disk
        self._settings = settings = storage.settings
        self._folder = folder
        ensure_folder(self._disk, folder)
        snapshot = read_document(self._disk, folder / SNAPSHOT, SNAPSHOT, _Snapshot) or {"sets": {}}
        self.saved_state: Any = snapshot.get("state")  # The owner's part of the snapshot.
        self.sets = {
            name: SortedSet(
                settings.head_keys,
                settings.level_growth,
                map(self._open_level, snapshot["sets"].get(name, ())),
            )
            for name in names
        }
        self._files = self._live_files()  # Every finished file in the folder.
        self._saved_files = set(self._files)  # The files that a snapshot may name.
        self._synced_files: set[str] = set()  # The files of the last snapshot written.
        self._saving: list[Level] = []
        self._numbers = itertools.count(snapshot.get("next_file", 1))
        self._snapshot_turn = asyncio.Lock()
        self._changed = Signal()
        self._due = True
        self.trouble = ""
        self.is_behind = self._has_too_many_levels()  # If so, writes wait for merges.
        # The snapshot that was read may not be durable yet, and the one before needs its files.
        self._disk.sync(folder)
        found = {name for name in self._disk.names(folder) if name.endswith(run_file.SUFFIX)}
        self._remove(found - self._files)

    def _open_level(self, runs: list[_SavedRun]) -> Level:
        if not all(_RUN_NAME.fullmatch(run["file"]) for run in runs):
            raise Damaged(f"{self._folder / SNAPSHOT} is damaged: it names a file that is no run")
        return Level(
            open_run(self._disk, self._folder / run["file"], run["removed"]) for run in runs
        )

    def apply(self, name: str, change: Level) -> None:
        levels = len(self.sets[name].levels)
        self.sets[name].apply(change)
        if len(self.sets[name].levels) > levels:
            self._look_for_merges()

    def _look_for_merges(self) -> None:
        self._due, self.is_behind = True, self._has_too_many_levels()
        self._changed.notify()

    def _has_too_many_levels(self) -> bool:
        return any(len(each.levels) > self._settings.most_levels for each in self.sets.values())

    async def has_room(self) -> bool:
        """Waits while merges are behind. False if they are failing."""
        if self.is_behind:
            await self._changed.until(lambda: not self.is_behind or self.trouble)
        return not self.is_behind

    async def troubled(self) -> None:
        await self._changed.until(lambda: self.trouble)

    async def keep_merging(self) -> NoReturn:
        patience: float | None = None
        async with asyncio.TaskGroup() as merges:
            while True:
                idle = not await self._changed.until(lambda: self._due, patience)
                self._due, patience = False, None if idle else _IDLE_SECONDS
                for name, sorted_set in self.sets.items():
                    while levels := sorted_set.begin_merge(idle=idle):
                        merges.create_task(self._merge(name, levels))

    async def purge(self, name: str, keep: Filter) -> None:
        """Rewrites a set without some keys, which must never be added or removed again."""
        while True:
            levels = self.sets[name].begin_full_merge()
            if levels is None:
                await self._changed.until(lambda: not self.sets[name].is_merging)
            elif await self._merge(name, levels, keep):
                return

    async def _merge(self, name: str, levels: Sequence[Level], keep: Filter | None = None) -> bool:
        stop, chunk_keys = threading.Event(), self._settings.chunk_keys
        merged = None

        def to_files() -> Level:
            with self._new_files(name) as new_builder:
                return merge(levels, chunk_keys, new_builder, keep, stop)

        try:
            if sum(level.nbytes for level in levels) < self._settings.run_file_bytes:
                async with self._storage.short_merges:
                    merged = await offload(lambda: merge(levels, chunk_keys, keep=keep))
            else:
                async with self._storage.long_jobs:
                    merged = await offload(to_files, stop)
                self.trouble = ""
        except OSError as error:
            self._note(error)
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            self.sets[name].end_merge(levels, merged)
            self._look_for_merges()
        self._files |= _files_of([merged] if merged else [])
        await self._remove_unused()
        return merged is not None

    @contextlib.contextmanager
    def _new_files(self, name: str) -> Iterator[Callable[[], RunFileBuilder]]:
        """Gives a way to start run files, and removes them all if the block fails."""
        builders: list[RunFileBuilder] = []

        def new_builder() -> RunFileBuilder:
            path = self._folder / f"{name}-{next(self._numbers):08d}{run_file.SUFFIX}"
            builders.append(RunFileBuilder(self._disk, path))
            return builders[-1]

        try:
            yield new_builder
        except BaseException:
            for builder in builders:
                builder.discard()
            raise

    async def snapshot(
        self, state: Callable[[], object], first: Callable[[], None] | None = None
    ) -> bool:
        """Makes the sets durable as they are now, with the owner's `state` of the same moment.

        Runs `first`, then writes the runs that have no file yet. False if the disk refused.
        """
        async with self._snapshot_turn:
            for sorted_set in self.sets.values():
                sorted_set.freeze()
            self._look_for_merges()
            levels = {name: list(sorted_set.levels) for name, sorted_set in self.sets.items()}
            saved_state = state()
            self._saving = list(itertools.chain(*levels.values()))
            try:
                if first:
                    await offload(first)
                await offload(lambda: self._save(levels, saved_state))
            except OSError as error:
                self._note(error)
                return False
            else:
                self._saved_files.clear()
                self._synced_files = _files_of(self._saving)
                self.saved_state, self.trouble = saved_state, ""
            finally:
                # After a failure the disk may hold either snapshot, so the files of both stay.
                self._saved_files |= _files_of(self._saving)
                self._files |= self._saved_files
                self._saving = []
            await self._remove_unused()
            return True

    def _save(self, levels: Mapping[str, list[Level]], state: object) -> None:
        for name, run in ((n, run) for n in levels for level in levels[n] for run in level.runs):
            if not run.file:
                with self._new_files(name) as new_builder:
                    builder = new_builder()
                    builder.add(run.keys)
                    run.file = builder.finish(run.removed).file
            if run.file not in self._synced_files:
                self._disk.sync(self._folder / run.file)
        self._disk.sync(self._folder)
        sets = {
            name: [
                [{"file": r.file, "removed": r.removed} for r in level.runs]
                for level in levels[name]
            ]
            for name in levels
        }
        snapshot = {"state": state, "sets": sets, "next_file": next(self._numbers)}
        write_document(self._disk, self._folder / SNAPSHOT, SNAPSHOT, snapshot)

    def _live_files(self) -> set[str]:
        return _files_of(level for sorted_set in self.sets.values() for level in sorted_set.levels)

    async def _remove_unused(self) -> None:
        if unused := self._files - self._saved_files - self._live_files() - _files_of(self._saving):
            self._files -= unused
            await offload(lambda: self._remove(unused))

    def _remove(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            self._disk.remove(self._folder / name)

    def _note(self, error: OSError) -> None:
        trouble = f"cannot write to {self._folder}: {error.strerror}"
        if trouble != self.trouble:
            log.error("%s", trouble)
        self.trouble = trouble
        self._changed.notify()


def _files_of(levels: Iterable[Level]) -> set[str]:
    return {run.file for level in levels for run in level.runs if run.file}
