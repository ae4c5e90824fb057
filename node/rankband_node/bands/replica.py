"""One band on this node: built from the ledger or loaded from its snapshot, then kept current."""

import asyncio
import contextlib
import logging
import math
import random
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NoReturn

from rankband.concurrency.waiting import Signal
from rankband.errors import Busy, Moved, Retry
from rankband.model.map import Band
from rankband.timing import BROKEN_FEED_SECONDS, CHANGING_FEED_SECONDS, SLOW_FEED_SECONDS
from rankband_coordinator.report import BandReport
from rankband_coordinator.tasks import contained, first_cause
from rankband_node.bands.copy import Copy
from rankband_node.bands.feed import FOLLOWING, LOST, Feed
from rankband_node.bands.meter import Meter, quantiles
from rankband_node.bands.undo import Undo
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.ledger.purge_filter import PurgeFilter, is_worth_purging
from rankband_node.ledger.rows import Table
from rankband_node.storage.disk import Damaged
from rankband_node.storage.position import epoch_of, index_of
from rankband_node.storage.run_store import RunStore
from rankband_node.storage.sorted_set import Level, View

log = logging.getLogger(__name__)

_KEYS = "keys"
_COPIES_AT_ONCE = 4
_REST = 24  # A step leaves a source alone for this many times as long as a piece took.
_LONGEST_REST_SECONDS = 0.5
_RETRY_SECONDS = 0.1
_HOUSEKEEPING_SECONDS = 0.5


