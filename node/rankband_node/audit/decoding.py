"""Turning the records of a log into events. A record gives the same ones whenever it is read."""

import hashlib
import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any

from rankband.model.boards import is_removed, scope_of
from rankband.model.checks import SEPARATOR
from rankband.model.definition import Definition
from rankband.model.events import Event
from rankband.model.keys import TIME_BYTES, marks_of
from rankband.model.periods import LEADERBOARD_BYTES, period_prefix
from rankband.model.times import from_us
from rankband.transport import unpack_keys
from rankband_node.audit import players
from rankband_node.audit.events import event_of, period_of, set_mark
from rankband_node.ledger.extras import split_tail, tails_in
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.record import Erasing
from rankband_node.ledger.rows import DERIVED, Table
from rankband_protos.internal.record_pb2 import Record, TableEdit, Told

_Tables = defaultdict[tuple[str, bool], list[bytes]]  # By name, and whether the rows are removed.

# For each kind of event about an entry: the rows that tell it, of which the later prevail.
_ENTRY_TABLES = {
    "entry": (("entries", True), ("entries", False), ("patches", False)),
    "withheld": (("withheld", True), ("withheld", False)),
}
_EXTRA_TABLES = {"entry": ("extras", "patch-extras"), "withheld": ("withheld-extras",)}
# An entry of a removed window or scope is not told, as its name may have been used again.
_OF_REMOVED = "removed"


class _Undefined(Exception):
    pass


class Decoder:
    """Windows and scopes keep their places, so a record is decoded by any later definition."""

    def __init__(self) -> None:
        self._newest: dict[int, Definition] = {}
        # The ids of the definitions that are surely new enough: for all partitions, and for each.
        self._listed: set[int] = set()
        self._logged: defaultdict[int, set[int]] = defaultdict(set)
        self._restored: set[int] = set()  # One gap stands for all a partition's untold rows.

    def listed(self, definitions: Sequence[Definition]) -> None:
        self._listed = {self._keep(definition) for definition in definitions}

    def learn(self, partition: int, record: Record) -> None:
        for text in (*record.catalog.defined, *record.told.defined):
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
        time_us = record.logged_us if record.HasField("catalog") else record.time_us
        time = from_us(time_us) if time_us and not record.restored else None
        for number, event in enumerate(events):
            event.id = event.id or f"{partition}-{position}-{number}"
            event.time = event.time or time
        return [event for event in events if event.kind != _OF_REMOVED]

    def _events(self, partition: int, record: Record) -> Iterator[Event]:
        if record.erased:
            if not (it := Erasing.parse(record.erased)).more:  # Only its last record tells it.
                yield Event(id="", kind="erase", player=it.player, by=it.by, reason=it.reason)
            return
        if record.HasField("told"):
            yield from self._told(partition, record.told)
            return
        if record.restored:
            if partition not in self._restored:
                self._restored.add(partition)
                reason = (
                    f"partition {partition} was restored by release 0.1.0, which logs no events"
                )
                yield Event(id="", kind="gap", reason=reason)
            return
        tables = _rows_in(record.edits)
        yield from _catalog_events(record)
        told = list(self._history(partition, tables))
        yield from told
        playing = {(event.leaderboard_id, event.player) for event in told if event.kind == "submit"}
        for event in self._players(partition, tables):
            if event.kind != "active" or (event.leaderboard_id, event.player) not in playing:
                yield event
        yield from self._entries(partition, tables)

    def _told(self, partition: int, told: Told) -> Iterator[Event]:
        """A restore that was run again tells things twice, so an id goes by what it tells."""

        def id_of(content: bytes) -> str:
            return f"{partition}-restored-{hashlib.blake2b(content, digest_size=16).hexdigest()}"

        for text in told.defined:
            yield _define(json.loads(text), id_of(text.encode()))
        for row in told.history:
            yield from self._history_event(partition, row, id_of(row))
        for event in self._players(partition, _rows_in(told.players)):
            event.id = id_of(json.dumps(event.to_json()).encode())
            yield event
        states = told.states or [b""] * len(told.entries)
        for row, data, state in zip(told.entries, told.data, states, strict=True):
            kind = "withheld" if told.withheld else "entry"
            event = self._entry(partition, kind, *self._split(partition, row), data, state)
            event.id = id_of(b"withheld " * told.withheld + row + data)
            yield event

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
                # A merge has only copied its submits, which were told under the old id.
                events = self._history_event(partition, row)
                yield from (event for event in events if not (event.merge and event.status))

    def _history_event(self, partition: int, row: bytes, id_: str = "") -> Iterator[Event]:
        definition = self._definition(partition, row)
        parsed = HistoryRow.parse(row, marks_of(definition).mark_bytes)
        if event := event_of(definition, parsed, id_):
            yield event

    def _players(self, partition: int, tables: _Tables) -> Iterator[Event]:
        profiles = {players.split_row(row)[0]: b"" for row in tables[Table.PROFILES, True]}
        for table in players.TABLES:
            for player, leaderboard, value in map(players.split_row, tables[table, False]):
                if table is Table.PROFILES:
                    profiles[player] = value
                else:
                    definition = self._definition(partition, leaderboard)
                    yield players.player_event(definition, table, player, value)
        yield from starmap(players.profile_event, profiles.items())

    def _entries(self, partition: int, tables: _Tables) -> Iterator[Event]:
        for kind, sources in _ENTRY_TABLES.items():
            marks: dict[bytes, bytes] = {}
            for table, removed in sources:
                for row in tables[table, removed]:
                    slot, mark = self._split(partition, row)
                    marks[slot] = b"" if removed else mark
            extras = sorted(row for table in _EXTRA_TABLES[kind] for row in tables[table, False])
            slots = sorted(marks)
            for slot, tail in zip(slots, tails_in(slots, partial(_find, extras)), strict=True):
                yield self._entry(partition, kind, slot, marks[slot], *split_tail(tail))

    def _split(self, partition: int, row: bytes) -> tuple[bytes, bytes]:
        """An entry's slot, and its mark. That is empty for a patch that takes the entry away."""
        width = marks_of(self._definition(partition, row.partition(SEPARATOR)[2])).mark_bytes
        return row[:-width], row[-width:] if any(row[-TIME_BYTES:-1]) else b""

    def _entry(
        self, partition: int, kind: str, slot: bytes, mark: bytes, data: bytes, state: bytes
    ) -> Event:
        player, _, board = slot.partition(SEPARATOR)
        definition = self._definition(partition, board)
        period, schedule = period_prefix(board), definition.schedule
        if (definition.removed.scopes or definition.removed.windows) and (
            is_removed(definition, board[len(period)])
            or schedule.of(period).window not in schedule.places
        ):
            kind = _OF_REMOVED
        event = Event(
            id="",
            kind=kind,
            leaderboard=definition.name,
            leaderboard_id=definition.id,
            player=player.decode(),
            scope=scope_of(definition, board),
            periods=dict([period_of(definition, period)]),
        )
        if mark:
            set_mark(event, definition, mark)
            event.data, event.state = data, state or None
        return event


