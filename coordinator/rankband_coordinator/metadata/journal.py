"""The log of what the coordinator and operators did, and why: the latest lines, under one key."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace

from rankband.errors import Unavailable
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction

log = logging.getLogger(__name__)

_KEPT_LINES = 200


async def note(metadata: MetadataCache, time_us: int, lines: Sequence[str]) -> None:
    """Comes after the change itself, which does not wait for the log or fail with it."""

    def append(state: ClusterState) -> Transaction:
        kept = [*state.journal.lines, *((time_us, line) for line in lines)][-_KEPT_LINES:]
        put = {records.JOURNAL: records.encode(replace(state.journal, lines=kept))}
        return Transaction(state.revisions(records.JOURNAL), put)

    for line in lines:
        log.info("%s", line)
    if lines:
        with contextlib.suppress(Unavailable):
            await metadata.change(records.JOURNAL, append)
