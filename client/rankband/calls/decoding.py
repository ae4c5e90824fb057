"""Turning the records of a log into events. A record gives the same ones whenever it is read."""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rankband.boards import scope_of
from rankband.definition import Definition
from rankband.events import Event, event_of, marks_of, period_of, set_mark
from rankband.history import HistoryRow
from rankband.keys import TIME_BYTES
from rankband.periods import LEADERBOARD_BYTES, period_prefix
from rankband.text import SEPARATOR
from rankband.times import from_us
from rankband.wire.packing import unpack_keys
from rankband_protos.internal.record_pb2 import Record

_Tables = defaultdict[tuple[str, bool], list[bytes]]  # By name, and whether the rows are removed.


class _Undefined(Exception):
    pass


class Decoder:
    """Windows and scopes only grow, so any definition that is no older than a record decodes it."""

    def __init__(self) -> None:
        self._newest: dict[int, Definition] = {}
        # Those that are surely new enough: for all partitions, and for each.
        self._listed: set[int] = set()
        self._logged: defaultdict[int, set[int]] = defaultdict(set)
        self._restored: set[int] = set()  # One gap stands for all a partition's restored rows.

    def listed(self, definitions: Sequence[Definition]) -> None:
        self._listed = {self._keep(definition) for definition in definitions}

    def learn(self, partition: int, record: Record) -> None:
        for text in record.catalog.defined:
            self._logged[partition].add(self._keep(Definition.from_json(json.loads(text))))

    def skipped(self, partition: int) -> None:
        """The records in a gap may have changed any definition."""
        self._logged[partition].clear()

    def _keep(self, new: Definition) -> int:
        if new.id not in self._newest or new.revision > self._newest[new.id].revision:
            self._newest[new.id] = new
        return new.id

    def events(self, partition: int, position: int, record: Record) -> list[Event] | None:
        """None if it lacks a definition."""
        self.learn(partition, record)
        try:
            events = list(self._events(partition, record))
        except _Undefined:
            return None
        is_timed = record.time_us and not (record.HasField("catalog") or record.restored)
        time = from_us(record.time_us) if is_timed else None
        for number, event in enumerate(events):
            event.id, event.time = f"{partition}-{position}-{number}", event.time or time
        return events

    def _events(self, partition: int, record: Record) -> Iterator[Event]:
        if record.erased:
            yield Event(id="", kind="erase", **json.loads(record.erased))
            return
        if record.restored:
            if partition not in self._restored:
                self._restored.add(partition)
                reason = f"partition {partition} was restored from a backup, which has no events"
                yield Event(id="", kind="gap", reason=reason)
            return
        tables: _Tables = defaultdict(list)
        for edit in record.edits:
            for run in edit.runs:
                tables[edit.table, run.removed] += unpack_keys(run.keys).tolist()
        yield from _catalog_events(record)
        yield from self._history(partition, tables)
        yield from self._entries(partition, tables)

    def _definition(self, partition: int, key: bytes) -> Definition:
        id_ = int.from_bytes(key[:LEADERBOARD_BYTES])
        if id_ not in self._listed and id_ not in self._logged[partition]:
            raise _Undefined
        return self._newest[id_]

    def _history(self, partition: int, tables: _Tables) -> Iterator[Event]:
        # A row that was only edited keeps the time at which it was received.
        edited = {row[-TIME_BYTES:] for row in tables["history", True]}
        for row in sorted(tables["history", False], key=lambda row: row[-TIME_BYTES:]):
            if row[-TIME_BYTES:] not in edited:
                definition = self._definition(partition, row)
                parsed = HistoryRow.parse(row, marks_of(definition).mark_bytes)
                if event := event_of(definition, parsed, ""):
                    yield event

    def _entries(self, partition: int, tables: _Tables) -> Iterator[Event]:
        marks: dict[bytes, bytes] = {}
        for table, removed in (("entries", True), ("entries", False), ("patches", False)):
            for row in tables[table, removed]:
                definition = self._definition(partition, row.partition(SEPARATOR)[2])
                width = marks_of(definition).mark_bytes
                gone = removed or not any(row[-TIME_BYTES:-1])
                marks[row[:-width]] = b"" if gone else row[-width:]
        extras = sorted(tables["extras", False] + tables["patch-extras", False])
        for slot, mark in sorted(marks.items()):
            player, _, board = slot.partition(SEPARATOR)
            definition = self._definition(partition, board)
            event = Event(
                id="",
                kind="entry",
                leaderboard=definition.name,
                leaderboard_id=definition.id,
                player=player.decode(),
                scope=scope_of(definition, board),
                periods=dict([period_of(definition, period_prefix(board))]),
            )
            if mark:
                set_mark(event, definition, mark)
                extra = b"".join(extras[(place := bisect_left(extras, slot)) : place + 1])
                event.data = extra[len(slot) : -1] if extra.startswith(slot) else b""
            yield event


def _catalog_events(record: Record) -> Iterator[Event]:
    """Deletions come first, as they free a name."""
    values = {value["id"]: value for value in map(json.loads, record.catalog.defined)}
    for id_ in record.catalog.deleted:
        yield Event(id="", kind="delete", leaderboard=values.pop(id_)["name"], leaderboard_id=id_)
    for id_, value in values.items():
        yield Event(
            id="", kind="define", leaderboard=value["name"], leaderboard_id=id_, definition=value
        )
