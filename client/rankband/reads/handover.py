"""Handing a small read whole to one node, so that it is one message.

That node runs the same functions as a client that asks the ledger and the bands itself. A client
does so for a large read, for an archive, and when the node cannot answer well.
"""

import asyncio
from collections.abc import Awaitable, Callable

from rankband.errors import Unreachable
from rankband.model.checks import SEPARATOR
from rankband.model.cut import Cut
from rankband.model.map import Map
from rankband.reads.reading import Reading, ReadOptions, start_reading
from rankband.reads.target import Target
from rankband.timing import PATIENT_READ_SECONDS, SLOW_READ_SECONDS
from rankband.transport.messages import from_failure
from rankband.transport.replicas import is_good
from rankband.transport.router import Router
from rankband_protos import Method
from rankband_protos.internal.client_pb2 import ReadReply, ReadRequest

SMALL_PLAYERS = 64
_SMALL_ENTRIES = 1_000

Read = Callable[[Reading, ReadRequest], Awaitable[ReadReply]]
ReadMethod = Method[ReadRequest, ReadReply]


def primary_of(map: Map, player: bytes) -> str:
    return map.partitions[map.partition_of(player)].primary


async def read(
    router: Router,
    target: Target,
    options: ReadOptions,
    method: ReadMethod,
    request: ReadRequest,
    node: str | None,
    itself: Read,
) -> ReadReply:
    """`node` is the players' primary, "" to hand nothing over, or None for one with the band."""
    map, definition = await router.map(), target.definition
    request.shared_ties, request.with_data = options.shared_ties, options.with_data
    request.with_profile, is_urgent = options.with_profile, False
    if options.dense or _is_too_large(map, request):
        node = ""
    elif node is None:
        (band,) = map.bands_between(request.anchor, request.anchor + b"\0")
        node, is_urgent = router.replicas.choose(map, band), len(band.nodes) > 1
    if node and not target.is_archived and router.replicas.can_hand_over(node):
        request.definition.id, request.definition.revision = definition.id, definition.revision
        request.board = target.board
        request.cut.extend(router.known.including(options.min_cut).positions)
        if reply := await _hand_over(router, map, node, method, request, is_urgent):
            return reply
    return await itself(await start_reading(router, target, options), request)


def _is_too_large(map: Map, request: ReadRequest) -> bool:
    """A lone node takes a read of any size, unless the entries' data would hold up its loop."""
    entries = request.back + request.forth
    if request.with_data or request.with_profile:
        return entries + request.players.count(SEPARATOR) > _SMALL_ENTRIES
    return entries > _SMALL_ENTRIES and len(map.nodes) > 1


async def _hand_over(
    router: Router, map: Map, node: str, method: ReadMethod, request: ReadRequest, is_urgent: bool
) -> ReadReply | None:
    """`is_urgent` if another replica could answer, so that a slow node is not waited for."""
    call, began = router.call_node(map, node, method, request), asyncio.get_running_loop().time()
    try:
        reply = await (_promptly(call) if is_urgent else call)
    except (TimeoutError, Unreachable):
        if not is_urgent:
            raise
        router.replicas.shun({node})
        return None
    router.saw_time(reply.time_us)
    if reply.exact:  # An inexact cut may hold a caller's positions that no log has reached.
        router.saw_cut(map, reply.cut)
    if not reply.total and reply.cut:  # The node has left out what it could not confirm.
        reply.cut[:] = Cut("", tuple(reply.cut)).raised(request.cut).positions
    if is_good(reply) and not (reply.failures and _missed_a_peer(reply)):
        return reply
    has_waited = asyncio.get_running_loop().time() - began > PATIENT_READ_SECONDS
    if reply.cut and (has_waited or len(map.nodes) == 1):
        return reply  # The client would do no better by itself.
    router.replicas.answered_poorly(node)
    return None


def _missed_a_peer(reply: ReadReply) -> bool:
    """The client may reach a primary that the node cannot."""
    return any(isinstance(from_failure(each), Unreachable) for each in reply.failures.values())


async def _promptly(call: Awaitable[ReadReply]) -> ReadReply:
    async with asyncio.timeout(SLOW_READ_SECONDS):
        return await call


def reply_of(reading: Reading, total: int) -> ReadReply:
    decided = reading.protocol
    return ReadReply(
        cut=decided.cut.positions, exact=decided.exact, cut_off=decided.cut_off, total=total
    )


def token_of(router: Router, reply: ReadReply) -> str:
    known, positions = router.known, tuple(reply.cut)
    return (known if known.positions == positions else Cut(known.cluster, positions)).token
