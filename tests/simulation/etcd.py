"""A stand-in for etcd, whose writes can time out and land later."""

import asyncio
import itertools

from rankband.concurrency.waiting import Signal
from rankband_coordinator.metadata.store import ABSENT, Item, StoreUnavailable, Transaction, Update
from tests.simulation.network import ETCD, in_the_wires

_CALL_SECONDS = 2.0


class FakeEtcd:
    def __init__(self):
        self.items = {}
        self.updates = []
        self.changed = Signal()
        self.frozen = False
        self.hang_ups = 0  # Each breaks every watch.
        self.shortest_lease = 0  # A request for less is raised to this many seconds.
        self._leases = {}
        self._leased = {}
        self._lease_ids = itertools.count(1)

    @property
    def revision(self):
        return len(self.updates)

    def copy(self):
        """As it would be after every lease had lapsed."""
        copy = FakeEtcd()
        copy.items, copy.updates = dict(self.items), list(self.updates)
        copy.commit(Transaction(delete=tuple(self._leased)))
        return copy

    def read(self, key):
        keys = self.items.keys() & {key} if key else self.items
        return Update(self.revision, {each: self.items[each] for each in keys})

    def commit(self, transaction):
        if transaction.lease and transaction.lease not in self._leases:
            return StoreUnavailable("requested lease not found")
        for key, revision in transaction.expect.items():
            if (self.items[key].revision if key in self.items else ABSENT) != revision:
                return None
        puts = {key: Item(value, self.revision + 1) for key, value in transaction.put.items()}
        changes = {**puts, **dict.fromkeys(transaction.delete)}
        self.items = {key: item for key, item in (self.items | changes).items() if item}
        leased = self._leased | dict.fromkeys(puts, transaction.lease)
        self._leased = {key: lease for key, lease in leased.items() if lease and key in self.items}
        self.updates.append(Update(self.revision + 1, changes))
        self.changed.notify()
        return self.revision

    def grant(self, seconds):
        lease = next(self._lease_ids)
        self._leases[lease] = max(seconds, self.shortest_lease), None
        self.renew(lease)
        return lease

    def renew(self, lease):
        if lease not in self._leases:
            return 0
        seconds, lapse = self._leases[lease]
        if lapse:
            lapse.cancel()
        self._leases[lease] = (
            seconds,
            asyncio.get_running_loop().call_later(seconds, self.revoke, lease),
        )
        return seconds

    def revoke(self, lease):
        self._leases.pop(lease, None)
        if keys := tuple(key for key, holder in self._leased.items() if holder == lease):
            self.commit(Transaction(delete=keys))


class FakeStore:
    """One process's connection to the fake etcd."""

    def __init__(self, etcd, wires, process):
        self._etcd, self._wires, self._process = etcd, wires, process

    async def _call(self, operation, *arguments, seconds=_CALL_SECONDS):
        if self._process.dead:
            raise asyncio.CancelledError

        async def round_trip():
            await self._wires.cross(self._process.name, ETCD)
            await self._etcd.changed.until(lambda: not self._etcd.frozen)
            result = operation(*arguments)
            await self._wires.cross(ETCD, self._process.name)
            return result

        trip = in_the_wires(round_trip())
        if not (await asyncio.wait([trip], timeout=seconds))[0]:
            raise StoreUnavailable("cannot use etcd: Deadline Exceeded")
        if isinstance(trip.result(), StoreUnavailable):
            raise trip.result()
        return trip.result()

    async def read(self, key):
        return await self._call(self._etcd.read, key)

    async def watch(self, after):
        etcd, seen, hang_ups = self._etcd, [after], self._etcd.hang_ups
        while await etcd.changed.until(lambda: etcd.revision > seen[0] and not etcd.frozen):
            if etcd.hang_ups != hang_ups:
                raise StoreUnavailable("cannot use etcd: the watch has ended")
            updates, seen[0] = etcd.updates[seen[0] :], etcd.revision
            await self._wires.cross(ETCD, self._process.name)
            for update in updates:
                yield update

    async def commit(self, transaction):
        return await self._call(self._etcd.commit, transaction)

    async def compact(self, revision):
        pass

    async def grant_lease(self, seconds):
        return await self._call(self._etcd.grant, seconds)

    async def renew_lease(self, lease):
        return await self._call(self._etcd.renew, lease, seconds=0.6)

    async def revoke_lease(self, lease):
        await self._call(self._etcd.revoke, lease)

    async def close(self):
        pass
