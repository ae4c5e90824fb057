"""A node's presence in the store, and its part in the election of the coordinator."""

import asyncio
import contextlib
import logging
from dataclasses import replace
from typing import NoReturn

from rankband.errors import Error
from rankband.model.map import Node
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.records import Holder
from rankband_coordinator.metadata.store import (
    ABSENT,
    NEVER,
    StoreRefused,
    StoreUnavailable,
    Transaction,
)
from rankband_coordinator.timing import LEASE_SECONDS, RENEW_SECONDS

log = logging.getLogger(__name__)

_TRY_WRITING_SECONDS = 2.0


class Membership:
    def __init__(self, metadata: MetadataCache, node: Node) -> None:
        self._metadata = metadata
        self._store = metadata.store
        self._node = node
        self._holder: Holder | None = None
        self._leaving = False
        self.memory_full = self.disk_full = False  # The other nodes are told at the next renewal.
        self._has_resigned = False

    @property
    def has_joined(self) -> bool:
        state = self._metadata.state
        return self._holder in state.holders and state.nodes.get(self._node.id) == self._node

    @property
    def is_coordinator(self) -> bool:
        """May be out of date. The coordinator's transactions check again in the store."""
        return self._holder is not None and self._metadata.state.coordinator == self._holder

    async def check_unique(self) -> None:
        """Refuses to be a twin of a running node, as a copy of its data directory would be."""
        metadata, me = self._metadata, self._node

        def twin() -> str:
            known = metadata.state.nodes.get(me.id)
            elsewhere = known and me.id in metadata.state.live and known.address != me.address
            return known.address if known and elsewhere else ""

        if twin():
            with contextlib.suppress(StoreUnavailable):  # An unused lease lapses by itself.
                await self._renew(await self._store.grant_lease(LEASE_SECONDS))
        # A node that was killed, and has come back at another address, outlives its old lease.
        if not await metadata.changed.until(lambda: not twin(), 3 * metadata.lease_seconds):
            raise Error(
                f"node {me.id} is already running at {twin()}: is this a copy of its directory?"
            )

    async def check_release(self) -> None:
        """Refuses to join nodes that would stop at this one's records, or misread its logs."""
        metadata = self._metadata

        def older() -> list[str]:
            others = (holder for holder in metadata.state.holders if holder.node != self._node.id)
            return [holder.node for holder in others if holder.writes_format < records.FORMAT]

        if not await metadata.changed.until(lambda: not older(), 3 * metadata.lease_seconds):
            raise Error(
                f"{metadata.state.name_of(older()[0])} runs an older release, which cannot share a "
                "cluster with this one: stop all nodes, and then start them upgraded"
            )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_renewing())
            tasks.create_task(self._keep_trying_to_write())

    async def _keep_renewing(self) -> NoReturn:
        was_vacant = False
        while True:
            with contextlib.suppress(StoreUnavailable):
                if not (self._holder and await self._renew(self._holder.lease)):
                    await self._join()
                elif self._is_missing(self._holder):
                    await self._register(self._holder)
                elif self._has_news(self._holder):
                    await self._announce(self._holder)
                vacant = not self._metadata.state.coordinator
                if self._holder and vacant and (was_vacant or not self._has_resigned):
                    await self._stand_for_election(self._holder)
                was_vacant = vacant
            await self._pause()

    async def _renew(self, lease: int) -> bool:
        """False if the lease has lapsed."""
        metadata, asked_at = self._metadata, asyncio.get_running_loop().time()
        if not (seconds := await self._store.renew_lease(lease)):
            return False
        if (seconds := max(seconds, LEASE_SECONDS)) != metadata.lease_seconds:
            log.warning("etcd grants leases of %d s, so a failover takes that long", seconds)
            metadata.lease_seconds = seconds
        # Until the watch has shown this lease, the state may lack a failover from before it.
        if not metadata.trouble and self._is_shown(lease):
            metadata.leased_until = asked_at + seconds
        return True

    async def _keep_trying_to_write(self) -> NoReturn:
        """Reads and renewals work in an etcd that is full, or for a user who may only read.

        etcd checks a transaction's writes before its expectations, so this one changes nothing.
        """
        metadata, key = self._metadata, records.LIVE + self._node.id
        while True:
            try:
                await self._store.commit(Transaction({key: NEVER}, {key: b""}))
                metadata.refusal = ""
            except StoreRefused as error:
                refusal = f"nothing can fail over, move or be created: {error}"
                if refusal != metadata.refusal:
                    log.error("%s", refusal)
                metadata.refusal = refusal
            except StoreUnavailable:
                pass  # The watch reports that.
            await asyncio.sleep(_TRY_WRITING_SECONDS)

    async def _pause(self) -> None:
        """Until the next renewal is due, or the coordinator's seat falls vacant."""
        seen = self._metadata.state.coordinator
        await self._metadata.changed.until(
            lambda: seen and not self._metadata.state.coordinator, RENEW_SECONDS
        )

    async def _join(self) -> None:
        self._holder = None
        holder = Holder(
            self._node.id,
            await self._store.grant_lease(LEASE_SECONDS),
            writes_format=records.FORMAT,
        )
        await self._register(holder)
        await self._metadata.changed.until(lambda: self._is_shown(holder.lease), RENEW_SECONDS)
        await self._renew(holder.lease)

    def _is_shown(self, lease: int) -> bool:
        return any(holder.lease == lease for holder in self._metadata.state.holders)

    def _is_missing(self, holder: Holder) -> bool:
        """A put under an earlier lease may have landed late, and taken the key when that lapsed."""
        known = self._metadata.state.nodes.get(self._node.id)
        return known != self._node or not self._is_shown(holder.lease)

    def _has_news(self, holder: Holder) -> bool:
        shown = next(each for each in self._metadata.state.holders if each.lease == holder.lease)
        return (shown.memory_full, shown.disk_full) != (self.memory_full, self.disk_full)

    async def _register(self, holder: Holder) -> None:
        await self._announce(holder)
        # Second, because the coordinator may drop the record of a node that is not live.
        put = {records.NODES + self._node.id: records.encode(self._node)}
        await self._store.commit(Transaction(put=put))
        self._holder = holder
        self._metadata.changed.notify()

    async def _announce(self, holder: Holder) -> None:
        told = replace(
            holder, leaving=self._leaving, memory_full=self.memory_full, disk_full=self.disk_full
        )
        put = {records.LIVE + self._node.id: records.encode(told)}
        await self._store.commit(Transaction(put=put, lease=holder.lease))

    async def begin_leaving(self) -> bool:
        """Asks the cluster to take over this node's partitions. False if the store is away."""
        self._leaving = True
        with contextlib.suppress(StoreUnavailable):
            if self._holder:
                await self._announce(self._holder)
                return True
        return False

    async def _stand_for_election(self, holder: Holder) -> None:
        key = records.COORDINATOR
        claim = Transaction({key: ABSENT}, {key: records.encode(holder)}, lease=holder.lease)
        if await self._store.commit(claim):
            self._has_resigned = False
            log.info("this node is now the coordinator")

    async def resign(self, why: str) -> None:
        """Gives up the coordinator's seat, and lets the others stand first from now on."""
        key, state = records.COORDINATOR, self._metadata.state
        if self.is_coordinator:
            self._has_resigned = True
            with contextlib.suppress(StoreUnavailable):
                if await self._store.commit(Transaction(state.revisions(key), delete=(key,))):
                    log.warning("this node is no longer the coordinator: %s", why)

    async def leave(self) -> None:
        """Gives up the lease, so that the others need not wait for it to lapse."""
        if self._holder:
            with contextlib.suppress(StoreUnavailable):
                await self._store.revoke_lease(self._holder.lease)
