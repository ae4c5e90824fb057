"""The coordinator's job that closes periods, makes them final and expires them.

Nothing waits for it to roll a window over: partitions and clients go by the time alone.
"""

import contextlib
from collections.abc import Iterator, Sequence

from rankband.errors import Outdated, Unavailable, quoted
from rankband.model.definition import Definition
from rankband_coordinator.catalog import leaderboards, period_lifecycle
from rankband_coordinator.catalog.barrier import Barrier, logged_everywhere
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import StoreUnavailable, Transaction
from rankband_coordinator.reconciler import Failures, Job, Lane, Share
from rankband_node.host import Host
from rankband_node.moderation.rollback import rollbacks

_TICK_SECONDS = 0.2  # The job polls the clock, as a sleep would miss a clock that is set.
_BARRIER_SECONDS = 2.0


def period_lane(host: Host) -> Lane:
    return Lane(_PeriodJobs(host).find, _TICK_SECONDS)


class _PeriodJobs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._router = host.session.router
        self._barrier: Barrier | None = None  # One serves all the batches of a round.
        self._has_asked = False

    async def find(self, state: ClusterState) -> list[Job]:
        await period_lifecycle.look_ahead(state.catalog)
        self._barrier, self._has_asked, advance = None, False, self._advance
        return [
            Job(f"move on the periods of {quoted(each.name)}", Share(advance, each.id))
            for each in period_lifecycle.due(state.catalog, self._host.clock())
        ]

    async def _advance(self, ids: Sequence[int], failures: Failures) -> None:
        metadata = self._host.metadata
        known = metadata.state.catalog
        waiting = map(period_lifecycle.awaits_barrier, filter(None, map(known.by_id.get, ids)))
        if not self._has_asked and any(waiting):
            self._has_asked = True
            with contextlib.suppress(Unavailable):  # The other leaderboards' periods still close.
                self._barrier = await self._router.retrying(
                    _BARRIER_SECONDS, lambda: logged_everywhere(self._router, known.revision)
                )

        def decide(state: ClusterState) -> Transaction | None:
            return leaderboards.redefine(state, self._changed(state, ids, failures))

        if not any(self._changed(metadata.state, ids, failures)):
            raise Outdated("they all wait for a partition, a moderator or their teams")
        with contextlib.suppress(StoreUnavailable):  # The status already says that etcd is away.
            await self._host.commit_as_leader(decide)

    def _changed(
        self, state: ClusterState, ids: Sequence[int], failures: Failures
    ) -> Iterator[Definition]:
        now_us, busy = self._host.clock(), rollbacks.busy(state)
        for old in filter(None, map(state.catalog.by_id.get, ids)):
            new = old
            with failures.of(old.id):
                if period_lifecycle.due_us(old) <= now_us:
                    new = period_lifecycle.advanced(
                        state.catalog, old, now_us, self._barrier, may_seal=old.id not in busy
                    )
            if new != old:
                yield new
