"""Making sure that every partition has logged a definition."""

from typing import NamedTuple

from rankband.concurrency.batching import settle, unwrap
from rankband.transport import Router
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import BarrierRequest


class Barrier(NamedTuple):
    """At this cut, every partition has logged the catalog of this revision."""

    revision: int
    cut: tuple[int, ...]
    held: frozenset[bytes]  # The prefixes of the periods that then had held submits.


async def logged_everywhere(router: Router, revision: int) -> Barrier:
    """One attempt. With revision 0 it only learns every partition's newest position."""
    requests = [
        BarrierRequest(partition=partition.number, revision=revision)
        for partition in (await router.map()).partitions
    ]
    calls = [router.call_partition(r.partition, methods.BARRIER, r) for r in requests]
    replies = unwrap(await settle(calls))
    positions = tuple(reply.position for reply in replies)
    return Barrier(revision, positions, frozenset(p for reply in replies for p in reply.held))
