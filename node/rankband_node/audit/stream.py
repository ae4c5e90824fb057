"""The audit stream. Its reader fetches the partitions' logs, and turns them into events."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from rankband.errors import Busy
from rankband.model.cut import Cut
from rankband.model.events import Event, EventBatch
from rankband.transport import Router
from rankband_node.audit.decoding import Decoder, precedes_all_events
from rankband_node.audit.logs import IDLE_SECONDS, fetch_logs
from rankband_protos.internal import audit_pb2 as pb
from rankband_protos.internal.record_pb2 import Record

_BATCH_EVENTS = 1_000  # A batch ends with the record that brings it to this many.


async def event_batches(
    router: Router, after: str | None, follow: bool, timeout: float
) -> AsyncIterator[EventBatch | None]:
    """A batch may be empty: records without events move the cursor too, ahead of the kept log.

    None stands for a look that found nothing new.
    """
    given = None if after is None else Cut.parse(after)
    map = await router.retrying(timeout, router.map)
    told = cut = given or Cut(map.cluster, (0,) * len(map.partitions))
    reader = _Reader(router, cut, timeout)
    await router.retrying(timeout, reader.list_definitions)
    ends: dict[int, int] = {}  # Where each log ended when it was first asked.
    wanted = list(range(len(cut.positions)))
    while wanted:
        logs = await reader.fetch({number: cut.positions[number] for number in wanted})
        events: list[Event] = []
        for log in logs:
            ends.setdefault(log.partition, log.newest)
            async for position, more in reader.read(log, cut.positions[log.partition]):
                events += more
                cut = cut.with_position(log.partition, position)
                if len(events) >= _BATCH_EVENTS:
                    yield EventBatch(events, cut.token)
                    events, told = [], cut
        if cut != told:
            yield EventBatch(events, cut.token)
            told = cut
        if not follow:
            wanted = [n for n in wanted if n not in ends or cut.positions[n] < ends[n]]
        if wanted and not any(log.records for log in logs):
            await asyncio.sleep(IDLE_SECONDS)
            yield None


class _Reader:
    def __init__(self, router: Router, start: Cut, timeout: float) -> None:
        self._router = router
        self._start = start
        self._timeout = timeout
        self._decoder = Decoder()

    async def list_definitions(self) -> None:
        self._decoder.listed(await self._router.definitions())

    async def read(self, log: pb.Log, after: int) -> AsyncIterator[tuple[int, list[Event]]]:
        """Each record's position and events. It stops early if the log moves on meanwhile."""
        if log.start != after:
            if not log.records and log.start < log.newest:
                return  # The reply had no room for the record that tells whether events are lost.
            if not (log.records and precedes_all_events(Record.FromString(log.records[0]))):
                self._decoder.skipped(log.partition)
                await self._router.retrying(self._timeout, self.list_definitions)
                yield log.start, [_gap(log)]
        for position, payload in zip(log.positions, log.records, strict=True):
            record = Record.FromString(payload)
            while (events := self._decoder.events(log.partition, position, record)) is None:
                if not await self._look_ahead(log.partition, position, record):
                    return
            yield position, events
            await asyncio.sleep(0)

    async def _look_ahead(self, partition: int, position: int, record: Record) -> bool:
        """Finds the definitions of deleted leaderboards, in the records that delete them."""
        decoder = self._decoder

        async def attempt() -> pb.Log | None:
            (log,) = await fetch_logs(self._router, self._start, {partition: position})
            if log.records or log.start != position:
                return log
            await self.list_definitions()
            if decoder.events(partition, position, record) is None:
                raise Busy(f"partition {partition} has not logged a deletion yet")
            return None

        while log := await self._router.retrying(self._timeout, attempt):
            if log.start != position:
                return False
            for payload in log.records:
                decoder.learn(partition, Record.FromString(payload))
            if decoder.events(partition, position, record) is not None:
                break
            position = log.positions[-1]
        return True

    async def fetch(self, after: Mapping[int, int]) -> list[pb.Log]:
        router = self._router
        return await router.retrying(self._timeout, lambda: fetch_logs(router, self._start, after))


def _gap(log: pb.Log) -> Event:
    reason = f"partition {log.partition} no longer keeps some events that were not read"
    return Event(id=f"{log.partition}-{log.start}-gap", kind="gap", reason=reason)
