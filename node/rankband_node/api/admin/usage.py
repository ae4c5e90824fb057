"""The call that says who is causing the load."""

import asyncio
import contextlib
import json
from dataclasses import asdict
from functools import partial

from rankband import limits
from rankband.errors import Error
from rankband.model.checks import check_whole
from rankband.model.times import SECOND_US, from_us
from rankband_coordinator.catalog import leaderboards
from rankband_coordinator.timing import REPORT_SECONDS
from rankband_node.auth.caller import current_caller
from rankband_node.concurrency.threads import offload
from rankband_node.host import Host
from rankband_node.rpc.routes import rpc
from rankband_node.rpc.usage import (
    SLOT_SECONDS,
    SLOT_US,
    Counts,
    Sums,
    Usage,
    add_to,
    rates_of,
)
from rankband_protos.internal import methods
from rankband_protos.internal import usage_pb2 as pb


class UsageService:
    def __init__(self, host: Host, usage: Usage) -> None:
        self._host = host
        self._usage = usage

    @rpc(methods.USAGE, "read")
    async def usage(self, request: pb.UsageRequest) -> pb.UsageReply:
        check_whole("seconds", request.seconds, SLOT_SECONDS, limits.USAGE_SECONDS)
        if request.by_token:
            current_caller().require("admin")
        state, now_us = await self._host.metadata.mapped(), self._host.clock()
        if request.about:
            leaderboards.find(state, request.about)
        last = now_us // SLOT_US
        request.first_slot = last - request.seconds // SLOT_SECONDS
        replies = await self._ask_all(request)
        sums = Sums({}, {})
        for reply in replies.values():
            for name, group in reply.groups.items():
                add_to(sums.groups, name, _counts_of(group))
            for number, slot in reply.slots.items():
                add_to(sums.slots, number, _counts_of(slot))
        counted_us = min((reply.since_us for reply in replies.values()), default=now_us)
        start_us = max(request.first_slot * SLOT_US, min(counted_us, now_us))
        seconds = max(1, (now_us - start_us) / SECOND_US)
        groups = sorted(sums.groups.items(), key=lambda each: (-each[1].weight, each[0]))
        series = {n: sums.slots.get(n) or Counts() for n in range(start_us // SLOT_US, last)}
        document = {
            "seconds": seconds,
            "groups": [{"name": name or None, **rates_of(c, seconds)} for name, c in groups],
            "series": [
                {"time": from_us(number * SLOT_US).isoformat(), **rates_of(c, SLOT_SECONDS)}
                for number, c in series.items()
            ],
            "silent": [node.address for node in state.nodes.values() if node.id not in replies],
        }
        return pb.UsageReply(json=json.dumps(document))

    async def _ask_all(self, request: pb.UsageRequest) -> dict[str, pb.NodeUsageReply]:
        replies = {}

        async def ask(node: str) -> None:
            with contextlib.suppress(Error, TimeoutError):
                async with asyncio.timeout(REPORT_SECONDS):
                    replies[node] = await self._host.peers.call(node, methods.NODE_USAGE, request)

        await asyncio.gather(*map(ask, self._host.metadata.state.live or [self._host.node_id]))
        return replies

    @rpc(methods.NODE_USAGE, "node")
    async def node_usage(self, request: pb.UsageRequest) -> pb.NodeUsageReply:
        slots = self._usage.slots_from(request.first_slot)
        sums = await offload(partial(Sums.of, slots, request.by_token, request.about))
        reply = pb.NodeUsageReply(since_us=self._usage.since_us)
        for name, counts in sums.groups.items():
            reply.groups[name].CopyFrom(pb.Counts(**asdict(counts)))
        for number, counts in sums.slots.items():
            reply.slots[number].CopyFrom(pb.Counts(**asdict(counts)))
        return reply


def _counts_of(sent: pb.Counts) -> Counts:
    return Counts(list(sent.calls), list(sent.rows), sent.errors, sent.took_us, list(sent.buckets))
