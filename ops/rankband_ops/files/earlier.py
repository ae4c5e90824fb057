"""Asks the cluster what earlier imports mean for this one, and tells it how this one ended."""

import re
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from rankband import aio, limits
from rankband.calls.gather import settle, unwrap
from rankband.calls.operating import ask
from rankband.calls.router import Router
from rankband.definition import Definition
from rankband.events import Event
from rankband.scores import to_steps
from rankband.times import to_us
from rankband.wire import methods
from rankband.wire.submits import decode_windows
from rankband_coordinator.import_records import Fingerprint
from rankband_coordinator.imports import End, Plan, Start, Trace
from rankband_ops.files.fingerprints import SampleRow, minute_of
from rankband_ops.files.timing import time_after_all_submits

_TIMEOUT_SECONDS = 30.0
_MADE_BY_IMPORT = re.compile(r"([A-Za-z0-9_-]{12}):[0-9]+|(redis:[A-Za-z0-9_-]{12})")


class Memory:
    """The cluster's memory of one leaderboard's imports, for one run."""

    def __init__(self, client: aio.Client, definition: Definition) -> None:
        self._router: Router = client._router
        self._leaderboard = client.leaderboard(definition.name)
        self._definition = definition

    async def start(
        self, source: Fingerprint, sample: Sequence[SampleRow], windows: int, *, again: bool
    ) -> Plan:
        router, name = self._router, self._definition.name
        traces = [] if again else await self._traces(source, sample, windows)
        now_us = await time_after_all_submits(router, name, _TIMEOUT_SECONDS)
        run = Start(source, windows, again, secrets.token_urlsafe(9), now_us, traces)
        return Plan(
            **await ask(router, _TIMEOUT_SECONDS, methods.IMPORTS, name=name, start=asdict(run))
        )

    async def end(self, run: End) -> None:
        name = self._definition.name
        await ask(self._router, _TIMEOUT_SECONDS, methods.IMPORTS, name=name, end=asdict(run))

    async def _traces(
        self, source: Fingerprint, sample: Sequence[SampleRow], windows: int
    ) -> list[Trace]:
        """The imports under which history has two thirds of the sample, and the file's own."""
        players = list({row.player for row in sample})
        read = partial(self._leaderboard.history, size=limits.LISTED, timeout=_TIMEOUT_SECONDS)
        histories = dict(zip(players, unwrap(await settle(list(map(read, players)))), strict=True))
        wanted = set(decode_windows(self._definition, windows))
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
