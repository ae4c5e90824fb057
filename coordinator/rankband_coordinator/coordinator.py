"""The loop that carries out the planner's decisions, on whichever node has been elected."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import NoReturn

from rankband_coordinator import planner, records
from rankband_coordinator.decision import Decision, Situation
from rankband_coordinator.membership import Membership
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.report import Reports
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import StoreUnavailable

log = logging.getLogger(__name__)

AskNodes = Callable[[Sequence[str]], Awaitable[Reports]]

_POLL_SECONDS = 0.1
_ABSENT_POLL_SECONDS = 1.0


async def coordinate(
    mirror: Mirror, membership: Membership, ask_nodes: AskNodes, rebuild_after_seconds: float
) -> NoReturn:
    """Remembers only how long nodes have been away, so another can take over at any point."""
    absent_since: dict[str, float] = {}
    while True:
        if not membership.is_coordinator:
            absent_since = {}
        await mirror.changed.until(lambda: membership.is_coordinator and mirror.state.cluster)
        state, now = mirror.state, asyncio.get_running_loop().time()
        absent_since = {n: absent_since.get(n, now) for n in state.nodes if n not in state.live}
        absent_seconds = {node: now - since for node, since in absent_since.items()}
        asked, decisions = planner.nodes_to_ask(state), []
        if state.cluster:
            reports = await ask_nodes(asked)
            situation = Situation(
                state, state.cluster, reports, absent_seconds, rebuild_after_seconds
            )
            decisions = planner.plan(situation)
        await asyncio.gather(*(_carry_out(mirror, state, decision) for decision in decisions))
        idle_seconds = _ABSENT_POLL_SECONDS if absent_since else None
        await mirror.next_state(state, _POLL_SECONDS if asked or decisions else idle_seconds)


async def _carry_out(mirror: Mirror, state: ClusterState, decision: Decision) -> None:
    # A coordinator that was deposed without noticing fails this expectation.
    expect = {**decision.transaction.expect, **state.revisions(records.COORDINATOR)}
    try:
        if await mirror.store.commit(replace(decision.transaction, expect=expect)):
            log.info("%s", decision.reason)
    except StoreUnavailable as error:
        log.warning("%s", error)
