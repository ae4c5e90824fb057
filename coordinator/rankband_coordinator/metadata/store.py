"""The small interface to where the map is kept: etcd for a cluster, SQLite for one node."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from rankband.errors import Busy

ABSENT = 0  # The revision of a key that does not exist.
NEVER = -1  # A revision that no key has.


class StoreUnavailable(Busy):
    """The store did not answer. A transaction that fails like this may still land."""


class StoreRefused(StoreUnavailable):
    """The store answered that it will not do this, as when it is full or the user may not."""


@dataclass(frozen=True)
class Item:
    value: bytes
    revision: int  # Of the transaction that last wrote it.


@dataclass(frozen=True)
class Update:
    """Some keys as of a revision. None stands for a key that was deleted."""

    revision: int
    items: Mapping[str, Item | None]


@dataclass(frozen=True)
class Transaction:
    """Writes that happen together, and only if every key in `expect` is at that revision."""

    expect: Mapping[str, int] = field(default_factory=dict)
    put: Mapping[str, bytes] = field(default_factory=dict)
    delete: tuple[str, ...] = ()
    lease: int = 0  # If set, the keys that are put vanish with this lease.

    def joined(self, other: "Transaction | None") -> "Transaction":
        other = other or Transaction()
        expect, put = {**self.expect, **other.expect}, {**self.put, **other.put}
        return Transaction(expect, put, (*self.delete, *other.delete))


class Store(Protocol):
    async def read(self, key: str, /) -> Update:
        """At least this key, or all with "". No older than any transaction that has returned."""

    def watch(self, after: int) -> AsyncIterator[Update]:
        """Each change after a revision. When it raises `StoreUnavailable`, read and watch anew."""

    async def commit(self, transaction: Transaction) -> int | None:
        """The transaction's revision, or None if an expectation failed."""

    async def compact(self, revision: int) -> None:
        """Forgets the values that had been replaced by this revision, if it has its own file."""

    async def grant_lease(self, seconds: int) -> int: ...

    async def renew_lease(self, lease: int) -> int:
        """For how many seconds the lease now lasts, or 0 if it has lapsed."""

    async def revoke_lease(self, lease: int) -> None: ...

    async def close(self) -> None: ...
