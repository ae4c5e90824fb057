"""Keeping a token that is limited to some leaderboards inside them.

Each check is for one shape of request, and runs only for such a token.
"""

from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Any

from rankband.errors import Outdated
from rankband.model.boards import leaderboard_prefix
from rankband.model.keys import after_prefix
from rankband.model.periods import LEADERBOARD_BYTES
from rankband_coordinator.metadata.cache import MetadataCache
from rankband_coordinator.metadata.state import Catalog
from rankband_node.auth.caller import Caller
from rankband_node.storage.sorted_set import View
from rankband_protos.internal import client_pb2 as pb

Scope = Callable[[Caller, Any, MetadataCache], Awaitable[None]]


async def anywhere(caller: Caller, request: object, metadata: MetadataCache) -> None:
    """The reply says nothing of any leaderboard, or its handler leaves out the others."""


async def whole_cluster(caller: Caller, request: object, metadata: MetadataCache) -> None:
    raise caller.out_of_bounds()


async def by_name(caller: Caller, request: Any, metadata: MetadataCache) -> None:
    """For a message that names a `leaderboard`."""
    caller.require_leaderboard(request.leaderboard)


async def by_board_name(caller: Caller, request: Any, metadata: MetadataCache) -> None:
    """For a public message with a `board`."""
    caller.require_leaderboard(request.board.leaderboard)


async def by_definition(caller: Caller, request: Any, metadata: MetadataCache) -> None:
    """For a public message with the `definition` of a new leaderboard."""
    caller.require_leaderboard(request.definition.name)
    if request.definition.HasField("teams"):  # They would show what their source has.
        caller.require_leaderboard(request.definition.teams.of)


async def by_reference(caller: Caller, request: Any, metadata: MetadataCache) -> None:
    """For an internal message with a `definition`, from which its handler makes every key."""
    catalog = (await metadata.reach(request.definition.revision)).catalog
    if not (definition := catalog.by_id.get(request.definition.id)):
        raise Outdated("the leaderboard has been deleted")
    caller.require_leaderboard(definition.name)


async def by_board(caller: Caller, request: Any, metadata: MetadataCache) -> None:
    """For a message with a `definition`, and the bytes of a `board` or a period."""
    await by_reference(caller, request, metadata)
    # NumPy drops trailing zeros, which would leave a prefix that other ids share.
    if not request.board.rstrip(b"\0").startswith(leaderboard_prefix(request.definition.id)):
        raise caller.out_of_bounds()


async def by_keys(caller: Caller, request: pb.CountRequest, metadata: MetadataCache) -> None:
    await by_reference(caller, request, metadata)
    start, end = _range_of(request.definition)
    walked = (bound for walk in request.walks for bound in (walk.start, walk.end))
    # A band compares keys without their trailing zeros.
    bounds = (bound.rstrip(b"\0") for bound in (*request.probes, *walked))
    if not all(start.rstrip(b"\0") <= bound <= end for bound in bounds):
        raise caller.out_of_bounds()


def confine_counts(reply: pb.CountReply, bands: Sequence[View], request: pb.CountRequest) -> None:
    """Makes a reply what it would be if the bands held only this leaderboard."""
    counts, confined = iter(reply.counts), []
    for number, (band, share) in enumerate(zip(bands, request.shares, strict=True)):
        first, last = band.places(_range_of(request.definition))
        confined += [count - first for count in islice(counts, share)]
        reply.sizes[number] = last - first
    reply.counts[:] = confined


def confine_map(map_: pb.ClusterMap, caller: Caller, catalog: Catalog) -> None:
    """A boundary holds a player and a score. Those in other leaderboards keep only the id."""

    def confined(key: bytes) -> bytes:
        id_ = int.from_bytes(key[:LEADERBOARD_BYTES])
        definition = catalog.by_id.get(id_)
        is_own = caller.may_use(definition.name) if definition else id_ >= catalog.next_id
        return key if is_own else key[:LEADERBOARD_BYTES]

    for band in map_.bands if caller.leaderboards else ():
        band.start, band.end = confined(band.start), confined(band.end)


def _range_of(definition: pb.DefinitionRef) -> tuple[bytes, bytes]:
    start = leaderboard_prefix(definition.id)
    return start, after_prefix(start)
