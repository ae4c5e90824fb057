"""A node's copy of the store, kept current by a watch."""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import NoReturn

from rankband.concurrency.waiting import Signal
from rankband.errors import Busy, Error, Outdated
from rankband.model.definition import Definition
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.bootstrap import NOT_CREATED
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Item, Store, StoreUnavailable, Transaction, Update
from rankband_coordinator.timing import LEASE_SECONDS
from rankband_protos.internal.client_pb2 import DefinitionRef

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.2
_WATCH_LAG_SECONDS = 2.0
_FEW_PARTITIONS = 64
_REST_SECONDS = 0.0004  # For each partition, after a new state.
_SLICE_RECORDS = 128  # Decoded in one turn of the event loop.
_SLICE_BYTES = 2**20

Decide = Callable[[ClusterState], Transaction | None]  # None if there is nothing to do.


class MetadataCache:
    """While the store is away, `state` stays as it was, and the node goes on serving from it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.state = ClusterState()
        self.loaded = False
        self.trouble = "the node has not read the map yet"  # Empty while the watch is running.
        self.refusal = ""  # Why the store takes no writes from this node, if it does not.
        self.suspicion = ""  # What `isolation` will be once the lease has run out.
        self.lease_seconds = LEASE_SECONDS  # As granted. A dead node counts as live for so long.
        self.leased_until = -math.inf  # By the loop's clock. No failover replaces it before then.
        self.changed = Signal()
        self._pending: ClusterState | None = None
        self._is_resting = False

    @property
    def isolation(self) -> str:
        """Set while the store is away and `state` may have been overtaken."""
        is_leased = asyncio.get_running_loop().time() < self.leased_until
        return "" if is_leased else self.suspicion

    def problems(self) -> list[str]:
        """What is wrong with the store, as this node sees it."""
        return list(dict.fromkeys(filter(None, [self.refusal, self.trouble, self.isolation])))

    async def run(self) -> NoReturn:
        while True:
            try:
                self._install(newest := await _updated(ClusterState(), await self.store.read("")))
                async for update in self.store.watch(newest.revision):
                    self._offer(newest := await _updated(newest, update))
            except StoreUnavailable as error:
                if self.trouble != str(error):
                    log.warning("%s; trying again", error)
                self.trouble = str(error)
                await asyncio.sleep(_RETRY_SECONDS)

    def _offer(self, state: ClusterState | None) -> None:
        """Each new state wakes every partition, so with many of them changes come in together."""
        if self._is_resting:
            self._pending = state
        elif state and state.revision > self.state.revision:
            self._install(state)
            if len(state.partitions) > _FEW_PARTITIONS:
                self._is_resting, seconds = True, len(state.partitions) * _REST_SECONDS
                asyncio.get_running_loop().call_later(seconds, self._end_rest)

    def _end_rest(self) -> None:
        pending, self._pending, self._is_resting = self._pending, None, False
        self._offer(None if self.trouble else pending)

    def _install(self, state: ClusterState) -> None:
        old, new = self.state.cluster, state.cluster
        if old and new and old.id == new.id and state.revision < self.state.revision:
            raise Error(
                f"the map has revision {state.revision}, but this node has seen revision "
                f"{self.state.revision}: the map was restored from an older copy"
            )
        self.state, self.loaded, self.trouble = state, True, ""
        self.changed.notify()

    async def next_state(self, seen: ClusterState, seconds: float | None = None) -> None:
        await self.changed.until(lambda: self.state is not seen, seconds)

    async def reach(self, revision: int) -> ClusterState:
        """The state, once it includes a revision that the caller has heard of."""
        if self.loaded and self.state.revision >= revision:
            return self.state
        if not await self.changed.until(
            lambda: self.loaded and self.state.revision >= revision, _WATCH_LAG_SECONDS
        ):
            raise StoreUnavailable(self.trouble or "the node's copy of the map is behind")
        return self.state

    async def definition(self, reference: DefinitionRef) -> Definition:
        """The definition that a caller has encoded its request with, if that is the current one."""
        state, revision = self.state, reference.revision
        if not self.loaded or state.revision < revision:
            state = await self.reach(revision)
        definition = state.catalog.by_id.get(reference.id)
        if not definition or definition.revision != revision:
            raise Outdated("the leaderboard has been changed or deleted")
        return definition

    async def mapped(self) -> ClusterState:
        """The state, which has a map."""
        state = await self.reach(0)
        if not state.map:
            raise Busy("the cluster is starting" if state.cluster else NOT_CREATED)
        return state

    async def current(self, key: str) -> ClusterState:
        """The state, once it includes the last write to `key`."""
        item = (await self.store.read(key)).items.get(key)
        return await self.reach(item.revision if item else 0)

    async def commit(self, transaction: Transaction, *, leader: str = "") -> bool:
        """False if an expectation failed. Otherwise `state` has the change when this returns.

        A job of the coordinator gives its node's id as `leader`. Its transaction then fails if
        another node has been elected, even if this one has not heard of that yet.
        """
        if leader:
            if not (self.state.coordinator and self.state.coordinator.node == leader):
                raise Outdated("this node is no longer the coordinator")
            transaction = transaction.joined(Transaction(self.state.revisions(records.COORDINATOR)))
        if revision := await self.store.commit(transaction):
            await self.reach(revision)
        return bool(revision)

    async def change(self, key: str, decide: Decide, *, leader: str = "") -> ClusterState:
        """Commits what `decide` makes of the state, deciding again whenever it loses a race.

        `key` is the one that every rival transaction writes. Returns a state that has the change.
        """
        while True:
            state = await self.current(key)
            transaction = decide(state)
            if transaction is None:
                return state
            if await self.commit(transaction, leader=leader):
                return self.state
            await self.reach(state.revision + 1)


async def _updated(state: ClusterState, update: Update) -> ClusterState:
    """Decodes a large update in slices, so that calls and the lease's renewal go on meanwhile."""
    items: dict[str, Item | None] = {}
    size = 0
    for key, item in update.items.items():
        if len(items) >= _SLICE_RECORDS or size >= _SLICE_BYTES:
            state, items, size = state.updated(Update(update.revision, items)), {}, 0
            await asyncio.sleep(0)
        items[key] = item
        size += len(item.value) if item else 0
    return state.updated(Update(update.revision, items))
