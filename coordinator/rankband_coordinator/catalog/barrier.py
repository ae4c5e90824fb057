"""Making sure that every partition has logged a definition."""

from collections.abc import Mapping
from typing import NamedTuple

from rankband.concurrency.batching import settle, unwrap
from rankband.transport import Router
from rankband_protos.internal import methods
from rankband_protos.internal.client_pb2 import BarrierRequest


class Barrier(NamedTuple):
    """At this cut, every partition has logged the catalog of this revision."""

    revision: int
    cut: tuple[int, ...]
    held: frozenset[bytes]  # The prefixes of the periods that then had to wait for moderation.
    # By the id of teams: they have their source's final periods up to this instant.
    fed_us: Mapping[int, int]


async def logged_everywhere(router: Router, revision: int) -> Barrier:
    """One attempt. With revision 0 it only learns every partition's newest position."""
    requests = [
        BarrierRequest(partition=partition.number, revision=revision)
        for partition in (await router.map()).partitions
    ]
    calls = [router.call_partition(r.partition, methods.BARRIER, r) for r in requests]
    replies = unwrap(await settle(calls))
    positions = tuple(reply.position for reply in replies)
    fed_us = {id_: min(reply.fed_us.get(id_, 0) for reply in replies) for id_ in replies[0].fed_us}
    held = frozenset(period for reply in replies for period in reply.held)
    return Barrier(revision, positions, held, fed_us)
