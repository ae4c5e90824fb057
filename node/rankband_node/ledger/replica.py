"""One partition on this node's disk: its log, its snapshot, and the ledger that they add up to."""

import asyncio
from pathlib import Path
from typing import Any, NoReturn

from rankband.waiting import Signal
from rankband_node.deleted import Deleted
from rankband_node.ledger.ledger import Ledger
from rankband_node.ledger.record import Record
from rankband_node.ledger.rows import Table, keys_of
from rankband_node.offload import offload
from rankband_node.storage.disk import Damaged
from rankband_node.storage.position import index_of
from rankband_node.storage.shelf import Shelf, Storage
from rankband_node.storage.wal import Wal

_SYNC_SECONDS = 1.0
_RETRY_SECONDS = 1.0
_REPLAY_BYTES = 2**20


class LedgerReplica:
    def __init__(self, storage: Storage, folder: Path) -> None:
        """Opens the snapshot and the log, or creates them. Blocks. `replay` comes next."""
        self._settings = storage.settings
        self.shelf = Shelf(storage, folder, Table)
        saved = self.shelf.saved_state
        self.ledger = Ledger(self.shelf, saved)
        if saved and not Wal.exists(storage.disk, folder):
            raise Damaged(f"the log in {folder} is missing")
        self.wal = Wal(storage.disk, folder, storage.settings.segment_bytes)
        self._purged: int = saved["purged"] if saved else 0  # Deleted leaderboards that are gone.
        self._unsaved_bytes = 0
        self._changed = Signal()
        if not self.wal.holds(self.ledger.position):
            self.wal.close()
            raise Damaged(
                f"the log that ends in {self.wal.newest_file} is damaged: it does not hold record "
                f"{index_of(self.ledger.position)}, where the snapshot ends"
            )

    async def replay(self) -> None:
        """Applies the records that the snapshot does not cover. Needs `run` beside it, to merge."""
        while records := await offload(
            lambda: self.wal.read_after(self.ledger.position, _REPLAY_BYTES)
        ):
            await self.shelf.has_room()
            for position, payload in records:
                self.apply(position, Record.decode(payload), len(payload))

    async def append(self, position: int, payload: bytes) -> None:
        sync = self._settings.fsync == "always"
        await offload(lambda: self.wal.append(position, payload, sync=sync))

    def apply(self, position: int, record: Record, size: int) -> None:
        self.ledger.apply(position, record)
        self._unsaved_bytes += size
        if record.catalog or self._snapshot_is_due():
            self._changed.notify()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.shelf.keep_merging())
            tasks.create_task(self._keep_saving())
            tasks.create_task(self._keep_purging())
            if self._settings.fsync == "everysec":
                tasks.create_task(self._keep_syncing())

    async def _keep_syncing(self) -> NoReturn:
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            await offload(self.wal.sync)

    def _snapshot_is_due(self) -> bool:
        return self._unsaved_bytes >= self._settings.snapshot_log_bytes

    async def _keep_saving(self) -> NoReturn:
        while True:
            await self._changed.until(self._snapshot_is_due)
            if not await self.snapshot():
                await asyncio.sleep(_RETRY_SECONDS)

    async def snapshot(self) -> bool:
        """Saves the ledger, and only then releases the log that the snapshot covers."""
        covered_bytes = self._unsaved_bytes

        def state() -> dict[str, Any]:
            return {**self.ledger.state(), "purged": self._purged}

        # The log is synced first, so that a snapshot is never ahead of it.
        if not await self.shelf.snapshot(state, first=self.wal.sync):
            return False
        self._unsaved_bytes -= covered_bytes
        covered = self.shelf.saved_state["position"]
        await offload(lambda: self.wal.release(covered, self._settings.kept_log_bytes))
        return True

    async def _keep_purging(self) -> NoReturn:
        while True:
            await self._changed.until(lambda: Deleted(self.ledger.catalog).count > self._purged)
            await self._purge(Deleted(self.ledger.catalog))
            await self.snapshot()  # The last one holds on to the files that were rewritten.

    async def _purge(self, deleted: Deleted) -> None:
        await self.shelf.purge(Table.HISTORY, deleted.spared)
        for table in Table:
            if table is not Table.HISTORY:
                await self.shelf.purge(table, lambda rows: deleted.spared(keys_of(rows)))
        self._purged = deleted.count

    def close(self) -> None:
        self.wal.close()
