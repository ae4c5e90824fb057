"""The calls about the map, the leaderboards and the cluster. Any node answers them."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from rankband.definition import Definition
from rankband.wire import methods
from rankband.wire.methods import DocumentMethod
from rankband_coordinator import catalog, founding, records, timeline
from rankband_coordinator.report import Report
from rankband_coordinator.state import ClusterState
from rankband_coordinator.status import cluster_status
from rankband_coordinator.store import StoreUnavailable
from rankband_node.access.bounds import confine_map
from rankband_node.access.caller import current_caller
from rankband_node.host import Host
from rankband_node.peers.methods import REPORT
from rankband_node.services.dispatch import Dispatcher
from rankband_protos.internal.client_pb2 import Document

_WATCH_SECONDS = 2.0
_SPARE_STORE_SECONDS = 5.0  # After etcd has kept a caller waiting, the next ones do not ask it.


class ControlService:
    def __init__(self, host: Host, report: Callable[[int | None], Report]) -> None:
        self._node_id = host.node_id
        self._mirror = host.mirror
        self._peers = host.peers
        self._clock = host.clock
        self._capacity = host.capacity
        self._report = report
        self._spare_store_until = 0.0

    def register(self, dispatcher: Dispatcher) -> None:
        handlers: dict[DocumentMethod, Callable[..., Awaitable[object]]] = {
            methods.MAP: self._map,
            methods.CREATE: self._create,
            methods.DESCRIBE: self._describe,
            methods.UPDATE: self._update,
            methods.END_SEASON: self._end_season,
            methods.DELETE: self._delete,
            methods.INIT: self.init,
            methods.STATUS: self._status,
            REPORT: self._own_report,
        }
        for method, handler in handlers.items():
            dispatcher.add_json(method, handler)
        dispatcher.add(methods.LIST, self._list)

    async def _map(self) -> dict[str, Any]:
        state = await self._mirror.mapped()
        return (
            confine_map(state.map.to_json(), current_caller(), state.catalog) if state.map else {}
        )

    async def _create(self, name: str, options: dict[str, Any]) -> None:
        await self._mirror.mapped()
        wanted = Definition.of(name, options)
        await self._mirror.change(
            records.CATALOG, lambda state: catalog.create(state, wanted, self._clock())
        )

    async def _update(self, name: str, options: dict[str, Any]) -> dict[str, Any]:
        await self._capacity.make_room()
        state = await self._mirror.change(
            records.CATALOG, lambda s: catalog.update(s, name, options, self._clock())
        )
        return catalog.find(state, name).to_json()

    async def _end_season(self, name: str, period: object, at_us: int | None) -> dict[str, Any]:
        state = await self._mirror.change(
            records.CATALOG, lambda s: timeline.end_season(s, name, period, at_us, self._clock())
        )
        return catalog.find(state, name).to_json()

    async def _delete(self, name: str, id: int) -> None:
        await self._capacity.make_room()
        await self._mirror.change(records.CATALOG, lambda state: catalog.delete(state, id))

    async def _describe(self, name: str, after: int | None) -> dict[str, Any]:
        """With `after`, it first waits a while for a definition later than that revision."""
        state = await (self._newest_catalog() if after is None else self._change_of(name, after))
        if name not in state.catalog.by_name:
            self._refuse_if_isolated()
        definition = catalog.find(state, name)
        time_us = max(self._clock(), definition.timeline.as_of_us)
        return {"definition": definition.to_json(), "time_us": time_us}

    async def _change_of(self, name: str, revision: int) -> ClusterState:
        mirror = self._mirror

        def changed() -> bool:
            definition = mirror.state.catalog.by_name.get(name)
            return not definition or definition.revision > revision

        await mirror.reach(revision)
        if not await mirror.changed.until(changed, _WATCH_SECONDS) and mirror.trouble:
            raise StoreUnavailable(mirror.trouble)
        return mirror.state

    async def _list(self, _: Document) -> Document:
        catalog.check_not_restoring(state := await self._newest_catalog())
        self._refuse_if_isolated()
        by_name = state.catalog.by_name
        texts = (by_name[name].text for name in filter(current_caller().may_use, sorted(by_name)))
        return Document(json=f"[{','.join(texts)}]")

    def _refuse_if_isolated(self) -> None:
        """The other nodes may have leaderboards that this one has not heard of."""
        if isolation := self._mirror.isolation:
            raise StoreUnavailable(f"the node may lack leaderboards: {isolation}")

    async def _newest_catalog(self) -> ClusterState:
        """Includes what was just created through another node, unless etcd is away."""
        loop = asyncio.get_running_loop()
        if loop.time() >= self._spare_store_until:
            try:
                return await self._mirror.current(records.CATALOG)
            except StoreUnavailable:
                if not self._mirror.trouble and loop.time() < self._mirror.leased_until:
                    raise  # The store is there, and only this node's copy is late.
                self._spare_store_until = loop.time() + _SPARE_STORE_SECONDS
        return await self._mirror.reach(0)

    async def init(self, partitions: int | None, replicas: int | None, wait_for: int) -> None:
        await self._mirror.change(
            records.CLUSTER, lambda state: founding.found(state, partitions, replicas, wait_for)
        )

    async def _status(self) -> dict[str, Any]:
        state = await self._mirror.reach(0)
        await timeline.look_ahead(state.catalog)
        return cluster_status(state, await self._peers.reports(list(state.nodes)))

    async def _own_report(self, partition: int | None = None) -> dict[str, Any]:
        report = self._report(partition)
        troubles = [*self._mirror.planner_troubles.values(), report.duty_trouble]
        report = replace(report, duty_trouble="; ".join(filter(None, troubles)))
        return {"node": self._node_id, "report": report.to_json()}
