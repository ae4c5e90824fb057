"""Asks the cluster what earlier imports mean for this one, and tells it how this one ended."""

import re
import secrets
from collections import Counter
from collections.abc import Sequence
from functools import partial

from rankband import aio, limits
from rankband.aio.client import session_of
from rankband.concurrency.batching import settle, unwrap
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband.model.scores import to_steps
from rankband.model.times import to_us
from rankband.transport import Router, from_message, to_message
from rankband_coordinator.catalog.imports import End, Plan, Start, Trace, window_names
from rankband_coordinator.metadata.import_records import Fingerprint
from rankband_ops.transfer.fingerprints import SampleRow, minute_of
from rankband_ops.transfer.timing import time_after_all_submits
from rankband_protos.internal import imports_pb2 as pb
from rankband_protos.internal import methods

_TIMEOUT_SECONDS = 30.0
_MADE_BY_IMPORT = re.compile(r"([A-Za-z0-9_-]{12}):[0-9]+|(redis:[A-Za-z0-9_-]{12})")


class Memory:
    """The cluster's memory of one leaderboard's imports, for one run."""

    def __init__(self, client: aio.Client, definition: Definition) -> None:
        self._router: Router = session_of(client).router
        self._leaderboard = client.leaderboard(definition.name)
        self._definition = definition

    async def start(
        self, source: Fingerprint, sample: Sequence[SampleRow], windows: int, *, again: bool
    ) -> Plan:
        router, name = self._router, self._definition.name
        traces = [] if again else await self._traces(source, sample, windows)
        now_us = await time_after_all_submits(router, name, _TIMEOUT_SECONDS)
        run = Start(source, windows, again, secrets.token_urlsafe(9), now_us, traces)
        request = pb.StartImportRequest(leaderboard=name, start=to_message(pb.Start, run))
        return from_message(
            Plan, await router.perform(methods.START_IMPORT, request, _TIMEOUT_SECONDS)
        )

    async def end(self, run: End) -> None:
        request = pb.EndImportRequest(
            leaderboard=self._definition.name, end=to_message(pb.End, run)
        )
        await self._router.perform(methods.END_IMPORT, request, _TIMEOUT_SECONDS)

    async def _traces(
        self, source: Fingerprint, sample: Sequence[SampleRow], windows: int
    ) -> list[Trace]:
        """The imports under which history has two thirds of the sample, and the file's own."""
        players = list({row.player for row in sample})
        read = partial(self._leaderboard.history, size=limits.LISTED, timeout=_TIMEOUT_SECONDS)
        histories = dict(zip(players, unwrap(await settle(list(map(read, players)))), strict=True))
        wanted = set(window_names(self._definition, windows))
        rows, since = Counter[str](), dict[str, int]()
        for row in sample:
            found = set()
            for event in histories[row.player]:
                if event.time and (made := _MADE_BY_IMPORT.fullmatch(event.match_id or "")):
                    id_, time_us = made[1] or made[2], to_us(event.time)
                    since[id_] = min(since.get(id_, time_us), time_us)
                    if self._is_row(event, row) and wanted.intersection(event.periods or ()):
                        found.add(id_)
            rows.update(found)
        return [
            Trace(id_, since_us)
            for id_, since_us in since.items()
            if 3 * rows[id_] >= 2 * len(sample) or (id_ == source.file and not source.has_ids)
        ]

    def _is_row(self, event: Event, row: SampleRow) -> bool:
        return (
            event.status == "applied"
            and to_steps(event.score, self._definition.decimals) == row.steps
            and row.minute in (None, event.at and minute_of(event.at))
        )
