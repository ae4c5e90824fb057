"""The audit stream. Nodes send their logs as they are, and the reader turns them into events."""

import asyncio
import json
import random
from bisect import bisect_left
from collections.abc import AsyncIterator, Iterator

from rankband.boards import scope_of
from rankband.calls.gather import settle
from rankband.calls.router import Router
from rankband.cut import Cut
from rankband.definition import Definition
from rankband.errors import Moved, Retry
from rankband.events import Event, EventBatch, event_of
from rankband.history import HistoryRow
from rankband.keys import TIME_BYTES, Marks
from rankband.periods import LEADERBOARD_BYTES
from rankband.text import SEPARATOR
from rankband.times import from_us
from rankband.wire import methods
from rankband.wire.packing import unpack_keys
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal.record_pb2 import Record

_IDLE_SECONDS = 0.1
_BATCH_EVENTS = 1_000  # A batch ends with the record that brings it to this many.


async def event_batches(
    router: Router, after: str | None, follow: bool, timeout: float
) -> AsyncIterator[EventBatch]:
    map = await router.retrying(timeout, router.map)
    start = Cut(map.cluster, (0,) * len(map.partitions))
    cut = start.including(None if after is None else Cut.parse(after))
    listed = await router.retrying(timeout, lambda: router.ask(methods.LIST, {}))
    decoder = _Decoder({each["id"]: Definition.from_json(each) for each in listed})
    ends: dict[int, int] = {}  # Where each log ended when it was first asked.
    wanted = list(range(len(cut.positions)))
    while wanted:
        logs = await router.retrying(timeout, lambda: _fetch(router, cut, wanted))  # noqa: B023
        events: list[Event] = []
        for log in logs:
            ends.setdefault(log.partition, log.newest)
            if log.start != cut.positions[log.partition]:
                events.append(_gap(log))
                cut = cut.with_positions({log.partition: log.start})
            for position, payload in zip(log.positions, log.records, strict=True):
                events += decoder.events(f"{log.partition}-{position}", Record.FromString(payload))
                cut = cut.with_positions({log.partition: position})
                if len(events) >= _BATCH_EVENTS:
                    yield EventBatch(events, cut.token)
                    events = []
                await asyncio.sleep(0)
        if events:
            yield EventBatch(events, cut.token)
        if not follow:
            wanted = [n for n in wanted if n not in ends or cut.positions[n] < ends[n]]
        elif not any(log.records for log in logs):
            await asyncio.sleep(_IDLE_SECONDS)


async def _fetch(router: Router, cut: Cut, wanted: list[int]) -> list[pb.Log]:
    """A partition that is down holds up no other. It fails the call once the rest are idle."""
    map, by_node = await router.map(), dict[str, list[int]]()
    for number in sorted(wanted, key=lambda _: random.random()):  # So that none is starved.
        by_node.setdefault(map.partitions[number].primary, []).append(number)
    calls = []
    for numbers in by_node.values():
        request = pb.LogsRequest(partitions=numbers, after=[cut.positions[n] for n in numbers])
        calls.append(router.call_primary(map, numbers[0], methods.LOGS, request))
    replies = await settle(calls)
    logs = [log for reply in replies if not isinstance(reply, Exception) for log in reply.logs]
    errors = [reply for reply in replies if isinstance(reply, Exception)]
    for error in errors:
        if not isinstance(error, Retry):
            raise error
    if len(logs) < len(wanted):
        if not any(log.records for log in logs):
            raise errors[0] if errors else Moved("a partition is not serving")
        await router.fresh_map()
    return logs


def _gap(log: pb.Log) -> Event:
    reason = f"the log of partition {log.partition} no longer holds the events before this one"
    return Event(id=f"{log.partition}-{log.start}-gap", kind="gap", reason=reason)


class _Decoder:
    def __init__(self, definitions: dict[int, Definition]) -> None:
        self._definitions = definitions

    def events(self, place: str, record: Record) -> list[Event]:
        tables: dict[tuple[str, bool], list[bytes]] = {}
        for edit in record.edits:
            for run in edit.runs:
                rows = tables.setdefault((edit.table, run.removed), [])
                rows += unpack_keys(run.keys).tolist()
        events = [*self._catalog(record), *self._history(tables), *self._entries(tables)]
        if record.erased:
            events = [Event(id="", kind="erase", **json.loads(record.erased))]
        for number, event in enumerate(events):
            event.id, event.time = f"{place}-{number}", event.time or from_us(record.time_us)
        return events

    def _catalog(self, record: Record) -> Iterator[Event]:
        for id_ in record.catalog.deleted:
            name = self._definitions[id_].name if id_ in self._definitions else None
            yield Event(id="", kind="delete", leaderboard=name, leaderboard_id=id_)
        for value in map(json.loads, record.catalog.defined):
            new = Definition.from_json(value)
            if new.revision >= self._definitions.get(new.id, new).revision:
                self._definitions[new.id] = new
            yield Event(
                id="", kind="define", leaderboard=new.name, leaderboard_id=new.id, definition=value
            )

    def _definition(self, key: bytes) -> Definition | None:
        return self._definitions.get(int.from_bytes(key[:LEADERBOARD_BYTES]))

    def _history(self, tables: dict[tuple[str, bool], list[bytes]]) -> Iterator[Event]:
        # A row that was only edited keeps the time at which it was received.
        edited = {row[-TIME_BYTES:] for row in tables.get(("history", True), ())}
        for row in sorted(tables.get(("history", False), ()), key=lambda row: row[-TIME_BYTES:]):
            if row[-TIME_BYTES:] not in edited and (definition := self._definition(row)):
                parsed = HistoryRow.parse(row, Marks(definition).mark_bytes)
                yield from filter(None, [event_of(definition, parsed, "")])

    def _entries(self, tables: dict[tuple[str, bool], list[bytes]]) -> Iterator[Event]:
        marks: dict[bytes, bytes] = {}
        for table, removed in (("entries", True), ("entries", False), ("patches", False)):
            for row in tables.get((table, removed), ()):
                if definition := self._definition(row.partition(SEPARATOR)[2]):
                    width = Marks(definition).mark_bytes
                    gone = removed or not any(row[-TIME_BYTES:-1])
                    marks[row[:-width]] = b"" if gone else row[-width:]
        extras = sorted(
            [*tables.get(("extras", False), ()), *tables.get(("patch-extras", False), ())]
        )
        for slot, mark in sorted(marks.items()):
            player, _, board = slot.partition(SEPARATOR)
            definition = self._definitions[int.from_bytes(board[:LEADERBOARD_BYTES])]
            span = definition.schedule.of(board)
            event = Event(
                id="",
                kind="entry",
                leaderboard=definition.name,
                leaderboard_id=definition.id,
                player=player.decode(),
                scope=scope_of(definition, board),
                periods={definition.windows[span.window]: span.id},
            )
            if mark:
                (event.score,), (event.subscores,), (event.at,) = Marks(definition).decode(mark)
                extra = b"".join(extras[(place := bisect_left(extras, slot)) : place + 1])
                event.data = extra[len(slot) : -1] if extra.startswith(slot) else b""
            yield event
