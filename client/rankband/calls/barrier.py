"""Making sure that every partition judges by a definition."""

from rankband.calls.gather import settle, unwrap
from rankband.calls.router import Router
from rankband.wire import methods
from rankband_protos.internal.client_pb2 import BarrierRequest


async def logged_everywhere(router: Router, revision: int) -> tuple[int, ...]:
    """One attempt. Returns a cut at which each log holds the catalog of this revision."""
    map = await router.map()
    calls = [
        router.call_primary(
            map, p.number, methods.BARRIER, BarrierRequest(partition=p.number, revision=revision)
        )
        for p in map.partitions
    ]
    positions = tuple(reply.position for reply in unwrap(await settle(calls)))
    for partition, position in enumerate(positions):
        router.saw_position(map, partition, position)
    return positions
