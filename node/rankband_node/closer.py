"""The coordinator's loop that closes periods, makes them final and expires them.

Nothing waits for it to roll a window over: partitions and clients go by the time alone.
"""

import contextlib
from collections.abc import Awaitable, Callable
from typing import NoReturn

from rankband.calls.barrier import logged_everywhere
from rankband.calls.router import Router
from rankband.errors import Unavailable
from rankband.periods import NEVER_US
from rankband_coordinator import records, timeline
from rankband_coordinator.state import ClusterState
from rankband_node.host import Host

_TICK_SECONDS = 0.2  # It looks at the clock, and does not sleep until a time: a clock can be set.
_BARRIER_SECONDS = 2.0


async def keep_closing(
    host: Host, router: Router, elected: Callable[[], Awaitable[ClusterState]]
) -> NoReturn:
    seen, due_us = None, NEVER_US
    while True:
        state = await elected()
        if state is not seen:
            seen = state
            due_us = min(map(timeline.due_us, state.catalog.by_id.values()), default=NEVER_US)
        if due_us <= host.clock():
            with contextlib.suppress(Unavailable):
                await _advance(host, router, state)
        await host.mirror.next_state(state, _TICK_SECONDS if due_us < NEVER_US else None)


async def _advance(host: Host, router: Router, state: ClusterState) -> None:
    barrier, revision = None, state.catalog.revision
    if any(map(timeline.awaits_barrier, state.catalog.by_id.values())):
        with contextlib.suppress(Unavailable):  # The other leaderboards' periods still close.
            barrier = await router.retrying(
                _BARRIER_SECONDS, lambda: logged_everywhere(router, revision)
            )
    if timeline.advance(host.mirror.state, host.clock(), barrier):
        await host.mirror.change(
            records.CATALOG, lambda s: timeline.advance(s, host.clock(), barrier)
        )
