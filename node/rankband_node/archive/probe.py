"""A node's regular look at its archive, so that status shows one that is wrong, lost or hung."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from rankband.definition import Definition
from rankband.periods import Span
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.state import ClusterState
from rankband_node.archive import names
from rankband_node.archive.manifest import has_manifest
from rankband_node.archive.store import ArchiveStore, ArchiveUnavailable
from rankband_node.archive.turns import Turns

_EVERY_SECONDS = 10.0
_TROUBLED_SECONDS = 2.0
_ANSWER_SECONDS = 10.0


class Probe:
    def __init__(self, node_id: str, mirror: Mirror, store: ArchiveStore) -> None:
        self._own_folder = f".{node_id}"
        self._mirror = mirror
        self._store = store
        self._turns = Turns(store, 1)
        self._has_written = False
        self.trouble = ""

    async def run(self) -> NoReturn:
        while True:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    self.trouble = await self._look()
            except TimeoutError:
                self.trouble = f"the archive {self._store.location} does not answer"
            except ArchiveUnavailable as error:
                self.trouble = str(error)
            await asyncio.sleep(_TROUBLED_SECONDS if self.trouble else _EVERY_SECONDS)

    async def _look(self) -> str:
        store = self._store
        if not self._has_written:
            await self._turns.take(partial(store.prepare, self._own_folder))
            self._has_written = True
        if not (folders := _landmarks(self._mirror.state)):
            await self._turns.take(partial(store.names, self._own_folder))
        for folder in folders:
            is_there = await self._turns.take(partial(has_manifest, store, folder))
            if not is_there and folder in _landmarks(self._mirror.state):  # Or it has expired.
                return f"the archive {store.location} lacks {folder}; is it the right --archive?"
        return ""


def _landmarks(state: ClusterState) -> list[str]:
    """The oldest archived period and the newest. A wrong archive soon has the newest too."""
    found = [(span, d) for d in state.catalog.by_id.values() for span in _first_and_last(d)]
    if not (found and state.cluster):
        return []
    ends = (choose(found, key=lambda each: each[0].end_us) for choose in (min, max))
    return list(dict.fromkeys(names.period_folder(state.cluster.id, d, span) for span, d in ends))


def _first_and_last(definition: Definition) -> Iterator[Span]:
    timeline = definition.timeline
    if timeline.archived_us > timeline.expired_us:
        for after_us in (timeline.expired_us, timeline.archived_us - 1):
            span = next(definition.schedule.ending_after(after_us), None)
            if span and definition.schedule.is_archived(span):
                yield span
