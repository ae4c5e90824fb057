"""A node's regular look at its archive, so that status shows one that is wrong, lost or hung."""

import asyncio
import logging
from collections.abc import Collection, Iterator
from functools import partial
from typing import NoReturn

from rankband.model.definition import Definition
from rankband.model.periods import Span
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.reconciler import is_foreseen, trouble_of
from rankband_node.archives import names
from rankband_node.archives.manifest import has_manifest
from rankband_node.archives.store import ArchiveStore, ArchiveUnavailable, BoundedExecutor

log = logging.getLogger(__name__)

_EVERY_SECONDS = 10.0
_TROUBLED_SECONDS = 2.0
_ANSWER_SECONDS = 10.0


class Probe:
    def __init__(self, node_id: str, metadata: MetadataCache, store: ArchiveStore) -> None:
        self._own_folder = f".{node_id}"
        self._metadata = metadata
        self._store = store
        self._turns = BoundedExecutor(store, 1)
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
            except Exception as error:  # No look at the archive is worth the node.
                last, self.trouble = self.trouble, trouble_of("look at the archive", error)
                if self.trouble != last:
                    log.warning("%s", self.trouble, exc_info=not is_foreseen(error))
            await asyncio.sleep(_TROUBLED_SECONDS if self.trouble else _EVERY_SECONDS)

    async def _look(self) -> str:
        store = self._store
        if not self._has_written:
            await self._turns.take(partial(store.prepare, self._own_folder))
            self._has_written = True
        if not (folders := await _landmarks(self._metadata.state)):
            await self._turns.take(partial(store.names, self._own_folder))
        for folder in folders:
            is_there = await self._turns.take(partial(has_manifest, store, folder))
            if not is_there and folder in await _landmarks(self._metadata.state):  # Not expired.
                return f"the archive {store.location} lacks {folder}; is it the right --archive?"
        return ""


async def _landmarks(state: ClusterState) -> list[str]:
    """The oldest archived period and the newest. A wrong archive soon has the newest too."""
    await state.catalog.by_id.prepare(_landmarks_of)
    found = _ends([each for page in state.catalog.by_id.summaries(_landmarks_of) for each in page])
    cluster = state.cluster.id if state.cluster else ""
    return list(dict.fromkeys(names.period_folder(cluster, d, span) for span, d in found))


def _landmarks_of(definitions: Collection[Definition]) -> list[tuple[Span, Definition]]:
    return _ends([(span, each) for each in definitions for span in _first_and_last(each)])


def _ends(found: list[tuple[Span, Definition]]) -> list[tuple[Span, Definition]]:
    return [choose(found, key=lambda each: each[0].end_us) for choose in (min, max) if found]


def _first_and_last(definition: Definition) -> Iterator[Span]:
    timeline = definition.timeline
    if timeline.archived_us > timeline.expired_us:
        for after_us in (timeline.expired_us, timeline.archived_us - 1):
            span = next(definition.schedule.ending_after(after_us), None)
            if span and definition.schedule.is_archived(span):
                yield span
