"""The calls that create a cluster and say how it is doing."""

import json
from collections.abc import Callable
from typing import Any

from google.protobuf.empty_pb2 import Empty

from rankband.errors import Busy
from rankband.transport import to_message
from rankband_coordinator.catalog import period_lifecycle
from rankband_coordinator.health.status import cluster_status
from rankband_coordinator.metadata import bootstrap, records
from rankband_coordinator.report import Report
from rankband_node.host import Host
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import methods
from rankband_protos.internal import operators_pb2 as pb
from rankband_protos.internal.health_pb2 import NodeReport, ReportReply, ReportRequest


class ClusterService:
    def __init__(self, host: Host, report: Callable[[int | None], Report]) -> None:
        self._host = host
        self._report = report

    @rpc(methods.INIT, "admin")
    async def init(self, request: pb.InitRequest) -> pb.ClusterStatus:
        partitions = request.partitions if request.HasField("partitions") else None
        replicas = request.replicas if request.HasField("replicas") else None
        await self.create(partitions, replicas, request.wait_for)
        if (status := await self._status())["problems"]:
            raise Busy(status["problems"][0])
        return pb.ClusterStatus(json=json.dumps(status))

    async def create(self, partitions: int | None, replicas: int | None, wait_for: int) -> None:
        await self._host.metadata.change(
            records.CLUSTER, lambda state: bootstrap.create(state, partitions, replicas, wait_for)
        )

    @rpc(methods.STATUS, "read")
    async def status(self, _: Empty) -> pb.ClusterStatus:
        return pb.ClusterStatus(json=json.dumps(await self._status()))

    async def _status(self) -> dict[str, Any]:
        state = await self._host.metadata.reach(0)
        await period_lifecycle.look_ahead(state.catalog)
        return cluster_status(state, await self._host.peers.reports(list(state.nodes)))

    @rpc(methods.JOURNAL, "read")
    async def journal(self, _: Empty) -> pb.JournalReply:
        lines = (await self._host.metadata.mapped()).journal.lines
        return pb.JournalReply(lines=(pb.JournalReply.Line(time_us=t, text=x) for t, x in lines))

    @rpc(methods.REPORT, "node")
    async def report(self, request: ReportRequest) -> ReportReply:
        report = self._report(request.partition if request.HasField("partition") else None)
        return ReportReply(node=self._host.node_id, report=to_message(NodeReport, report))
