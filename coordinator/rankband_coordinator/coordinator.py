"""The loops that carry out the planner's decisions, on whichever node has been elected."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from rankband.errors import Unavailable
from rankband_coordinator import failover, journal, planner, records, steps
from rankband_coordinator.balance import balance, required
from rankband_coordinator.decision import Decision, Situation
from rankband_coordinator.membership import Membership
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.report import Reports
from rankband_coordinator.state import ClusterState

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_ABSENT_POLL_SECONDS = 1.0
_HELD_UP_SECONDS = 0.5  # Beyond the lease of a node that has just died.
_EARLY_SECONDS = 0.5  # What a drain or a pin requires does not wait for a round.


@dataclass(frozen=True)
class Coordinator:
    """Remembers only how long things have been so, and another can take over at any point."""

    mirror: Mirror
    membership: Membership
    ask_nodes: Callable[[Sequence[str]], Awaitable[Reports]]
    clock: Callable[[], int]
    rebuild_after_seconds: float

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_tending())
            tasks.create_task(self._keep_balancing())

    async def elected(self) -> ClusterState:
        await self.mirror.changed.until(lambda: self.membership.is_coordinator)
        return self.mirror.state

    async def _keep_tending(self) -> NoReturn:
        absent_since: dict[str, float] = {}
        troubled_since: dict[int, float] = {}
        held_up_since: float | None = None
        while True:
            if not self.membership.is_coordinator:
                absent_since, held_up_since = {}, None
            state, now = await self.elected(), asyncio.get_running_loop().time()
            absent_since = {n: absent_since.get(n, now) for n in state.nodes if n not in state.live}
            absent = {node: now - since for node, since in absent_since.items()}
            asked, decisions = [], []
            if state.cluster:
                situation = Situation(state, state.cluster, {}, absent, self.rebuild_after_seconds)
                reports = await self.ask_nodes(asked := planner.nodes_to_ask(situation))
                troubled_since = {
                    step.id: troubled_since.get(step.id, now)
                    for step in state.steps
                    if steps.trouble_of(state, step, reports)
                }
                troubled = {id_: now - since for id_, since in troubled_since.items()}
                situation = replace(situation, reports=reports, troubled_seconds=troubled)
                decisions = planner.plan(situation)
                held_up_since = (held_up_since or now) if failover.is_held_up(situation) else None
            await self._carry_out(state, decisions)
            if (
                held_up_since
                and now - held_up_since >= self.mirror.lease_seconds + _HELD_UP_SECONDS
            ):
                await self.membership.resign("it cannot reach the nodes that a failover needs")
            idle_seconds = _ABSENT_POLL_SECONDS if absent else None
            await self.mirror.next_state(
                state, _POLL_SECONDS if asked or decisions else idle_seconds
            )

    async def _keep_balancing(self) -> NoReturn:
        """A round waits until the bands have been still for a period, so their rates are true."""
        while True:
            state = await self.elected()
            loop = asyncio.get_running_loop()
            due = loop.time() + state.tuning.period_seconds
            pause = _EARLY_SECONDS if any(required.unmet(state)) else state.tuning.period_seconds
            while await self._stays_still(state, pause):
                early = pause == _EARLY_SECONDS and loop.time() < due
                await self._balance(only_required=early or state.tuning.paused)
                if not early:
                    break

    async def _stays_still(self, seen: ClusterState, seconds: float) -> bool:
        def stirred() -> bool:
            state = self.mirror.state
            return (state.bands, state.steering) != (seen.bands, seen.steering)

        return (
            not await self.mirror.changed.until(stirred, seconds) and self.membership.is_coordinator
        )

    async def _balance(self, *, only_required: bool) -> None:
        state = self.mirror.state
        if proposals := balance(
            state, await self.ask_nodes(state.live), only_required=only_required
        ):
            decision = steps.begin(state, proposals)
            expect = {**decision.transaction.expect, **state.revisions(records.STEERING)}
            await self._carry_out(
                state, [replace(decision, transaction=replace(decision.transaction, expect=expect))]
            )

    async def _carry_out(self, state: ClusterState, decisions: Sequence[Decision]) -> None:
        async def commit(decision: Decision) -> list[str]:
            # A coordinator that was deposed without noticing fails this expectation.
            expect = {**decision.transaction.expect, **state.revisions(records.COORDINATOR)}
            try:
                landed = await self.mirror.store.commit(
                    replace(decision.transaction, expect=expect)
                )
            except Unavailable as error:
                log.warning("%s", error)
                return []
            return decision.reason.splitlines() if landed else []

        done = await asyncio.gather(*map(commit, decisions))
        await journal.note(self.mirror, self.clock(), [line for lines in done for line in lines])
