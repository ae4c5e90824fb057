"""Moderators' calls that go into the map's store. Any node answers them."""

from dataclasses import asdict, replace
from typing import Any

from rankband.errors import InvalidArgument
from rankband.rollbacks import RollbackJob
from rankband.text import check_reason, encode_text
from rankband.wire import methods
from rankband.wire.definitions import foreign_definition
from rankband_coordinator import catalog, erasures, imports, records, rollbacks
from rankband_coordinator.records import Erasure
from rankband_coordinator.state import ClusterState
from rankband_coordinator.store import Transaction
from rankband_node.access.caller import current_caller
from rankband_node.host import Host
from rankband_node.services.dispatch import Dispatcher


class OrderService:
    def __init__(self, host: Host) -> None:
        self._mirror = host.mirror
        self._clock = host.clock

    def register(self, dispatcher: Dispatcher) -> None:
        dispatcher.add_json(methods.ROLLBACK, self._rollback)
        dispatcher.add_json(methods.UNDO_ROLLBACK, self._undo)
        dispatcher.add_json(methods.CANCEL_ROLLBACK, self._cancel)
        dispatcher.add_json(methods.ROLLBACKS, self._rollbacks)
        dispatcher.add_json(methods.SIGNING_KEYS, self._signing_keys)
        dispatcher.add_json(methods.ERASE, self._erase)
        dispatcher.add_json(methods.ERASURE, self._erasure)
        dispatcher.add_json(methods.REPLAY, self._replay)
        dispatcher.add_json(methods.IMPORTS, self._imports)

    async def _rollback(self, name: str, job: RollbackJob) -> None:
        wanted = replace(job.checked(), by=current_caller().name, final_periods=())
        await self._mirror.current(records.CATALOG)
        await self._mirror.change(
            rollbacks.key_of(wanted.id), lambda s: rollbacks.begin(s, name, wanted, self._clock())
        )

    async def _undo(self, name: str, id: str, reason: str, amend: bool = False) -> None:
        who = current_caller().name, check_reason(reason)
        await self._mirror.change(
            rollbacks.key_of(id),
            lambda state: rollbacks.undo(state, name, id, amend, *who, self._clock()),
        )

    async def _cancel(self, name: str, id: str, reason: str) -> None:
        who = current_caller().name, check_reason(reason)
        await self._mirror.change(
            rollbacks.key_of(id), lambda state: rollbacks.cancel(state, name, id, *who)
        )

    async def _rollbacks(self, name: str, id: str = "") -> dict[str, Any]:
        """With an `id`, only that one, and as it is now."""
        state = await self._mirror.current(rollbacks.key_of(id) if id else records.CATALOG)
        definition = catalog.find(state, name)
        jobs = (j for j in rollbacks.of_leaderboard(state, definition.id) if id in ("", j.id))
        return {
            "jobs": [replace(job, players=None).to_json() for job in jobs],
            "amending": bool(definition.timeline.amending),
        }

    async def _signing_keys(
        self, name: str, add: tuple[str, str] | None, drop: str | None
    ) -> dict[str, Any]:
        state = await self._mirror.change(
            records.CATALOG, lambda state: catalog.change_keys(state, name, add, drop)
        )
        definition = catalog.find(state, name)
        return {"ids": sorted(state.secrets_of(definition.id)), "revision": definition.revision}

    async def _erase(self, id: str, player: str, reason: str, at_once: bool) -> dict[str, Any]:
        encode_text(player, "a player id")
        if not (isinstance(id, str) and id.isalnum() and len(id) <= 32):
            raise InvalidArgument("the erasure's id is malformed")
        await self._mirror.mapped()
        wanted = Erasure(id, player, current_caller().name, check_reason(reason), self._clock())
        state = await self._mirror.change(
            erasures.key_of(wanted), lambda state: erasures.begin(state, wanted, bool(at_once))
        )
        return {"id": state.erasing.get(player, wanted).id, "revision": state.revision}

    async def _erasure(self, id: str, revision: int) -> str:
        """Its stage at this revision or a later one. Empty once it has ended."""
        erasure = (await self._mirror.reach(revision)).erasure(id)
        return erasure.stage if erasure else ""

    async def _imports(
        self, name: str, start: imports.Start | None = None, end: imports.End | None = None
    ) -> dict[str, Any]:
        """Returns the plan for a `start`."""
        plan = imports.Plan()

        def decide(state: ClusterState) -> Transaction | None:
            nonlocal plan
            definition = catalog.find(state, name)
            known = state.imports_of(definition.id)
            if start:
                known, plan = imports.start(known, definition, start)
            if end:
                known = imports.end(known, definition, end)
            return imports.store(state, definition, known)

        definition = catalog.find(await self._mirror.current(records.CATALOG), name)
        await self._mirror.change(imports.key_of(definition.id), decide)
        return asdict(plan)

    async def _replay(self, definition: dict[str, Any], done: bool) -> dict[str, Any]:
        await self._mirror.mapped()
        source = foreign_definition(definition)
        state = await self._mirror.change(
            records.CATALOG, lambda state: catalog.replay(state, source, done, self._clock())
        )
        return catalog.find(state, source.name).to_json()
