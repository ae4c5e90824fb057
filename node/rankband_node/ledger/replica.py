"""One partition on this node's disk: its log, its snapshot, and the ledger that they add up to."""

import asyncio
import contextlib
import logging
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

from rankband.concurrency.waiting import Signal
from rankband.errors import Busy
from rankband_coordinator.metadata.state import Catalog
from rankband_node.concurrency.threads import offload
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.period_index import keep_indexing
from rankband_node.ledger.purge_filter import PurgeFilter, is_worth_purging
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import BY_LEADERBOARD, Table
from rankband_node.replication.machine import recovery
from rankband_node.storage.disk import Damaged, Disk
from rankband_node.storage.documents import read_document, write_document
from rankband_node.storage.log_writer import Step
from rankband_node.storage.position import START, epoch_of, index_of
from rankband_node.storage.run_store import RunStore, Storage
from rankband_node.storage.wal import Wal

STATE_FILE = "standing"
log = logging.getLogger(__name__)
_SYNC_SECONDS = 1.0
_RETRY_SECONDS = 1.0
_APPLY_SECONDS = 0.02
_READERS_SECONDS = 2.0
_UNAPPLIED_RECORDS = 64
_UNAPPLIED_BYTES = 2**17  # Of one record. Reading a larger one back adds little to applying it.
_REPLAY_BYTES = 2**20
_REPLAY_DEFINITIONS = 16  # Before other tasks get a turn.
_SNAPSHOT_DEFINITIONS = 4_000  # Logged between snapshots. They are slow to replay for their size.
_SMALL_DEFINITIONS = 100  # This many definitions add next to nothing to a snapshot.
_DEFINITION_BYTES = 1_000  # About what one takes in a snapshot.
_PURGE_REST_SECONDS = 0.5, 10.0  # The least and the most.
_PURGE_REST = 10  # Times as long as the last purge took.


@dataclass(frozen=True)
class ReplicaState:
    """What a replica must remember beside its log."""

    epoch: int = 0  # The latest that it has heard of from a primary.
    # Part of the log's id. It grows when the log may lack records that it had acknowledged.
    generation: int = 0
    unsynced: bool = False  # The replica acknowledges records before they are synced.
    # A torn tail was cut off, which may have been a damaged commit. No peer has settled that yet.
    torn: bool = False

    @classmethod
    def load(cls, disk: Disk, folder: Path) -> Self:
        return cls(**read_document(disk, folder / STATE_FILE, STATE_FILE) or {})

    def save(self, disk: Disk, folder: Path) -> None:
        write_document(disk, folder / STATE_FILE, STATE_FILE, asdict(self))