class BandReplica:
    def __init__(self, host: Host, band: Band, folder: Path, changed: Signal) -> None:
        """`changed` is notified when the band starts or stops following, or begins to serve."""
        self.band = band
        self.undo: Undo | None = None  # Set while the band follows the feeds.
        self.catching_up: set[int] = set()  # Partitions whose newest position it has yet to reach.
        self.broken_feeds: set[int] = set()
        self.run_store: RunStore | None = None
        self.trouble = ""
        self._host, self._storage, self._settings = host, host.storage, host.storage.settings
        self._folder = folder
        self._metadata = host.metadata
        self._changed = changed
        self._moved_on = Signal()
        self._whole = False  # Every partition's copy is in.
        self._condemned = ""  # Why the band must be built again.
        self._copies: Sequence[Copy] = ()
        self._moved_since: dict[int, float] = {}  # Partitions whose primary is changing.
        self.meter = Meter(asyncio.get_running_loop().time())
        self._following_since = math.inf

    async def run(self) -> NoReturn:
        while True:
            try:
                await contained(self._live())
            except* Retry as retries:
                log.debug("band %d starts again: %s", self.band.id, first_cause(retries))
            except* Damaged as damage:
                log.warning("%s; building band %d again", first_cause(damage), self.band.id)
            except* OSError as errors:
                self.trouble = (
                    f"cannot use the folder of band {self.band.id}: {first_cause(errors)}"
                )
                await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            self.stop()
            with contextlib.suppress(OSError):  # The next attempt meets it too, and reports it.
                await offload(lambda: self._storage.disk.remove(self._folder))
            await asyncio.sleep(_RETRY_SECONDS)

    def stop(self) -> None:
        self.undo, self._whole, self._condemned, self._copies = None, False, "", ()
        self._moved_on.notify()
        self._changed.notify()

    async def _live(self) -> None:
        self.run_store = run_store = await offload(
            lambda: RunStore(self._storage, self._folder, [_KEYS])
        )
        self.trouble = ""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(run_store.keep_merging())
            tasks.create_task(self._keep_trimming())
            if run_store.saved_state:
                self._follow_from(run_store.saved_state["cut"])
            else:
                await self._build(run_store)
            self._whole = True
            self._changed.notify()
            tasks.create_task(self._keep_saving(run_store))
            await self._moved_on.until(lambda: self._condemned)
            raise Damaged(self._condemned)

    def condemn(self, why: str) -> None:
        self._condemned = why
        self._moved_on.notify()

    def _follow_from(self, positions: Sequence[int]) -> Undo:
        self.undo = Undo(positions)
        self.catching_up = set(range(len(positions)))
        self.broken_feeds, self._moved_since = set(), {}
        self._following_since = asyncio.get_running_loop().time()
        self._changed.notify()
        return self.undo

    async def _build(self, run_store: RunStore) -> None:
        """The one way to make a band: copy its range from each partition, and follow from there.

        Changes add up in any order, so the band follows while the copies are still arriving.
        """
        turns, clock = asyncio.Semaphore(_COPIES_AT_ONCE), asyncio.get_running_loop().time
        sources: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._copies = copies = [
            Copy(self._host, self.band, n) for n in self._metadata.state.partitions
        ]

        async def copy_rest(copy: Copy) -> None:
            while not copy.done:
                async with sources[copy.source]:
                    async with turns:
                        while not await run_store.has_room():  # noqa: ASYNC110
                            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
                        began = clock()
                        run_store.apply(_KEYS, await copy.next_piece())
                    if not (copy.done or self._is_awaited()):
                        await asyncio.sleep(min(_REST * (clock() - began), _LONGEST_REST_SECONDS))

        self._follow_from([await copy.begin() for copy in copies])
        async with asyncio.TaskGroup() as tasks:
            for copy in copies:
                tasks.create_task(copy_rest(copy))

    def _is_awaited(self) -> bool:
        """The map already sends reads here. A step, in contrast, is in no hurry."""
        bands = self._metadata.state.bands
        return any(b.id == self.band.id and self._host.node_id in b.nodes for b in bands)

    def take(self, feed: Feed, now: float) -> list[int]:
        """Applies what fits the band's positions. Returns the partitions that it must pull."""
        undo, run_store, band = self.undo, self.run_store, self.band.id
        if not (undo and run_store):
            return []
        if run_store.is_behind:
            return [stretch.partition for stretch in feed.stretches]
        is_recovering = bool(self.catching_up or self.broken_feeds or self._moved_since)
        was_serving, positions, levels, gaps = self.serving, undo.positions, [], []
        settled = undo.settled if feed.settled else None
        for partition, after, position, newest, changes, state, prerequisites in feed.stretches:
            own = positions[partition]
            if state != FOLLOWING:
                self._not_fed(partition, now, is_lost=state == LOST and own == after)
                continue
            # Only one primary writes an epoch, so a position of the same one is in its log.
            if own == after or (after < own < position and epoch_of(own) == epoch_of(position)):
                if band in changes:
                    levels += undo.note(partition, changes[band], now)
                for at, needed in prerequisites:
                    undo.require(partition, at, needed, now)
                own = positions[partition] = position
            if own < newest:
                gaps.append(partition)
            if settled and own >= position > settled[partition]:
                settled[partition] = position
            if is_recovering and own >= position:
                if own >= newest and partition in self.catching_up:
                    undo.refuse_before(partition, own)  # The band lacks earlier prerequisites.
                self._fed(partition, is_current=own >= newest)
        if levels:
            run_store.apply(_KEYS, joined := Level.joined(levels))
            if was_serving:
                self.meter.wrote(joined)
        self._moved_on.notify()
        if not was_serving and self.serving:
            self._changed.notify()
        return gaps

    def _fed(self, partition: int, *, is_current: bool) -> None:
        self._moved_since.pop(partition, None)
        self.broken_feeds.discard(partition)
        if is_current:
            self.catching_up.discard(partition)

    def _not_fed(self, partition: int, now: float, *, is_lost: bool) -> None:
        if is_lost:
            self.condemn("the ledger's log no longer reaches back to the band's cut")
        # A handover is brief, and must not make answers inexact.
        since = self._moved_since.setdefault(partition, now)
        if self._condemned or now - since > CHANGING_FEED_SECONDS:
            self.broken_feeds.add(partition)

    def feeds_broke(self, partitions: Collection[int]) -> None:
        self.broken_feeds.update(partitions)
        self._moved_on.notify()

    @property
    def serving(self) -> bool:
        return self._whole and not self.catching_up

    def lacks(self, cut: Sequence[int]) -> set[int]:
        """The partitions for which a read at this cut would have to wait."""
        return self.undo.short_of(cut) | self.catching_up if self.undo else set()

    async def reach(self, cut: Sequence[int]) -> None:
        """Waits for the cut, and gives up soon if the feeds that it needs are broken."""
        if self._whole and not await self._moved_on.until(
            lambda: not self.lacks(cut), BROKEN_FEED_SECONDS
        ):
            await self._moved_on.until(
                lambda: self.lacks(cut) <= self.broken_feeds, SLOW_FEED_SECONDS
            )

    def if_well(self) -> tuple[View, Undo] | None:
        """`now`, if the band serves and no feed is broken."""
        if (
            self._whole
            and self.undo
            and self.run_store
            and not (self.catching_up or self.broken_feeds)
        ):
            return self.run_store.sets[_KEYS].view(), self.undo
        return None

    def now(self) -> tuple[View, Undo]:
        """Raises if the band cannot answer."""
        if not (self._whole and self.undo and self.run_store):
            raise Moved(
                f"band {self.band.id} is retired or not yet built; see `rankband cluster status`"
            )
        if not self.catching_up <= self.broken_feeds:
            raise Busy(f"band {self.band.id} is catching up with the ledger")
        return self.run_store.sets[_KEYS].view(), self.undo

    @property
    def nbytes(self) -> int:
        return self.run_store.sets[_KEYS].nbytes if self.run_store else 0

    def report(self) -> BandReport:
        if not (self.run_store and self.undo):
            return BandReport(self.band.id)
        view, now = self.run_store.sets[_KEYS].view(), asyncio.get_running_loop().time()
        if not self._whole:
            built = sum(copy.progress for copy in self._copies) / len(self.undo.positions)
            return BandReport(self.band.id, built=built, nbytes=view.nbytes)
        writes, reads = self.meter.rates(now, self._metadata.state.tuning.period_seconds)
        followed = now - self._following_since >= self._settings.undo_seconds
        return BandReport(
            self.band.id,
            view.size,
            self.serving,
            ready_for_cutover=self.serving and followed and not self.broken_feeds,
            built=1.0,
            records=sum(map(index_of, self.undo.positions)),
            nbytes=view.nbytes,
            writes=writes,
            reads=reads,
            quantiles=[key.hex() for key in quantiles(view)],
            hot_keys=[key.hex() for key in self.meter.hot_keys()],
        )

    async def _keep_trimming(self) -> NoReturn:
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            if self.undo:
                now = asyncio.get_running_loop().time()
                self.undo.trim(now - self._settings.undo_seconds)
                self.meter.tick(now)

    async def _keep_saving(self, run_store: RunStore) -> NoReturn:
        while True:
            # Not all bands at one moment, as their syncs together would hold up the logs'.
            await asyncio.sleep(self._settings.band_snapshot_seconds * random.uniform(0.8, 1))
            for table in (Table.HISTORY, Table.ENTRIES):
                await PurgeFilter.prepare(self._metadata.state.catalog, table)
            if purging := self._holds_waste(run_store):
                await run_store.purge(_KEYS, PurgeFilter(self._metadata.state.catalog).spared)
            await self.save(even_if_idle=purging)

    def _holds_waste(self, run_store: RunStore) -> bool:
        catalog, view = self._metadata.state.catalog, run_store.sets[_KEYS].view()
        deleted = PurgeFilter(catalog, Table.HISTORY).count_in(view)
        return deleted > 0 or is_worth_purging(PurgeFilter(catalog).count_in(view), view)

    async def scrub(self, cut: Sequence[int]) -> None:
        """Rewrites the band, so that no run holds a key that was removed by this cut."""
        if not (self.serving and self.run_store) or self.lacks(cut):
            raise Busy(f"band {self.band.id} has not caught up")
        self.meter.clear_keys()
        await self.run_store.purge(_KEYS, PurgeFilter(self._metadata.state.catalog).spared)
        await self.save(even_if_idle=True)
        if self.run_store.trouble:
            raise Busy(self.run_store.trouble)

    async def save(self, *, even_if_idle: bool = False) -> None:
        run_store, undo = self.run_store, self.undo
        if (
            self._whole
            and run_store
            and undo
            and (
                even_if_idle
                or run_store.trouble
                or run_store.saved_state != {"cut": undo.positions}
            )
        ):
            await run_store.snapshot(lambda: {"cut": list(undo.positions)})
