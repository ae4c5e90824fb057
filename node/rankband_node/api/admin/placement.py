"""The calls with which an operator places bands and nodes.

Each commits a step or a policy. The coordinator's jobs carry that out, and the call only waits.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from google.protobuf.empty_pb2 import Empty

from rankband.admin.messages import setting_message, settings_of
from rankband.errors import Busy, Conflict, Pending, quoted
from rankband.model.boards import leaderboard_prefix
from rankband.model.checks import check_reason
from rankband.timing import LONG_POLL_SECONDS
from rankband.transport import pack_map
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.health.problems import problems_of
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement import placement_policy as policy
from rankband_coordinator.placement import replica_count, steps
from rankband_coordinator.placement.balance import balance, required
from rankband_coordinator.placement.band_requests import BandRequest, Move, Reshape
from rankband_coordinator.placement.cargo import cargo_of
from rankband_coordinator.placement.decision import Decision
from rankband_coordinator.placement.force import force
from rankband_coordinator.placement.hosts import wanted_replicas
from rankband_coordinator.report import Reports
from rankband_node.auth.caller import by_caller
from rankband_node.host import Host
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal import operators_pb2 as pb
from rankband_protos.internal.client_pb2 import ClusterMap

Decide = Callable[[ClusterState, Reports], Decision | None]


class Leaving(NamedTuple):
    node: str
    revision: int  # The metadata has the decision from this revision on.
    before: dict[int, tuple[str, ...]]  # The replicas of the node's partitions until then.


class PlacementService:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._metadata = host.metadata

    @rpc(methods.RESHAPE, "admin")
    async def reshape(self, request: pb.ReshapeRequest) -> ClusterMap:
        boundaries, reason = tuple(request.boundaries), check_reason(request.reason)
        return await self._fulfil(Reshape(request.start, request.end, boundaries, reason))

    @rpc(methods.MOVE_BAND, "admin")
    async def move_band(self, request: pb.MoveBandRequest) -> ClusterMap:
        state = await self._metadata.mapped()
        source = request.source and policy.find_node(state, request.source)
        return await self._fulfil(
            Move(request.band, policy.find_node(state, request.target), source)
        )

    async def _fulfil(self, request: BandRequest) -> ClusterMap:
        """The memo is the step that was begun. One that a failure undoes is begun again."""
        call, begun = current_call(), list[int]()

        def in_the_way(state: ClusterState) -> bool:
            return any(steps.step_of(state, band) for band in request.bands(state))

        def decide(state: ClusterState, reports: Reports) -> Decision | None:
            if (step := call.recall(int)) in state.journal.cancelled:
                raise Conflict(f"step {step} was cancelled")
            if request.is_met(state) or in_the_way(state):
                return None
            decision = steps.begin(state, [request.propose(state, reports)])
            begun[:] = steps.begun_by(decision)
            return decision

        await self._decide(decide)
        if begun:
            raise call.note(begun[0])
        metadata = self._metadata
        await metadata.changed.until(
            lambda: request.is_met(metadata.state) or not in_the_way(metadata.state),
            LONG_POLL_SECONDS,
        )
        if not (metadata.state.map and request.is_met(metadata.state)):
            raise Pending("the new bands are still being built")
        return pack_map(metadata.state.map)

    @rpc(methods.RELEASE, "admin")
    async def release(self, request: pb.ReleaseRequest) -> Empty:
        def decide(state: ClusterState, _: Reports) -> Decision | None:
            id_ = leaderboards.find(state, request.leaderboard).id
            start, end = leaderboard_prefix(id_), leaderboard_prefix(id_ + 1)
            return policy.release(state, start, end, request.leaderboard)

        if decide(await self._decide(decide), {}):
            raise Pending("some boundaries are still held")
        return Empty()

    @rpc(methods.PIN, "admin")
    async def pin(self, request: pb.PinRequest) -> Empty:
        name, label = request.leaderboard, request.label if request.HasField("label") else None

        def unmet(state: ClusterState) -> Iterable[str]:
            for pin in state.pins:
                if (state.catalog.by_id[pin.leaderboard].name, pin.label) == (name, label):
                    return required.unmet_by_pin(state, pin)
            raise Conflict(f"{quoted(name)} was unpinned meanwhile")

        revision = await self._decide_once(
            lambda state, reports: policy.pin(state, reports, name, label, request.exclusive)
        )
        return Empty() if label is None else await self._wait_for(revision, unmet)

    @rpc(methods.SET_REPLICAS, "admin")
    async def set_replicas(self, request: pb.SetReplicasRequest) -> Empty:
        def lacking(state: ClusterState) -> Iterable[str]:
            if (wanted := wanted_replicas(state)) != request.count:
                raise Conflict(f"the number of replicas was set to {wanted} meanwhile")
            return replica_count.pending(state)

        revision = await self._decide_once(
            lambda state, reports: policy.set_replicas(state, reports, request.count)
        )
        return await self._wait_for(revision, lacking)

    @rpc(methods.REBALANCE, "admin")
    async def rebalance(self, request: pb.RebalanceRequest) -> pb.Reasons:
        """One round, whether or not the automatic ones are paused."""
        revision, reasons, begun = await current_call().once(
            tuple[int, list[str], list[int]], lambda: self._begin_round(request.dry_run)
        )
        await self._wait_for(revision, lambda s: (t.reason for t in s.steps if t.id in begun))
        state = self._metadata.state
        for step in set(begun) & set(state.journal.cancelled):
            raise Conflict(f"step {step} was cancelled")
        for step in set(begun) & set(state.journal.undone):
            problems = problems_of(state, await self._host.peers.reports(list(state.nodes)))
            cause = next((f" ({problem})" for problem in problems), "")
            raise Conflict(f"step {step} was undone{cause}; see `rankband bands log`")
        return pb.Reasons(reasons=reasons)

    async def _begin_round(self, dry_run: bool) -> tuple[int, list[str], list[int]]:
        reasons: list[str] = []
        begun: list[int] = []

        def decide(state: ClusterState, reports: Reports) -> Decision | None:
            for node in (n for n in state.nodes if n not in state.staying or n not in reports):
                raise Conflict(
                    f"{state.name_of(node)} is away, so the nodes' shares cannot be judged"
                )
            if state.steps:
                raise Busy(f"step {state.steps[0].id} is still running")
            proposals = balance(state, reports)
            reasons[:] = [
                f"{each.reason}; it moves "
                + cargo_of(state, reports, [band.id for band in each.old], each.relocation)
                for each in proposals
            ]
            decision = steps.begin(state, proposals) if proposals and not dry_run else None
            begun[:] = steps.begun_by(decision) if decision else []
            return decision

        return (await self._decide(decide)).revision, reasons, begun

    @rpc(methods.CANCEL_STEP, "admin")
    async def cancel_step(self, request: pb.CancelStepRequest) -> Empty:
        step = request.step
        await self._decide(
            lambda s, _: None if step in s.journal.cancelled else steps.cancel(s, step)
        )
        return Empty()

    @rpc(methods.TUNE, "admin")
    async def tune(self, request: pb.Tuning) -> pb.Tuning:
        state = await self._decide(lambda state, _: policy.tune(state, settings_of(request)))
        return pb.Tuning(settings=(setting_message(*each) for each in vars(state.tuning).items()))

    @rpc(methods.DRAIN, "admin")
    async def drain(self, request: pb.NodeRequest) -> Empty:
        node, revision, before = await self._leaving(request.node, policy.drain)

        def unmet(state: ClusterState) -> Iterable[str]:
            if node in state.nodes and node not in state.drains:
                raise Conflict(f"{state.name_of(node)} was undrained meanwhile")
            if policy.holds_anything(state, node):
                return ["the node is still being drained"]
            return _rebuilding(state, before)

        return await self._wait_for(revision, unmet)

    @rpc(methods.UNDRAIN, "admin")
    async def undrain(self, request: pb.NodeRequest) -> Empty:
        await self._decide(lambda s, _: policy.undrain(s, policy.find_node(s, request.node)))
        return Empty()

    @rpc(methods.REMOVE_NODE, "admin")
    async def remove_node(self, request: pb.NodeRequest) -> Empty:
        """The coordinator forgets the node once it is down and holds nothing."""
        node, revision, before = await self._leaving(request.node, policy.remove)
        there = [f"node {node} is still there"]
        return await self._wait_for(
            revision, lambda state: there if node in state.nodes else _rebuilding(state, before)
        )

    async def _leaving(
        self, name: str, decide: Callable[[ClusterState, Reports, str], Decision | None]
    ) -> Leaving:
        """The caller first gets the node's id, as a node that removes itself may never reply."""
        call = current_call()
        if not (leaving := call.recall(Leaving)):
            state = await self._metadata.mapped()
            node = policy.find_node(state, name)
            before = {n: p.replicas for n, p in state.partitions.items() if node in p.replicas}
            raise call.note(Leaving(node, 0, before))
        if not leaving.revision:
            node = leaving.node
            decided = await self._decide(
                lambda s, r: decide(s, r, node) if node in s.nodes else None
            )
            raise call.note(leaving._replace(revision=decided.revision))
        return leaving

    @rpc(methods.FORCE, "admin")
    async def force(self, request: pb.ForceRequest) -> pb.Reasons:
        reply = pb.Reasons()

        def decide(state: ClusterState, reports: Reports) -> Decision | None:
            decision = force(state, reports, request.partition)
            reply.reasons.append(decision.reason)
            forced = Decision(f"an operator forced it: {decision.reason}", decision.transaction)
            return forced if request.accept_loss else None

        await self._decide(decide)
        return reply

    async def _decide(self, decide: Decide) -> ClusterState:
        """Decides on the newest state and the nodes' reports. Returns a state with the decision."""
        metadata = self._metadata
        await metadata.mapped()
        for key in (records.CLUSTER, records.CATALOG, records.POLICY, records.BAND_IDS):
            await metadata.current(key)
        reports = await self._host.peers.reports(list(metadata.state.nodes))
        if decision := decide(metadata.state, reports):
            if not await metadata.commit(decision.transaction):
                raise Busy("the map changed meanwhile")
            await self._host.note(*map(by_caller, decision.reason.splitlines()))
        return metadata.state

    async def _decide_once(self, decide: Decide) -> int:
        """Returns a revision that has the decision. Later attempts do not make it again."""

        async def begin() -> int:
            return (await self._decide(decide)).revision

        return await current_call().once(int, begin)

    async def _wait_for(
        self, revision: int, unmet: Callable[[ClusterState], Iterable[str]]
    ) -> Empty:
        """`unmet` says what a state of this revision or a later one still lacks."""
        for what in unmet(await self._metadata.reach(revision)):
            raise Pending(what)
        return Empty()


def _rebuilding(state: ClusterState, before: dict[int, tuple[str, ...]]) -> Iterable[str]:
    """A node that is down leaves its partitions as soon as others are named to rebuild them."""
    return (
        f"partition {number} is still being rebuilt on node {new}"
        for number, partition in state.partitions.items()
        for new in partition.replicas
        if number in before and new not in (*before[number], *partition.in_sync)
    )