class LedgerReplica:
    """The log may end in records that are not committed. The ledger has only those that are."""

    def __init__(self, storage: Storage, folder: Path, has_peers: bool) -> None:
        """Opens the snapshot and the log, or creates them. Blocks."""
        self._settings, self._disk, self._folder = storage.settings, storage.disk, folder
        self._storage = storage
        self.streamed_at = -math.inf  # When events or a backup last read the log, by the loop.
        with storage.opening:
            self.run_store = RunStore(storage, folder, Table)
            self.ledger = Ledger(self.run_store, saved := self.run_store.saved_state)
            if saved:
                del saved["definitions"]  # No partition may keep a copy of its own.
        self._durable = ReplicaState.load(self._disk, folder)
        if not Wal.exists(self._disk, folder):
            if saved or self._durable != ReplicaState():
                raise Damaged(f"the log in {folder} is missing")
            Wal.create(self._disk, folder, START)
        restarted = replace(self._durable, unsynced=self._settings.fsync == "everysec")
        if recovery.is_new_replica(was_unsynced=self._durable.unsynced, can_be_checked=has_peers):
            restarted = replace(restarted, generation=restarted.generation + 1)
            log.warning(
                "the log in %s was not closed cleanly under --fsync everysec, "
                "so it is out of sync until it has caught up",
                folder,
            )
        self._remember(restarted)
        self.wal = Wal(
            self._disk,
            folder,
            self._settings.segment_bytes,
            on_torn=lambda: self._remember(replace(self._durable, torn=has_peers)),
        )
        if not self.wal.holds(self.ledger.position):
            self.wal.close()
            raise Damaged(
                f"the log that ends in {self.wal.newest_file} is damaged: it does not hold record "
                f"{index_of(self.ledger.position)}, where the snapshot ends"
            )
        self.committed = self.ledger.position  # As far as this replica knows.
        self.in_doubt = recovery.starts_in_doubt(is_torn=self.torn, can_be_checked=has_peers)
        self.trouble = ""
        self._newest: tuple[int, int, bytes] | None = None  # Previous, position and payload.
        # A follower's last records in the same form, so that it need not read them back.
        self._unapplied: deque[tuple[int, int, bytes]] = deque(maxlen=_UNAPPLIED_RECORDS)
        self._purged: int = saved["purged"] if saved else 0  # Deleted leaderboards that are gone.
        self._unsaved_bytes = 0
        self._unsaved_definitions = 0
        self._condemned = ""
        self._changed = Signal()
        self._committed_more, self._applied_more = Signal(), Signal()

    @property
    def log_id(self) -> str:
        return f"{self.wal.id:016x}.{self._durable.generation}"

    @property
    def promised(self) -> int:
        """The latest epoch that this replica has heard of."""
        return max(self._durable.epoch, epoch_of(self.wal.last))

    def _remember(self, durable: ReplicaState) -> None:
        if durable != self._durable:
            durable.save(self._disk, self._folder)
            self._durable = durable

    async def promise(self, epoch: int) -> None:
        if epoch > self._durable.epoch:
            await offload(lambda: self._remember(replace(self._durable, epoch=epoch)))

    @property
    def torn(self) -> bool:
        return self._durable.torn

    async def end_doubt(self) -> None:
        self.in_doubt = False
        if self.torn:
            await offload(lambda: self._remember(replace(self._durable, torn=False)))

    async def renounce(self) -> None:
        """Becomes a new replica that happens to have most of the log already."""
        generation = self._durable.generation + 1
        await offload(lambda: self._remember(replace(self._durable, generation=generation)))

    def condemn(self, why: str) -> None:
        """Has the replica set aside, and rebuilt from a peer."""
        self._condemned = why
        self._changed.notify()

    async def settle(self) -> None:
        """Makes a stop lose nothing, whatever `--fsync` says."""
        await offload(self.wal.sync)
        await offload(lambda: self._remember(replace(self._durable, unsynced=False)))

    async def append(self, position: int, payload: bytes, written: Step | None) -> None:
        """As primary. `written` is called once the record is in the log, before it is synced."""
        self._newest = self.wal.last, position, payload
        self._unapplied.clear()
        write = partial(self.wal.append, position, payload)
        await self._storage.log_writer.run(write, self._promised_sync, written)

    @property
    def _promised_sync(self) -> Step | None:
        return self.wal.sync if self._settings.fsync == "always" else None

    async def store(self, records: Sequence[tuple[int, bytes]], after: int) -> None:
        """As follower: makes the log go on from `after` with these records."""

        def write() -> None:
            if records and after != self.wal.last:
                self.wal.cut_after(after)
            for position, payload in records:
                self.wal.append(position, payload)

        self._newest = None
        if records and not (self._unapplied and self._unapplied[-1][1] == after):
            self._unapplied.clear()
        if records or self.wal.synced != self.wal.last:
            await self._storage.log_writer.run(write, self._promised_sync)
        if len(records) == 1 and len(records[0][1]) <= _UNAPPLIED_BYTES:
            self._unapplied.append((after, *records[0]))

    async def records_after(
        self, position: int, most_bytes: int = 0
    ) -> list[tuple[int, bytes]] | None:
        """For a follower. None if the log cannot supply them."""
        if position == self.wal.last:
            return []
        if self._newest and self._newest[0] == position:
            return [self._newest[1:]]
        most_bytes = most_bytes or self._settings.feed_bytes
        try:
            return await offload(lambda: self.wal.read_after(position, most_bytes))
        except (Damaged, OSError) as error:
            log.error("cannot read the log in %s: %s", self._folder, error)
            return None

    def commit(self, position: int) -> None:
        """The log's records up to here are committed. They are applied in the background."""
        if position > self.committed:
            self.committed = position
            self._committed_more.notify()

    async def caught_up(self) -> None:
        await self._applied_more.until(lambda: self.ledger.position == self.committed)

    def apply(self, position: int, record: Record, size: int) -> None:
        self.ledger.apply(position, record)
        self.committed = max(self.committed, position)
        self._unsaved_bytes += size
        self._unsaved_definitions += len(record.catalog.defined) if record.catalog else 0
        self.wal.roll_soon |= bool(record.erased)  # Scrubbing must drop no later records.
        if record.catalog or self._snapshot_is_due():
            self._changed.notify()

    def state(self) -> dict[str, Any]:
        return {**self.ledger.state(), "purged": self._purged}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.run_store.keep_merging())
            tasks.create_task(self._keep_applying())
            tasks.create_task(self._keep_saving())
            tasks.create_task(self._keep_retrying())
            tasks.create_task(self._keep_purging())
            if self._settings.archive:
                tasks.create_task(keep_indexing(self.ledger, self._storage))
            if self._settings.fsync == "everysec":
                tasks.create_task(self._keep_syncing())
            await self._changed.until(lambda: self._condemned)
            raise Damaged(f"the replica in {self._folder} is damaged: {self._condemned}")

    async def _keep_applying(self) -> NoReturn:
        clock = asyncio.get_running_loop().time
        while True:
            await self._committed_more.until(lambda: self.ledger.position < self.committed)
            # A node's followers apply at the same moments, which costs less than one by one.
            if self._unapplied:
                await asyncio.sleep(_APPLY_SECONDS - clock() % _APPLY_SECONDS)
            await self.run_store.has_room()
            committed = self.committed  # What lies beyond it may be cut off during the read.
            read = partial(self.wal.read_after, self.ledger.position, _REPLAY_BYTES)
            records = self._take_unapplied(committed) or await offload(read)
            parsed = 0
            for position, payload in records or ():
                if parsed >= _REPLAY_DEFINITIONS:
                    parsed = 0
                    await asyncio.sleep(0)
                if position <= committed:
                    self.apply(position, record := Record.decode(payload), len(payload))
                    parsed += len(record.catalog.defined) if record.catalog else 0
            self._applied_more.notify()

    def _take_unapplied(self, committed: int) -> list[tuple[int, bytes]] | None:
        """The next records to apply, if they are in memory."""
        records, reached = [], self.ledger.position
        while self._unapplied and self._unapplied[0][0] <= reached < committed:
            previous, position, payload = self._unapplied.popleft()
            if previous == reached:
                records.append((reached := position, payload))
        return records or None

    async def _keep_syncing(self) -> NoReturn:
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            await offload(self.wal.sync)

    def _snapshot_is_due(self) -> bool:
        return self._unsaved_bytes >= self._settings.snapshot_log_bytes or (
            self._unsaved_definitions >= _SNAPSHOT_DEFINITIONS
            and self._unsaved_definitions >= len(self.ledger.catalog.by_id)
        )

    async def _keep_saving(self) -> NoReturn:
        while True:
            await self._changed.until(self._snapshot_is_due)
            if not await self.snapshot():
                await asyncio.sleep(_RETRY_SECONDS)

    async def _keep_retrying(self) -> NoReturn:
        """Only a write shows that the disk has room again, and none may be due."""
        while True:
            await self.run_store.troubled()
            await asyncio.sleep(_RETRY_SECONDS)
            if self.run_store.trouble and not self._snapshot_is_due():
                await self.snapshot()

    @property
    def _large_catalog_bytes(self) -> int:
        """What a snapshot costs beyond its tables. Zero for a small catalog."""
        return max(0, len(self.ledger.catalog.by_id) - _SMALL_DEFINITIONS) * _DEFINITION_BYTES

    async def snapshot(self) -> bool:
        """Saves the ledger, and only then releases the log that the snapshot covers."""
        is_large = self._large_catalog_bytes > 0
        async with self._storage.saving_catalog if is_large else contextlib.nullcontext():
            covered_bytes, covered_definitions = self._unsaved_bytes, self._unsaved_definitions
            # The log is synced first, so that a snapshot is never ahead of it.
            if not await self.run_store.snapshot(self.state, first=self.wal.sync):
                return False
        self._unsaved_bytes = max(0, self._unsaved_bytes - covered_bytes)
        self._unsaved_definitions = max(0, self._unsaved_definitions - covered_definitions)
        covered = self.run_store.saved_state["position"]
        await offload(lambda: self.wal.release(covered, self._settings.kept_log_bytes))
        return True

    async def _keep_purging(self) -> NoReturn:
        """Rests after each look, so that a flood of changes shares a few purges."""
        clock, (least, most) = asyncio.get_running_loop().time, _PURGE_REST_SECONDS
        while True:
            catalog, began = self.ledger.catalog, clock()
            # A reader learns what has been dropped from the revision, which pieces do not have.
            purged = self._purged
            if not catalog.toward and await self._purge(catalog) > self._large_catalog_bytes:
                await self.snapshot()  # The last one holds on to the files that were rewritten.
            if self._purged > purged:
                await self._drop_log_if_disk_is_full()
            await asyncio.sleep(min(max(least, _PURGE_REST * (clock() - began)), most))
            await self._changed.until(lambda: self.ledger.catalog is not catalog)  # noqa: B023

    async def _drop_log_if_disk_is_full(self) -> None:
        """After a deletion, most of the room that it should free may be in the log that is kept."""
        reserve = self._storage.reserve
        if reserve and bool(await offload(reserve.is_disk_full)):
            with contextlib.suppress(OSError):
                end = await offload(lambda: self.wal.roll_past(self.ledger.position))
                if await self.snapshot() and self.run_store.saved_state["position"] >= end:
                    await offload(lambda: self.wal.release(end, 0))

    async def _purge(self, catalog: Catalog) -> int:
        """Returns the bytes that it has rewritten."""
        deleted = catalog.next_id - 1 - len(catalog.by_id)
        deleting, purged = deleted > self._purged, 0
        for table in Table:
            if (view := self.ledger.view(table)).runs and (deleting or table not in BY_LEADERBOARD):
                await PurgeFilter.prepare(catalog, table)
                gone = PurgeFilter(catalog, table)
                if deleting or is_worth_purging(gone.estimate_in(view), view):
                    await self.run_store.purge(table, gone.spared)
                    purged += view.nbytes
        self._purged = deleted
        return purged

    async def scrub(self, position: int) -> None:
        """Rewrites every table, so that no run holds a row that was removed by this position."""
        catalog = self.ledger.catalog
        if self.ledger.position < position or catalog.toward:
            raise Busy(f"the replica in {self._folder} has not caught up")
        await offload(lambda: self.wal.roll_past(position))
        for table in Table:
            await PurgeFilter.prepare(catalog, table)
            await self.run_store.purge(table, PurgeFilter(catalog, table).spared)
        if not await self.snapshot():
            raise Busy(self.run_store.trouble)

    async def release_through(self, position: int) -> None:
        """After `scrub`, drops the log up to this position, whoever may still want it."""
        end = await offload(lambda: self.wal.roll_past(position))
        if asyncio.get_running_loop().time() < self.streamed_at + _READERS_SECONDS:
            await asyncio.sleep(_READERS_SECONDS)  # A reader that keeps up then has no gap.
        if (self.run_store.saved_state or {}).get("position", START) >= end:
            await offload(lambda: self.wal.release(end, 0))
        if self.wal.earliest < position:
            raise Busy(f"the log in {self._folder} cannot be released yet")

    def close(self) -> None:
        self.wal.close()
