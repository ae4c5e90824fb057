"""The coordinator's jobs that carry out the planner's decisions."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from rankband.errors import Outdated
from rankband_coordinator.membership import Membership
from rankband_coordinator.metadata import journal, records
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import StoreUnavailable, Transaction
from rankband_coordinator.placement import failover, planner, steps
from rankband_coordinator.placement.balance import balance, required
from rankband_coordinator.placement.decision import Decision, Situation
from rankband_coordinator.reconciler import Job, Lane
from rankband_coordinator.report import Reports
from rankband_coordinator.timing import HELD_UP_SECONDS

_EARLY_SECONDS = 0.5  # What a drain or a pin requires does not wait for a round.


@dataclass
class _Since:
    """When this coordinator first saw things as they still are. A new one starts afresh."""

    elected: int = 0  # The revision of its election.
    absent: dict[str, float] = field(default_factory=dict)  # By node.
    troubled: dict[int, float] = field(default_factory=dict)  # By step.
    held_up: float | None = None
    still: float = 0.0  # The bands and the policy, or else the last round of balancing.
    layout: object = None  # What has been still.


@dataclass
class PlacementJobs:
    node_id: str
    metadata: MetadataCache
    membership: Membership
    ask_nodes: Callable[[Sequence[str]], Awaitable[Reports]]
    clock: Callable[[], int]
    rebuild_after_seconds: float
    _since: _Since = field(default_factory=_Since)

    def lanes(self) -> list[Lane]:
        """Failover has a lane of its own, so it goes on while the rest fails or waits."""
        return [Lane(find, is_urgent=True) for find in (self._failover, self._repair, self._round)]

    def _situation(self, state: ClusterState) -> Situation | None:
        now, elected = _now(), state.revisions(records.COORDINATOR)[records.COORDINATOR]
        since = self._since = self._since if self._since.elected == elected else _Since(elected)
        since.absent = {n: since.absent.get(n, now) for n in state.nodes if n not in state.live}
        absent = {node: now - began for node, began in since.absent.items()}
        if not (state.cluster and state.staying):
            return None
        return Situation(state, state.cluster, {}, absent, self.rebuild_after_seconds)

    def _failover(self, state: ClusterState) -> list[Job]:
        if (situation := self._situation(state)) and (nodes := failover.nodes_to_ask(state)):
            return [Job("choose primaries", partial(self._choose_primaries, situation, nodes))]
        self._since.held_up = None
        return []

    async def _choose_primaries(self, situation: Situation, nodes: list[str]) -> None:
        since, now = self._since, _now()
        situation = replace(situation, reports=await self.ask_nodes(nodes))
        since.held_up = (since.held_up or now) if failover.is_held_up(situation) else None
        await self._carry_out(failover.choose_primaries(situation))
        if since.held_up and now - since.held_up >= self.metadata.lease_seconds + HELD_UP_SECONDS:
            await self.membership.resign("it cannot reach the nodes that a failover needs")

    def _repair(self, state: ClusterState) -> list[Job]:
        if not (situation := self._situation(state)):
            return []
        nodes = planner.nodes_to_ask(situation)
        job = Job("repair copies and end steps", partial(self._mend, situation, nodes))
        return [job] if nodes or not state.map else []

    async def _mend(self, situation: Situation, nodes: list[str]) -> None:
        state, since, now = situation.state, self._since, _now()
        reports = await self.ask_nodes(nodes)
        since.troubled = {
            step.id: since.troubled.get(step.id, now)
            for step in state.steps
            if steps.trouble_of(state, step, reports)
        }
        troubled = {id_: now - began for id_, began in since.troubled.items()}
        situation = replace(situation, reports=reports, troubled_seconds=troubled)
        await self._carry_out(planner.plan(situation))

    def _round(self, state: ClusterState) -> list[Job]:
        """A round waits until the bands have been still for a period, so their rates are true."""
        situation, since = self._situation(state), self._since
        if since.layout != (state.bands, state.policy):
            since.layout, since.still = (state.bands, state.policy), _now()
        still = _now() - since.still if situation else -math.inf
        is_due = still >= state.tuning.period_seconds
        if not (is_due or (still >= _EARLY_SECONDS and any(required.unmet(state)))):
            return []
        return [Job("plan a round", partial(self._balance, state, is_due))]

    async def _balance(self, state: ClusterState, is_due: bool) -> None:
        reports, only_required = await self.ask_nodes(state.live), state.tuning.paused or not is_due
        if proposals := balance(state, reports, only_required=only_required):
            begun = steps.begin(state, proposals)
            transaction = begun.transaction.joined(Transaction(state.revisions(records.POLICY)))
            await self._carry_out([replace(begun, transaction=transaction)])
        if is_due:
            self._since.still = _now()
        elif not proposals:
            await self.metadata.next_state(state, _EARLY_SECONDS)

    async def _carry_out(self, decisions: Iterable[Decision]) -> None:
        async def commit(decision: Decision) -> list[str]:
            try:
                landed = await self.metadata.commit(decision.transaction, leader=self.node_id)
            except (StoreUnavailable, Outdated):  # The status already says that etcd is away.
                return []
            return decision.reason.splitlines() if landed else []

        done = await asyncio.gather(*map(commit, list(decisions)))
        await journal.note(self.metadata, self.clock(), [line for lines in done for line in lines])


def _now() -> float:
    return asyncio.get_running_loop().time()
