"""The store of a node without etcd: one SQLite file that only this process uses."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from rankband.concurrency.waiting import Signal
from rankband.errors import Error, Unavailable
from rankband_coordinator.metadata.store import ABSENT, Item, Transaction, Update

_FORMAT = 1
_LEASE = 1  # The only lease, which lasts as long as the process.


class SqliteStore:
    """Commits on the event loop: the map of one node changes only when an operator acts.

    A deleted key stays as a row with no value, which is how a watch learns of it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._changed = Signal()
        if not path.exists():
            path.touch(0o600)  # The map holds signing secrets. SQLite's journal gets the same mode.
        with self._naming_the_file(Error):
            self._db = sqlite3.connect(path)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > _FORMAT:
                raise Error(f"{path} has format {found}; this release reads up to {_FORMAT}")
            self._db.execute("PRAGMA synchronous = EXTRA")
            if not found:
                self._db.executescript(
                    "BEGIN; CREATE TABLE items (key TEXT PRIMARY KEY, value BLOB, revision INTEGER,"
                    f" leased INTEGER); PRAGMA user_version = {_FORMAT}; COMMIT"
                )
            with self._db:
                self._db.execute("CREATE INDEX IF NOT EXISTS by_revision ON items (revision)")
                self._db.execute("UPDATE items SET value = NULL, leased = 0 WHERE leased")
            (self._revision,) = self._db.execute(
                "SELECT ifnull(max(revision), 0) FROM items"
            ).fetchone()

    @contextlib.contextmanager
    def _naming_the_file(self, kind: type[Error]) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise kind(f"cannot use {self._path}: {error}") from None

    def _select(self, condition: str, *arguments: object) -> Update:
        with self._naming_the_file(Error):
            rows = self._db.execute(
                f"SELECT key, value, revision FROM items WHERE {condition}", arguments
            )
            items = {key: None if value is None else Item(value, at) for key, value, at in rows}
        return Update(self._revision, items)

    async def read(self, prefix: str) -> Update:
        return self._select("value NOT NULL AND key >= ?1 AND key < ?1 || char(1114111)", prefix)

    async def watch(self, after: int) -> AsyncIterator[Update]:
        seen = Update(after, {})

        def has_news() -> bool:
            return bool(self._revision > seen.revision)

        while await self._changed.until(has_news):
            seen = self._select("revision > ?", seen.revision)
            yield seen

    async def commit(self, transaction: Transaction) -> int | None:
        for key, expected in transaction.expect.items():
            item = self._select("key = ?", key).items.get(key)
            if (item.revision if item else ABSENT) != expected:
                return None
        revision: int = self._revision + 1
        writes = {**transaction.put, **dict.fromkeys(transaction.delete)}
        rows = [(key, value, revision, transaction.lease) for key, value in writes.items()]
        with self._naming_the_file(Unavailable), self._db:
            self._db.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", rows)
        self._revision = revision
        self._changed.notify()
        return revision

    async def compact(self, revision: int) -> None:
        with self._naming_the_file(Unavailable):
            self._db.execute("VACUUM")

    async def grant_lease(self, seconds: int) -> int:
        return _LEASE

    async def renew_lease(self, lease: int) -> bool:
        return True

    async def revoke_lease(self, lease: int) -> None:
        """Leased keys are dropped when the file is next opened."""

    async def close(self) -> None:
        self._db.close()
