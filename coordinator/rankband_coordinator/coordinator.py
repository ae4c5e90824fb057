"""The loops that carry out the planner's decisions, on whichever node has been elected."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from rankband.errors import Unavailable, quoted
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
_RETRY_SECONDS = 1.0  # After an unexpected error.

_TEND, _FAIL_OVER, _BALANCE = "repair copies and end steps", "choose primaries", "plan a round"


@dataclass
class _Since:
    """When this coordinator first saw things as they still are."""

    absent: dict[str, float] = field(default_factory=dict)  # By node.
    troubled: dict[int, float] = field(default_factory=dict)  # By step.
    held_up: float | None = None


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

    @contextlib.contextmanager
    def _surviving(self, task: str) -> Iterator[None]:
        """A bug must not end the node, as the next coordinator would meet it too.

        The errors that must end it come from its disk and its mirror, which run in other tasks.
        """
        troubles = self.mirror.planner_troubles
        try:
            yield
        except Exception as error:
            trouble = f"the coordinator cannot {task}: unexpected {quoted(error)}; see its log"
            if trouble != troubles.get(task):
                log.exception("the coordinator cannot %s; trying again", task)
            troubles[task] = trouble
        else:
            troubles.pop(task, None)

    async def _keep_tending(self) -> NoReturn:
        """While the rest of the plan fails, failover goes on by itself."""
        clock, troubles = asyncio.get_running_loop().time, self.mirror.planner_troubles
        since, retry_at = _Since(), -math.inf
        while True:
            if not self.membership.is_coordinator:
                since = _Since()
                troubles.clear()
            state, pause = await self.elected(), None
            if clock() >= retry_at:
                with self._surviving(_TEND):
                    pause = await self._tend(state, since, only_failover=False)
                    troubles.pop(_FAIL_OVER, None)
                retry_at = clock() + _RETRY_SECONDS if _TEND in troubles else -math.inf
            if _TEND in troubles:
                with self._surviving(_FAIL_OVER):
                    pause = await self._tend(state, since, only_failover=True)
                pause = pause or _RETRY_SECONDS
            await self.mirror.next_state(state, pause)

    async def _tend(
        self, state: ClusterState, since: _Since, *, only_failover: bool
    ) -> float | None:
        """One pass. Returns how soon the next is due, if the state stays as it is."""
        now = asyncio.get_running_loop().time()
        since.absent = {n: since.absent.get(n, now) for n in state.nodes if n not in state.live}
        absent = {node: now - began for node, began in since.absent.items()}
        asked, decisions = [], []
        if state.cluster:
            situation = Situation(state, state.cluster, {}, absent, self.rebuild_after_seconds)
            asked = planner.nodes_to_ask(situation, only_failover=only_failover)
            reports = await self.ask_nodes(asked)
            since.troubled = {
                step.id: since.troubled.get(step.id, now)
                for step in state.steps
                if steps.trouble_of(state, step, reports)
            }
            troubled = {id_: now - began for id_, began in since.troubled.items()}
            situation = replace(situation, reports=reports, troubled_seconds=troubled)
            decisions = planner.plan(situation, only_failover=only_failover)
            since.held_up = (since.held_up or now) if failover.is_held_up(situation) else None
        await self._carry_out(state, decisions)
        if since.held_up and now - since.held_up >= self.mirror.lease_seconds + _HELD_UP_SECONDS:
            await self.membership.resign("it cannot reach the nodes that a failover needs")
        if asked or decisions:
            return _POLL_SECONDS
        return _ABSENT_POLL_SECONDS if absent else None

    async def _keep_balancing(self) -> NoReturn:
        while True:
            state = await self.elected()
            with self._surviving(_BALANCE):
                await self._balance_when_still(state)
            if _BALANCE in self.mirror.planner_troubles:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _balance_when_still(self, state: ClusterState) -> None:
        """A round waits until the bands have been still for a period, so their rates are true."""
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
                if not self.mirror.refusal:  # That is logged once, and may last long.
                    log.warning("%s", error)
                return []
            return decision.reason.splitlines() if landed else []

        done = await asyncio.gather(*map(commit, decisions))
        await journal.note(self.mirror, self.clock(), [line for lines in done for line in lines])
