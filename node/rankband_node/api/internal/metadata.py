"""The calls that give a client the map and the definitions. Any node answers them."""

import asyncio

from google.protobuf.empty_pb2 import Empty

from rankband.timing import LONG_POLL_SECONDS
from rankband.transport import pack_definition, pack_map
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import StoreUnavailable
from rankband_node.auth.caller import current_caller
from rankband_node.auth.token_scope import anywhere, by_name, confine_map
from rankband_node.host import Host
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods

_SPARE_STORE_SECONDS = 5.0  # After etcd has kept a caller waiting, the next ones do not ask it.


class MetadataService:
    def __init__(self, host: Host) -> None:
        self._metadata = host.metadata
        self._clock = host.clock
        self._spare_store_until = 0.0

    @rpc(methods.MAP, "read", anywhere)
    async def map(self, _: Empty) -> pb.ClusterMap:
        state = await self._metadata.mapped()
        message = pack_map(state.map) if state.map else pb.ClusterMap()
        confine_map(message, current_caller(), state.catalog)
        return message

    @rpc(methods.DESCRIBE, "read", by_name, time="tells")
    async def describe(self, request: pb.DescribeRequest) -> pb.DescribeReply:
        name, waits = request.leaderboard, request.HasField("after")
        state = await (self._change_of(name, request.after) if waits else self._newest_catalog())
        if name not in state.catalog.by_name:
            self._refuse_if_isolated()
        definition = leaderboards.find(state, name)
        time_us = max(self._clock(), definition.timeline.as_of_us)
        return pb.DescribeReply(definition=pack_definition(definition), time_us=time_us)

    async def _change_of(self, name: str, revision: int) -> ClusterState:
        metadata = self._metadata

        def changed() -> bool:
            definition = metadata.state.catalog.by_name.get(name)
            return not definition or definition.revision > revision

        await metadata.reach(revision)
        if not await metadata.changed.until(changed, LONG_POLL_SECONDS) and metadata.trouble:
            raise StoreUnavailable(metadata.trouble)
        return metadata.state

    @rpc(methods.LIST, "read", anywhere)
    async def list_all(self, _: Empty) -> pb.ListReply:
        leaderboards.check_not_restoring(state := await self._newest_catalog())
        self._refuse_if_isolated()
        by_name = state.catalog.by_name
        names = filter(current_caller().may_use, sorted(by_name))
        return pb.ListReply(definitions=(pack_definition(by_name[name]) for name in names))

    def _refuse_if_isolated(self) -> None:
        """The other nodes may have leaderboards that this one has not heard of."""
        if isolation := self._metadata.isolation:
            raise StoreUnavailable(f"the node may lack leaderboards: {isolation}")

    async def _newest_catalog(self) -> ClusterState:
        """Includes what was just created through another node, unless etcd is away."""
        loop = asyncio.get_running_loop()
        if loop.time() >= self._spare_store_until:
            try:
                return await self._metadata.current(records.CATALOG)
            except StoreUnavailable:
                if not self._metadata.trouble and loop.time() < self._metadata.leased_until:
                    raise  # The store is there, and only this node's copy is late.
                self._spare_store_until = loop.time() + _SPARE_STORE_SECONDS
        return await self._metadata.reach(0)
