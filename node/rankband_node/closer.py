"""The coordinator's duty that closes periods, makes them final and expires them.

Nothing waits for it to roll a window over: partitions and clients go by the time alone.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence

from rankband.calls.barrier import Barrier, logged_everywhere
from rankband.calls.router import Router
from rankband.definition import Definition
from rankband.errors import Outdated, Unavailable, quoted
from rankband_coordinator import catalog, records, rollbacks, timeline
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import StoreUnavailable, Transaction
from rankband_node.duties import Duty, Failures, Job, Share
from rankband_node.host import Host

_TICK_SECONDS = 0.2  # It looks at the clock, and does not sleep until a time: a clock can be set.
_BARRIER_SECONDS = 2.0

Elected = Callable[[], Awaitable[ClusterState]]


def closing_duty(host: Host, router: Router, elected: Elected) -> Duty:
    return Duty(host.mirror, elected, _Closer(host, router).jobs, _TICK_SECONDS)


class _Closer:
    def __init__(self, host: Host, router: Router) -> None:
        self._host = host
        self._router = router
        self._barrier: Barrier | None = None  # One serves all the batches of a round.
        self._has_asked = False

    async def jobs(self, state: ClusterState) -> list[Job]:
        await timeline.look_ahead(state.catalog)
        self._barrier, self._has_asked, advance = None, False, self._advance
        return [
            Job(f"move on the periods of {quoted(each.name)}", Share(advance, each.id))
            for each in timeline.due(state.catalog, self._host.clock())
        ]

    async def _advance(self, ids: Sequence[int], failures: Failures) -> None:
        mirror = self._host.mirror
        known = mirror.state.catalog
        waiting = map(timeline.awaits_barrier, filter(None, map(known.by_id.get, ids)))
        if not self._has_asked and any(waiting):
            self._has_asked = True
            with contextlib.suppress(Unavailable):  # The other leaderboards' periods still close.
                self._barrier = await self._router.retrying(
                    _BARRIER_SECONDS, lambda: logged_everywhere(self._router, known.revision)
                )

        def decide(state: ClusterState) -> Transaction | None:
            return catalog.redefine(state, self._changed(state, ids, failures))

        if not any(self._changed(mirror.state, ids, failures)):
            raise Outdated("they all wait for a partition or a moderator")
        with contextlib.suppress(StoreUnavailable):  # The status already says that etcd is away.
            await mirror.change(records.CATALOG, decide)

    def _changed(
        self, state: ClusterState, ids: Sequence[int], failures: Failures
    ) -> Iterator[Definition]:
        now_us, busy = self._host.clock(), rollbacks.busy(state)
        for old in filter(None, map(state.catalog.by_id.get, ids)):
            new = old
            with failures.of(old.id):
                if timeline.due_us(old) <= now_us:
                    new = timeline.advanced(old, now_us, self._barrier, may_seal=old.id not in busy)
            if new != old:
                yield new
