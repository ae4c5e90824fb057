"""Whether a node should be sent calls. The gRPC health check and /readyz both say this."""

from rankband_coordinator.founding import NOT_FOUNDED
from rankband_node.node import RankNode
from rankband_node.public import PublicApi


class Readiness:
    """A node is ready from when it has caught up until it is told to stop.

    Trouble in between, such as the loss of etcd, tends to strike all nodes at once, and they still
    answer most calls. To take them all out of a load balancer would make it an outage.
    """

    def __init__(self, node: RankNode, public: PublicApi) -> None:
        self._node = node
        self._public = public
        self._caught_up = False
        self._stopping = False

    async def reach(self) -> None:
        await self._node.serving()
        self._caught_up = True
        await self._public.set_serving(True)

    async def end(self) -> None:
        self._stopping = True
        await self._public.set_serving(False)

    def why_not(self) -> str:
        """Empty if it is ready. Anyone may read this, so it names no path or address."""
        if self._stopping:
            return "the node is stopping"
        if self._caught_up:
            return ""
        if not self._node.mirror.loaded:
            return "the node has not read the map yet; is etcd up?"
        return "the node is catching up" if self._node.mirror.state.cluster else NOT_FOUNDED
