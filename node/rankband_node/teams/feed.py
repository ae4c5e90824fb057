"""One partition's changes to a source, on their way to the partitions of the teams.

A feed keeps what each changed row of `members` is at its newest position, and pushes that. So
pushing again does no harm, and a new primary can go on from any earlier position in the log. With
no such position it is rebuilt: it compares what the teams have with the partition's entries.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial

import numpy as np

from rankband import limits
from rankband.concurrency.batching import settle, unwrap
from rankband.limits import DEFAULT_TIMEOUT_SECONDS
from rankband.model.definition import Definition
from rankband.model.keys import END_OF_KEYS
from rankband_coordinator.catalog import leaderboards, teams
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import Catalog, ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_node.host import Host
from rankband_node.ledger.entry_overlay import is_open, period_of
from rankband_node.ledger.primary import Primary
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table
from rankband_node.storage.sorted_set import View
from rankband_node.teams.members import Members, team_of
from rankband_node.teams.progress import Cursor, read_cursor
from rankband_protos.internal import methods
from rankband_protos.internal import players_pb2 as pb
from rankband_protos.internal.client_pb2 import DefinitionRef

Part = pb.PushMembersRequest.Part
# Takes the teams' id, their partition, a revision of the catalog and a part.
Send = Callable[[int, int, int, Part], Awaitable[Iterable[bytes]]]
Save = Callable[[Primary, tuple[int, Cursor]], Awaitable[None]]  # With the teams' id.
Sides = tuple[list[bytes], list[bytes]]  # The entries that are added, and those that are removed.
Changes = dict[bytes, dict[bytes, bool]]  # By an entry's slot: whether each of its rows is there.

_SAVE_SECONDS = 2.0
_SAVE_POSITIONS = 200  # The log must keep the cursor's record, however busy other leaderboards are.
_MOST_SLOTS = 2_000_000  # A feed that has more waiting is rebuilt.


class Feed:
    def __init__(
        self,
        host: Host,
        primary: Primary,
        number: int,
        definition: Definition,
        send: Send,
        save: Save,
    ) -> None:
        """It must be given every record after the primary's present one, in order."""
        self._host, self._primary, self._number, self._send = host, primary, number, send
        self._save_cursor = save
        self._router, ledger = host.session.router, primary.ledger
        self.id, self.source_id = definition.id, definition.timeline.source_id
        self._source, self._revision = (
            ledger.catalog.by_id[self.source_id],
            ledger.catalog.revision,
        )
        self._members = Members(definition, self._source)
        self._changes: Changes = {}
        self._position = self._first = ledger.position
        self._first_source, self._first_view = self._source, ledger.view(Table.ENTRIES)
        self._forces = forces_in(host.metadata.state)
        cursor = read_cursor(ledger, self.id)
        self._saved = cursor.position if cursor and cursor.forces == self._forces else 0
        self._saved_at, self._has_pushed = 0.0, False
        self.stage = "resume" if self._saved else "rebuild"  # And then "follow".
        # The teams have all records up to here, at which the source had this definition.
        self.fed: tuple[int, Definition] | None = None

    @property
    def is_broken(self) -> bool:
        is_overrun = self.stage == "follow" and len(self._changes) > _MOST_SLOTS
        return is_overrun or self._forces != forces_in(self._host.metadata.state)

    @property
    def is_due(self) -> bool:
        return self.stage != "follow" or bool(self._changes) or self._needs_saving

    def take(self, position: int, catalog: Catalog, records: Iterable[tuple[int, Sides]]) -> None:
        """The source's entries in each record up to `position`, and the catalog as it was then."""
        for sides in (sides for at, sides in records if at > self._position):
            self._note(self._changes, sides)
        if position > self._position:
            self._position, self._revision = position, catalog.revision
            self._source = catalog.by_id.get(self.source_id, self._source)
        if self.stage == "follow" and not self._changes:  # Nothing needs a push.
            self.fed = self._position, self._source

    def _note(self, changes: Changes, sides: Sides) -> None:
        row_of, width = self._members.row_of, self._members.mark_bytes
        added, removed = sides
        for rows, is_there in ((removed, False), (added, True)):
            for entry in rows:
                if row := row_of(entry):
                    changes.setdefault(entry[:-width], {})[row] = is_there

    async def run(self) -> None:
        await {"resume": self._resume, "rebuild": self._rebuild, "follow": self._follow}[
            self.stage
        ]()

    async def _follow(self) -> None:
        """No record is taken meanwhile. After a failure, the next push has these changes too."""
        self._has_pushed |= bool(self._changes)
        await self._push(self._changes.values(), self._position)
        self._changes, self.fed = {}, (self._position, self._source)
        if self._needs_saving:
            await self._save(self._position)

    @property
    def _needs_saving(self) -> bool:
        is_old = asyncio.get_running_loop().time() >= self._saved_at + _SAVE_SECONDS
        return is_old and (self._has_pushed or self._position - self._saved > _SAVE_POSITIONS)

    async def _save(self, position: int) -> None:
        await self._save_cursor(self._primary, (self.id, Cursor(position, self._forces)))
        self._saved, self._has_pushed = position, False
        self._saved_at = asyncio.get_running_loop().time()

    async def _resume(self) -> None:
        older, position = Changes(), self._saved
        while position < self._first:
            found = await self._primary.replica.records_after(position)
            if not found or len(older) > _MOST_SLOTS // 2:
                self.stage = "rebuild"
                return
            for position, payload in found:
                if position <= self._first and (
                    level := Record.decode(payload).edits.get(Table.ENTRIES)
                ):
                    self._note(older, level.sides())
                    await asyncio.sleep(0)
        for slot, rows in self._changes.items():
            older.setdefault(slot, {}).update(rows)
        self._changes, self._first_view, self.stage = older, View([]), "follow"

    async def _rebuild(self) -> None:
        """As of the position at which the feed began. Later changes wait until it is done."""
        count = len((await self._router.map()).partitions)
        await self._push_parts({number: [Part()] for number in range(count)}, self._first)
        own = None
        for number in range(count):
            async for rows in self._held_by(number):
                if own is None:
                    pieces = [
                        np.array(list(map(hash, some)), np.int64) async for some in self._own()
                    ]
                    own = np.sort(np.concatenate([np.array([0]), *pieces]))
                hashes = np.array(list(map(hash, rows)))
                is_stale = own.take(own.searchsorted(hashes), mode="clip") != hashes
                await self._push(({rows[n]: False} for n in np.flatnonzero(is_stale)), self._first)
        async for rows in self._own():
            await self._push(({row: True} for row in rows), self._first)
        await self._redefine(lambda own, source: teams.with_backlog(own, source, self._cause))
        await self._save(self._first)
        self._first_view, self.stage = View([]), "follow"

    async def _own(self) -> AsyncIterator[list[bytes]]:
        """The rows that the teams should have from this partition, in open periods."""
        source, size = self._first_source, self._host.storage.settings.compaction_rows
        for piece in self._first_view.pieces(b"", END_OF_KEYS, 4 * size):
            async with self._host.write_admission.slice():
                found = ((entry, self._members.row_of(entry)) for entry in piece.tolist())
                rows = [row for entry, row in found if row and is_open(source, period_of(entry))]
            yield rows

    async def _held_by(self, partition: int) -> AsyncIterator[list[bytes]]:
        request = pb.ReadMembersRequest(
            definition=DefinitionRef(id=self.id, revision=self._revision),
            partition=partition,
            source=self._number,
        )
        read = partial(self._router.call_partition, partition, methods.READ_MEMBERS, request)
        while True:
            reply = await self._router.retrying(DEFAULT_TIMEOUT_SECONDS, read)
            if reply.rows:
                yield reply.rows[:]
            if not reply.HasField("cursor"):
                return
            request.cursor = reply.cursor

    async def _push(self, changes: Iterable[dict[bytes, bool]], position: int) -> None:
        """The rows of one slot stay in one part, so a team never counts a member twice."""
        map, parts = await self._router.map(), dict[int, list[Part]]()
        for rows in changes:
            own = parts.setdefault(map.partition_of(team_of(next(iter(rows)))), [])
            if not own or len(own[-1].added) + len(own[-1].removed) >= limits.SUBMIT_ROWS:
                own.append(Part())
            for row, is_there in rows.items():
                (own[-1].added if is_there else own[-1].removed).append(row)
        await self._push_parts(parts, position)

    async def _push_parts(self, parts: dict[int, list[Part]], position: int) -> None:
        too_late: set[bytes] = set()

        async def to_partition(number: int) -> None:
            for part in parts[number]:
                part.source, part.position = self._number, position
                send = partial(self._send, self.id, number, self._revision, part)
                too_late.update(await self._router.retrying(DEFAULT_TIMEOUT_SECONDS, send))

        if parts:
            unwrap(await settle(list(map(to_partition, parts))))
        if too_late:
            await self._redefine(lambda own, _: teams.with_stale(own, too_late, self._cause))

    @property
    def _cause(self) -> str:
        return f"{self._number}-{self._position}"

    async def _redefine(self, change: Callable[[Definition, Definition], Definition]) -> None:
        def decide(state: ClusterState) -> Transaction | None:
            old, source = map(state.catalog.by_id.get, (self.id, self.source_id))
            if not (old and source) or (new := change(old, source)) == old:
                return None
            return leaderboards.redefine(state, [new])

        if decide(await self._host.metadata.reach(self._revision)):
            await self._host.metadata.change(records.CATALOG, decide)


def forces_in(state: ClusterState) -> int:
    return state.cluster.forces if state.cluster else 0
