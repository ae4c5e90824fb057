"""Keeping a token that is limited to some leaderboards inside them.

Each check is for one shape of request, and runs only for such a token.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from rankband.boards import leaderboard_prefix
from rankband.errors import InvalidArgument, Outdated
from rankband.keys import after_prefix
from rankband.periods import LEADERBOARD_BYTES
from rankband.wire.shapes import parse_request
from rankband_coordinator.mirror import Mirror
from rankband_coordinator.state import Catalog
from rankband_node.access.caller import Caller
from rankband_node.sorted_set import View
from rankband_protos.internal import client_pb2 as pb


async def anywhere(caller: Caller, request: object, mirror: Mirror) -> None:
    """The reply says nothing of any leaderboard, or its handler leaves out the others."""


async def whole_cluster(caller: Caller, request: object, mirror: Mirror) -> None:
    raise caller.out_of_bounds()


async def by_name(caller: Caller, request: pb.Document, mirror: Mirror) -> None:
    """For JSON with a leaderboard's `name`."""
    caller.require_leaderboard(_fields(request).get("name"))


async def by_name_and_id(caller: Caller, request: pb.Document, mirror: Mirror) -> None:
    """For JSON whose handler goes by the `id`."""
    await by_name(caller, request, mirror)
    id_, catalog = _fields(request).get("id"), mirror.state.catalog
    if not isinstance(id_, int):
        raise caller.out_of_bounds()
    if id_ >= catalog.next_id:
        raise Outdated("the node has not heard of the leaderboard yet")
    if id_ in catalog.by_id:
        caller.require_leaderboard(catalog.by_id[id_].name)


async def by_reference(caller: Caller, request: Any, mirror: Mirror) -> None:
    """For a message with a `definition`, from which its handler makes every key."""
    await _by_id(caller, request.definition.id, request.definition.revision, mirror)


async def by_target(caller: Caller, request: pb.Document, mirror: Mirror) -> None:
    """For JSON with a `target`, from which its handler makes every key."""
    match _fields(request).get("target"):
        case {"id": int(id_), "revision": int(revision)}:
            await _by_id(caller, id_, revision, mirror)
        case _:
            raise caller.out_of_bounds()


async def _by_id(caller: Caller, id_: int, revision: int, mirror: Mirror) -> None:
    if not (definition := (await mirror.reach(revision)).catalog.by_id.get(id_)):
        raise Outdated("the leaderboard has been deleted")
    caller.require_leaderboard(definition.name)


async def by_board(caller: Caller, request: Any, mirror: Mirror) -> None:
    """For a message with a `definition`, and the bytes of a `board` or a period."""
    await by_reference(caller, request, mirror)
    # NumPy drops trailing zeros, which would leave a prefix that other ids share.
    if not request.board.rstrip(b"\0").startswith(leaderboard_prefix(request.definition.id)):
        raise caller.out_of_bounds()


async def by_keys(caller: Caller, request: pb.CountRequest, mirror: Mirror) -> None:
    await by_reference(caller, request, mirror)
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


def confine_map(map_: dict[str, Any], caller: Caller, catalog: Catalog) -> dict[str, Any]:
    """A boundary holds a player and her score. Those in other leaderboards keep only the id."""

    def confined(key: str) -> str:
        prefix = key[: 2 * LEADERBOARD_BYTES]
        id_ = int(prefix or "0", 16)
        definition = catalog.by_id.get(id_)
        is_own = caller.may_use(definition.name) if definition else id_ >= catalog.next_id
        return key if is_own else prefix

    if not caller.leaderboards:
        return map_
    bands = [b | {"start": confined(b["start"]), "end": confined(b["end"])} for b in map_["bands"]]
    return map_ | {"bands": bands}


def _range_of(definition: pb.DefinitionRef) -> tuple[bytes, bytes]:
    start = leaderboard_prefix(definition.id)
    return start, after_prefix(start)


def _fields(request: pb.Document) -> dict[str, object]:
    try:
        fields = parse_request(request.json)
    except InvalidArgument:
        return {}
    return fields if isinstance(fields, dict) else {}
