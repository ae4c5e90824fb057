"""What nodes call on each other, and how they reach one another."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Protocol

from rankband.errors import Error, Moved
from rankband.wire.methods import Method, Network, Reply, Request, content, document
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.report import Report, Reports
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.client_pb2 import Document

PEERS = "rankband.internal.Peers"

PUSH = Method(PEERS, "push", pb.Feed, pb.NoReply, eager=True)
PULL = Method(PEERS, "pull", pb.PullRequest, pb.Feed, eager=True)
COPY = Method(PEERS, "copy", pb.CopyRequest, pb.CopyReply, bulk=True)
EXPORT = Method(PEERS, "export", pb.ExportRequest, pb.ExportReply, bulk=True)
OPEN_ARCHIVE = Method(PEERS, "open_archive", Document, Document)
REACH = Method(PEERS, "reach", Document, Document)
HIDE = Method(PEERS, "hide", Document, Document)
SCRUB_LEDGER = Method(PEERS, "scrub_ledger", Document, Document)
SCRUB_BANDS = Method(PEERS, "scrub_bands", Document, Document)
SCRUB_LOGS = Method(PEERS, "scrub_logs", Document, Document)
APPEND = Method(PEERS, "append", pb.AppendRequest, pb.AppendReply, eager=True)
INSTALL = Method(PEERS, "install", pb.InstallRequest, pb.NoReply, bulk=True)
DIGEST_LEDGER = Method(PEERS, "digest_ledger", Document, Document)
DIGEST_BAND = Method(PEERS, "digest_band", Document, Document)
REBUILD = Method(PEERS, "rebuild", Document, Document)
REPORT = Method(PEERS, "report", Document, Document)
CLOCK = Method(PEERS, "clock", Document, Document)


_REPORT_SECONDS = 3.0
_LAST_WORD_SECONDS = 0.2  # For a node whose lease has lapsed. A failover waits for this.


class PeerNetwork(Network, Protocol):
    def tell(
        self, address: str, cluster: str, method: Method[Request, Reply], request: Request
    ) -> None: ...


class Peers:
    def __init__(self, node_id: str, mirror: Mirror, network: PeerNetwork) -> None:
        self.node_id = node_id
        self._mirror = mirror
        self._network = network

    async def call(self, node_id: str, method: Method[Request, Reply], request: Request) -> Reply:
        state = self._mirror.state
        if node_id not in state.nodes:
            raise Moved(f"node {node_id} is not in the map")
        cluster = state.cluster.id if state.cluster else ""
        return await self._network.call(state.nodes[node_id].address, cluster, method, request)

    def tell(self, node_id: str, method: Method[Request, Reply], request: Request) -> None:
        """Sends another node a request that gets no reply, and may be lost."""
        state = self._mirror.state
        if state.cluster and (node := state.nodes.get(node_id)):
            self._network.tell(node.address, state.cluster.id, method, request)

    async def reports(self, node_ids: Sequence[str], partition: int | None = None) -> Reports:
        """Of those that answer. With `partition`, they speak of that alone."""
        reports, request = {}, document({"partition": partition})

        async def ask(node_id: str) -> None:
            seconds = _REPORT_SECONDS if node_id in self._mirror.state.live else _LAST_WORD_SECONDS
            with contextlib.suppress(Error, TimeoutError):
                async with asyncio.timeout(seconds):
                    reply = content(await self.call(node_id, REPORT, request))
                if reply["node"] == node_id:  # Another node may have taken over its address.
                    reports[node_id] = Report.from_json(reply["report"])

        await asyncio.gather(*map(ask, node_ids))
        return reports
