"""All of the ledger's rows in one scratch store: a base's, and then what the logs change."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from rankband.errors import Unavailable
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import SEPARATOR
from rankband.model.keys import END_OF_KEYS, Marks, after_prefix
from rankband.transport import Keys
from rankband_coordinator.metadata.records import Merge
from rankband_coordinator.metadata.state import Catalog
from rankband_node.ledger import history
from rankband_node.ledger.entry_overlay import period_of
from rankband_node.ledger.history import HistoryRow
from rankband_node.ledger.purge_filter import of_teams
from rankband_node.ledger.record import Erasing, Record
from rankband_node.ledger.rows import BY_LEADERBOARD, DERIVED, Table
from rankband_node.ledger.unfinished import Task, Unfinished
from rankband_node.moderation.merge.giving import Begun
from rankband_node.storage.run_store import RunStore
from rankband_node.storage.sorted_set import Level, View
from rankband_node.storage.sorted_set.runs import runs_of

_PIECE_ROWS = 8_192


class Tables:
    def __init__(self, run_store: RunStore) -> None:
        self._run_store = run_store
        self._changes: defaultdict[Table, list[Level]] = defaultdict(list)
        # By their prefixes: the periods with new amendments, and those that have lost a player.
        self.patched: set[bytes] = set()
        self.thinned: set[bytes] = set()

    def view(self, table: Table) -> View:
        self._apply()
        return self._run_store.sets[table].view()

    def load(self, table: Table, pieces: Iterable[Keys]) -> None:
        self._changes[table] += (Level(runs_of(rows, False)) for rows in pieces)

    def replay(self, record: Record, catalog: Catalog) -> None:
        for table, level in record.edits.items():
            if table not in DERIVED:
                self._changes[table].append(level)
        if patches := record.edits.get(Table.PATCHES):
            self.patched.update(period_of(row) for side in patches.sides() for row in side)
        if record.erased and not (told := Erasing.parse(record.erased)).more:
            self.remove(told.player.encode(), catalog)  # The log omits archived periods.

    def _apply(self) -> None:
        while self._changes:
            table, levels = self._changes.popitem()
            self._run_store.apply(table, Level.joined(levels))

    async def catch_up(self) -> None:
        self._apply()
        if not await self._run_store.has_room():
            raise Unavailable(self._run_store.trouble)

    def remove(self, player: bytes, catalog: Catalog) -> None:
        """Takes a player out of the tables whose rows begin with the player's id."""
        for table in (table for table in Table if table not in BY_LEADERBOARD):
            for found in self._pieces(table, player + SEPARATOR):
                rows = found[~of_teams(catalog, table, found)].tolist()
                self._changes[table].append(Level.of(removed=rows))
                self.thinned.update(map(period_of, rows) if table is Table.ENTRIES else ())

    def _pieces(self, table: Table, prefix: bytes) -> Iterator[Keys]:
        end = after_prefix(prefix) if prefix else END_OF_KEYS
        return self.view(table).pieces(prefix, end, _PIECE_ROWS)

    def settle_merges(self, catalog: Catalog, erased: Collection[bytes]) -> list[Merge]:
        """Returns the merges that are half done.

        One that has given nothing yet is called off, and so is one with an erased player.
        """
        rows = (row for piece in self._pieces(Table.UNFINISHED, b"") for row in piece.tolist())
        merges = []
        for mark in [each for each in map(Unfinished.parse, rows) if each.task is Task.MERGE]:
            merge = self._half_done(mark, catalog)
            if merge and not any(id_.encode() in erased for id_ in (merge.player, merge.into)):
                merges.append(merge)
            else:
                self._changes[Table.UNFINISHED].append(Level.of(removed=[mark.row]))
        return merges

    def _half_done(self, mark: Unfinished, catalog: Catalog) -> Merge | None:
        """None unless the player who stays has taken the scores, as a note in history tells."""
        if not (definition := catalog.by_id.get(mark.leaderboard)):
            return None
        id_ = Begun.of(mark).merge
        name = SEPARATOR + history.NOTED + id_.encode() + SEPARATOR
        for piece in self._pieces(Table.HISTORY, leaderboard_prefix(definition.id)):
            for row in piece[np.strings.find(piece, name) > 0].tolist():
                note = HistoryRow.parse(row, Marks(definition).mark_bytes)
                if note.match_id == name[1:-1]:
                    told, players = json.loads(note.data), (mark.player, note.player)
                    old, into = (player.decode() for player in players)
                    return Merge(
                        id_, definition.id, old, into, told.get("by", ""), told.get("reason", "")
                    )
        return None
