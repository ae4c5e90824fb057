"""The calls with which an operator steers bands and nodes. Any node answers them."""

from collections.abc import Callable
from typing import Any

from rankband.boards import leaderboard_prefix
from rankband.errors import Busy, Conflict
from rankband.text import check_reason
from rankband.wire import methods
from rankband_coordinator import catalog, journal, records, steering, steps
from rankband_coordinator.balance import balance
from rankband_coordinator.decision import Decision
from rankband_coordinator.force import force
from rankband_coordinator.report import Reports
from rankband_coordinator.state import ClusterState
from rankband_coordinator.wishes import Move, Reshape, Wish
from rankband_node.host import Host
from rankband_node.services.dispatch import Dispatcher

_WAIT_SECONDS = 2.0  # A call that takes longer says how far it is, and is then made again.


class OperatorService:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._mirror = host.mirror

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.RESHAPE, self._reshape)
        dispatcher.add_json(methods.MOVE, self._move)
        dispatcher.add_json(methods.RELEASE, self._release)
        dispatcher.add_json(methods.PIN, self._pin)
        dispatcher.add_json(methods.REBALANCE, self._rebalance)
        dispatcher.add_json(methods.CANCEL, self._cancel)
        dispatcher.add_json(methods.TUNE, self._tune)
        dispatcher.add_json(methods.JOURNAL, self._journal)
        dispatcher.add_json(methods.DRAIN, self._drain)
        dispatcher.add_json(methods.UNDRAIN, self._undrain)
        dispatcher.add_json(methods.REMOVE_NODE, self._remove)
        dispatcher.add_json(methods.FORCE, self._force)
        dispatcher.add_json(methods.REPLICAS, self._set_replicas)

    async def _decide(
        self, decide: Callable[[ClusterState, Reports], Decision | None]
    ) -> ClusterState:
        """Decides on the newest state, and returns one that includes the decision."""
        await self._mirror.mapped()
        for key in (records.CLUSTER, records.CATALOG, records.STEERING, records.BAND_IDS):
            await self._mirror.current(key)
        reports = await self._host.peers.reports(list(self._mirror.state.nodes))
        state = self._mirror.state
        if not (decision := decide(state, reports)):
            return state
        if not (revision := await self._mirror.store.commit(decision.transaction)):
            raise Busy("the map changed meanwhile")
        state = await self._mirror.reach(revision)
        await journal.note(self._mirror, self._host.clock(), decision.reason.splitlines())
        return state

    async def _reshape(
        self, start: bytes, end: bytes, boundaries: list[bytes], reason: str, step: int
    ) -> dict[str, Any]:
        return await self._fulfil(
            Reshape(start, end, tuple(boundaries), check_reason(reason)), step
        )

    async def _move(self, band: int, target: str, source: str | None, step: int) -> dict[str, Any]:
        state = await self._mirror.mapped()
        wish = Move(
            band,
            steering.find_node(state, target),
            (source and steering.find_node(state, source)) or "",
        )
        return await self._fulfil(wish, step)

    async def _fulfil(self, wish: Wish, begun: int) -> dict[str, Any]:
        """Returns the map once the wish is met, or else the step that the caller waits for."""

        def in_the_way(state: ClusterState) -> int:
            found = (steps.step_of(state, band) for band in wish.bands(state))
            return next((step.id for step in found if step), 0)

        def decide(state: ClusterState, reports: Reports) -> Decision | None:
            nonlocal begun
            if begun in state.journal.cancelled:
                raise Conflict(f"step {begun} was cancelled")
            if wish.is_met(state) or in_the_way(state):
                return None
            decision = steps.begin(state, [wish.propose(state, reports)])
            begun = steps.begun_by(decision)[0]
            return decision

        mirror, before = self._mirror, begun
        await self._decide(decide)
        if (
            begun == before
        ):  # Otherwise the caller must first learn of its step, to notice a cancel.
            await mirror.changed.until(
                lambda: wish.is_met(mirror.state) or not in_the_way(mirror.state), _WAIT_SECONDS
            )
        map = mirror.state.map
        return {"step": begun, "map": map.to_json() if map and wish.is_met(mirror.state) else None}

    async def _release(self, name: str) -> bool:
        """True once no boundary of the leaderboard is held."""

        def decide(state: ClusterState, _: Reports) -> Decision | None:
            id_ = catalog.find(state, name).id
            return steering.release(
                state, leaderboard_prefix(id_), leaderboard_prefix(id_ + 1), name
            )

        return decide(await self._decide(decide), {}) is None

    async def _pin(self, name: str, label: str | None, exclusive: bool) -> int:
        """Returns a revision of the store that has the change."""
        changed = await self._decide(
            lambda state, reports: steering.pin(state, reports, name, label, exclusive)
        )
        return changed.revision

    async def _rebalance(self, dry_run: bool) -> dict[str, Any]:
        """One round, whether or not the automatic ones are paused."""
        reasons: list[str] = []
        begun: list[int] = []

        def decide(state: ClusterState, reports: Reports) -> Decision | None:
            if away := [
                node for node in state.nodes if node not in state.staying or node not in reports
            ]:
                raise Conflict(
                    f"{state.name_of(away[0])} is away, so the nodes' shares cannot be judged"
                )
            if state.steps:
                raise Busy(f"step {state.steps[0].id} is still running")
            proposals = balance(state, reports)
            reasons[:] = [proposal.reason for proposal in proposals]
            decision = steps.begin(state, proposals) if proposals and not dry_run else None
            begun[:] = steps.begun_by(decision) if decision else []
            return decision

        revision = (await self._decide(decide)).revision
        return {"reasons": reasons, "steps": begun, "revision": revision}

    async def _cancel(self, step: int) -> None:
        await self._decide(
            lambda state, _: None if step in state.journal.cancelled else steps.cancel(state, step)
        )

    async def _tune(self, changes: dict[str, Any]) -> dict[str, Any]:
        return vars((await self._decide(lambda state, _: steering.tune(state, changes))).tuning)

    async def _journal(self) -> list[tuple[int, str]]:
        return list((await self._mirror.mapped()).journal.lines)

    async def _drain(self, node: str, again: bool) -> bool:
        """True once the node holds nothing."""
        mirror, id_ = self._mirror, steering.find_node(await self._mirror.mapped(), node)

        def decide(state: ClusterState, reports: Reports) -> Decision | None:
            if again and id_ in state.nodes and id_ not in state.drains:
                raise Conflict(f"{state.name_of(id_)} was undrained meanwhile")
            return None if again else steering.drain(state, reports, id_)

        await self._decide(decide)
        return await mirror.changed.until(
            lambda: not steering.holds_anything(mirror.state, id_), _WAIT_SECONDS * again
        )

    async def _undrain(self, node: str) -> None:
        await self._decide(
            lambda state, _: steering.undrain(state, steering.find_node(state, node))
        )

    async def _remove(self, node: str) -> str:
        """Returns the node's id. The coordinator forgets it once it is down and holds nothing."""
        id_ = steering.find_node(await self._mirror.mapped(), node)
        await self._decide(lambda state, reports: steering.remove(state, reports, id_))
        return id_

    async def _set_replicas(self, count: int) -> int:
        """Returns a revision of the store that has the change."""
        changed = await self._decide(
            lambda state, reports: steering.set_replicas(state, reports, count)
        )
        return changed.revision

    async def _force(self, number: int, accept_loss: bool) -> str:
        said: list[str] = []

        def decide(state: ClusterState, reports: Reports) -> Decision | None:
            decision = force(state, reports, number)
            said.append(decision.reason)
            return (
                Decision(f"an operator forced it: {decision.reason}", decision.transaction)
                if accept_loss
                else None
            )

        await self._decide(decide)
        return said[0]
