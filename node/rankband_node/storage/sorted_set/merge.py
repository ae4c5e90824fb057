"""Merging levels into one, a chunk at a time, so that memory does not grow with their size."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rankband.transport import Keys
from rankband_node.storage.sorted_set.level import Level
from rankband_node.storage.sorted_set.runs import Run, cancel, sort_together

Filter = Callable[[Keys], NDArray[np.bool_]]  # Says which keys to keep.


class MergeStopped(Exception):
    pass


class RunBuilder(Protocol):
    def add(self, keys: Keys) -> None: ...
    def finish(self, removed: bool) -> Run: ...


class MemoryRunBuilder:
    def __init__(self) -> None:
        self._chunks: list[Keys] = []

    def add(self, keys: Keys) -> None:
        self._chunks.append(keys)

    def finish(self, removed: bool) -> Run:
        return Run(np.concatenate(self._chunks), removed)


def merge(
    levels: Sequence[Level],
    chunk_keys: int,
    new_builder: Callable[[], RunBuilder] = MemoryRunBuilder,
    keep: Filter | None = None,
    stop: threading.Event | None = None,
) -> Level:
    """One level with the effect of all of these. NumPy releases the GIL for nearly all the work."""
    classes: dict[int, list[Run]] = {}
    for run in (run for level in levels for run in level.runs):
        classes.setdefault(run.width_class, []).append(run)
    merged = []
    replaced = all(run.replaced for runs in classes.values() for run in runs if run.removed)
    for runs in classes.values():
        if len(runs) == 1 and not keep:
            merged += runs
            continue
        width = max(run.keys.itemsize for run in runs)
        builders: dict[bool, RunBuilder] = {}
        for chunk in _chunks(runs, chunk_keys):
            if stop and stop.is_set():
                raise MergeStopped
            for removed, keys in zip((False, True), chunk, strict=True):
                kept = keys[keep(keys)] if keep and len(keys) else keys
                if len(kept):
                    if removed not in builders:
                        builders[removed] = new_builder()
                    builders[removed].add(kept.astype(f"S{width}", copy=False))
        merged += [builder.finish(removed) for removed, builder in builders.items()]
    for run in merged:
        run.replaced = replaced and run.removed
    return Level(merged)


def _chunks(runs: Sequence[Run], chunk_keys: int) -> Iterator[tuple[Keys, Keys]]:
    """The added and removed keys that are left, one range of keys after another."""
    fences = sort_together([run.keys[chunk_keys::chunk_keys] for run in runs])
    edges = [[0, *run.below(fences).tolist(), len(run.keys)] for run in runs]
    for index in range(len(fences) + 1):
        sides: tuple[list[Keys], list[Keys]] = ([], [])
        for run, edge in zip(runs, edges, strict=True):
            sides[run.removed].append(run.keys[edge[index] : edge[index + 1]])
        yield cancel(*map(sort_together, sides))
