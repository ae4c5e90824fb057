"""The loop that carries out the planner's decisions, on whichever node has been elected."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import NoReturn

from rankband_coordinator import planner, records
from rankband_coordinator.membership import Membership
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.report import Reports
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import StoreUnavailable

log = logging.getLogger(__name__)

AskNodes = Callable[[Sequence[str]], Awaitable[Reports]]

_POLL_SECONDS = 0.05


async def coordinate(mirror: Mirror, membership: Membership, ask_nodes: AskNodes) -> NoReturn:
    """Holds no state of its own, so another node can take over between any two decisions."""
    while True:
        await mirror.changed.until(lambda: membership.is_coordinator)
        state = mirror.state
        asked = planner.nodes_to_ask(state)
        decisions = planner.plan(state, await ask_nodes(asked))
        for decision in decisions:
            await _carry_out(mirror, state, decision)
        await mirror.next_state(state, _POLL_SECONDS if asked or decisions else None)


async def _carry_out(mirror: Mirror, state: ClusterState, decision: planner.Decision) -> None:
    # A coordinator that was deposed without noticing fails this expectation.
    expect = {**decision.transaction.expect, **state.revisions(records.COORDINATOR)}
    try:
        if await mirror.store.commit(replace(decision.transaction, expect=expect)):
            log.info("%s", decision.reason)
    except StoreUnavailable as error:
        log.warning("%s", error)
