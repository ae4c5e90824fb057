"""Making sure that every partition judges by a definition."""

from typing import NamedTuple

from rankband.calls.gather import settle, unwrap
from rankband.calls.router import Router
from rankband.wire import methods
from rankband_protos.internal.client_pb2 import BarrierRequest


class Barrier(NamedTuple):
    """At this cut, every partition has logged the catalog of this revision."""

    revision: int
    cut: tuple[int, ...]
    held: frozenset[bytes]  # The prefixes of the periods that then had held submits.


async def logged_everywhere(router: Router, revision: int) -> Barrier:
    """One attempt."""
    map = await router.map()
    calls = [
        router.call_primary(
            map, p.number, methods.BARRIER, BarrierRequest(partition=p.number, revision=revision)
        )
        for p in map.partitions
    ]
    replies = unwrap(await settle(calls))
    positions = tuple(reply.position for reply in replies)
    for partition, position in enumerate(positions):
        router.saw_position(map, partition, position)
    return Barrier(revision, positions, frozenset(p for reply in replies for p in reply.held))
