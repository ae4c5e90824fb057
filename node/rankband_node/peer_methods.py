"""What nodes call on each other, and how they reach one another."""

from rankband.errors import Moved
from rankband.wire.methods import Method, Network, Reply, Request
from rankband_coordinator.mirror import Mirror
from rankband_protos.internal import peer_pb2 as pb
from rankband_protos.internal.client_pb2 import Document

PEERS = "rankband.internal.Peers"

PULL = Method(PEERS, "pull", pb.PullRequest, pb.PullReply)
COPY = Method(PEERS, "copy", pb.CopyRequest, pb.CopyReply)
APPEND = Method(PEERS, "append", pb.AppendRequest, pb.AppendReply)
INSTALL = Method(PEERS, "install", pb.InstallRequest, pb.InstallReply)
REPORT = Method(PEERS, "report", Document, Document)


class Peers:
    def __init__(self, mirror: Mirror, network: Network) -> None:
        self._mirror = mirror
        self._network = network

    async def call(self, node_id: str, method: Method[Request, Reply], request: Request) -> Reply:
        state = self._mirror.state
        if node_id not in state.nodes:
            raise Moved(f"node {node_id} is not in the map")
        cluster = state.cluster.id if state.cluster else ""
        return await self._network.call(state.nodes[node_id].address, cluster, method, request)