def _rows_in(edits: Iterable[TableEdit]) -> _Tables:
    tables: _Tables = defaultdict(list)
    for edit in edits:
        for run in edit.runs if edit.table not in DERIVED else ():
            tables[edit.table, run.removed] += unpack_keys(run.keys).tolist()
    return tables


def _find(rows: Sequence[bytes], prefixes: Sequence[bytes]) -> list[bytes]:
    """Among sorted rows, the one that starts with each prefix, or b""."""
    found = (b"".join(rows[(place := bisect_left(rows, each)) : place + 1]) for each in prefixes)
    return [row if row.startswith(each) else b"" for row, each in zip(found, prefixes, strict=True)]


def precedes_all_events(record: Record) -> bool:
    """Whether it loads rows for a restore that will tell them afterwards."""
    return bool(record.edits) and record.HasField("told")


def _catalog_events(record: Record) -> Iterator[Event]:
    """Deletions come first, as they free a name."""
    values = {value["id"]: value for value in map(json.loads, record.catalog.defined)}
    for id_ in record.catalog.deleted:
        yield Event(id="", kind="delete", leaderboard=values.pop(id_)["name"], leaderboard_id=id_)
    yield from map(_define, values.values())


def _define(value: dict[str, Any], id_: str = "") -> Event:
    name, leaderboard_id = value["name"], value["id"]
    return Event(
        id=id_, kind="define", leaderboard=name, leaderboard_id=leaderboard_id, definition=value
    )
