"""A record: the effect of one batch on the ledger's tables. Replay needs no rule or clock."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import msgspec

from rankband import limits
from rankband.model.definition import Definition
from rankband.model.keys import marks_of
from rankband_coordinator.metadata.state import Catalog
from rankband_node.ledger.rows import Table
from rankband_node.storage.sorted_set import Level
from rankband_node.storage.sorted_set.level import FEW_KEYS
from rankband_protos.internal import record_pb2 as pb

MOST_BYTES = limits.MESSAGE_BYTES * 3 // 4  # A record must fit in a message, with room to spare.
_SHORT_BYTES = 243  # Where one class of width ends, so that no two runs of a level share a class.
_PIECE_DEFINITIONS = 128
_PIECE_BYTES = 2**20
_TABLES = tuple(Table)


@functools.lru_cache(maxsize=256)
def most_rows(definition: Definition) -> int:
    """How many submits surely fit in a record, if each replaces entry and data on every board."""
    keys = max((scope.count("+") + 1 for scope in definition.all_scopes), default=0)
    slot_bytes = (limits.TEXT_BYTES + 1) * (1 + keys) + 64
    # An old and a new row in two tables, in runs that are up to half again as wide as a row.
    tail_bytes = limits.DATA_BYTES + definition.best_count * marks_of(definition).mark_bytes
    boards = (len(definition.scopes) + 2 + bool(definition.leagues)) * definition.submit_periods
    return max(1, MOST_BYTES // (3 * (2 * slot_bytes + tail_bytes) * boards))


@dataclass(frozen=True)
class CatalogEdit:
    revision: int
    next_id: int
    defined: tuple[Definition, ...]
    deleted: tuple[int, ...]
    toward: int = 0  # As in `Catalog`.
    # What it makes of the catalog, if that is at hand. A ledger then shares its pages with the map.
    result: Catalog | None = field(default=None, compare=False, repr=False)

    @classmethod
    def between(cls, old: Catalog, new: Catalog) -> Self:
        """The edit that makes one the other, or the first piece of it if it is large.

        Pieces go in order of id, so `next_id` never passes a leaderboard that is yet to come.
        """
        defined: list[Definition] = []
        deleted: list[int] = []
        room = _PIECE_BYTES
        for id_ in new.by_id.ids_unlike(old.by_id):
            if room <= 0 or len(defined) == _PIECE_DEFINITIONS:
                next_id = max(old.next_id, id_)
                return cls(old.revision, next_id, tuple(defined), tuple(deleted), new.revision)
            # A reader of events finds a deleted definition only here.
            defined.append(new.by_id.get(id_) or old.by_id[id_])
            deleted += [] if id_ in new.by_id else [id_]
            room -= len(defined[-1].text)
        return cls(new.revision, new.next_id, tuple(defined), tuple(deleted), result=new)

    def applied_to(self, old: Catalog) -> Catalog:
        return self.result or Catalog(
            self.revision, self.next_id, old.by_id.changed(self.defined, self.deleted), self.toward
        )


class Prerequisite(NamedTuple):
    """A record of another partition. No read may see the record that names it, and not it."""

    partition: int
    position: int

    @classmethod
    def of(cls, message: pb.Prerequisite) -> Self | None:
        return cls(message.partition, message.position) if message.position else None


class Erasing(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `Record.erased` holds, as JSON."""

    player: str
    by: str = ""
    reason: str = ""
    more: bool = False  # A later record takes more of the player's rows.

    @classmethod
    def parse(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True)
class Record:
    time_us: int  # The last time that the partition has assigned.
    edits: Mapping[Table, Level] = field(default_factory=dict)
    catalog: CatalogEdit | None = None
    erased: str = ""  # For the audit stream, as no row may keep the player's id.
    restored: bool = False  # Its rows come from a backup, and are no events.
    told: pb.Told | None = None  # A restore's events. Only a reader of the log decodes them.
    prerequisite: Prerequisite | None = None

    def encode(self, logged_us: int = 0) -> bytes:
        message = pb.Record(time_us=self.time_us, logged_us=logged_us)
        if self.erased or self.restored or self.told is not None:
            message.MergeFrom(pb.Record(erased=self.erased, restored=self.restored, told=self.told))
        if self.prerequisite:
            message.prerequisite.partition, message.prerequisite.position = self.prerequisite
        for table, level in self.edits.items():
            message.edits.add(table=table, runs=level.pack())
        if edit := self.catalog:
            defined = [definition.text for definition in edit.defined]
            message.catalog.CopyFrom(
                pb.CatalogEdit(
                    revision=edit.revision,
                    next_id=edit.next_id,
                    defined=defined,
                    deleted=edit.deleted,
                    toward=edit.toward,
                )
            )
        return message.SerializeToString()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        return cls.of(pb.Record.FromString(payload))

    @classmethod
    def of(cls, message: pb.Record) -> Self:
        catalog = None
        if message.HasField("catalog"):
            edit = message.catalog
            defined = tuple(map(Definition.from_text, edit.defined))
            deleted = tuple(edit.deleted)
            catalog = CatalogEdit(edit.revision, edit.next_id, defined, deleted, edit.toward)
        edits = {Table(edit.table): Level.unpack(edit.runs) for edit in message.edits}
        needed = Prerequisite.of(message.prerequisite) if message.HasField("prerequisite") else None
        return cls(message.time_us, edits, catalog, message.erased, message.restored, None, needed)


class Edits:
    """The rows that a record will add and remove, while they are being decided."""

    def __init__(self) -> None:
        self.added: defaultdict[Table, list[bytes]] = defaultdict(list)
        self.removed: defaultdict[Table, list[bytes]] = defaultdict(list)
        self.replaced: Counter[Table] = Counter()  # Removed rows known to have a successor.

    def extend(self, other: Self) -> None:
        for own, more in ((self.added, other.added), (self.removed, other.removed)):
            for table, rows in more.items():
                own[table] += rows

    def record(self, time_us: int) -> Record | None:
        """None if nothing changes."""
        changed = {t for side in (self.added, self.removed) for t, rows in side.items() if rows}
        tables = sorted(changed, key=_TABLES.index)
        return Record(time_us, {table: self._level(table) for table in tables}) if tables else None

    def _level(self, table: Table) -> Level:
        added, removed = self.added[table], self.removed[table]
        # An array is as wide as its longest row, and these vary most.
        if table.endswith("extras") and len(added) + len(removed) > FEW_KEYS:
            short, long = (
                Level.of(
                    *(
                        [row for row in rows if (len(row) > _SHORT_BYTES) == side]
                        for rows in (added, removed)
                    )
                )
                for side in (False, True)
            )
            return Level([*short.runs, *long.runs])
        return Level.of(added, removed, replaced=self.replaced[table] == len(removed))
